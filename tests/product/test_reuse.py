"""Reuse as a user meets it, on real servers."""

import signal
import zipfile
from datetime import timedelta

from mission.ledger import artifact_store, pruning
from mission.ledger.connection import Ledger
from mission.ledger.sql_session import LOCK_SPACE
from mission.proof.ledger_audit import audit_ledger
from tests.support.missions import simple
from tests.support.waiting import eventually

UNIQUE = "echo ok $(date +%N)$RANDOM | tee out.txt"


def test_every_command_says_where_reused_outputs_came_from(project):
    slow = simple(f"sleep 1; {UNIQUE} # {project.folder}")
    first = project.run(slow).id
    assert "1 task repeated earlier work; `--reuse`" in project.cli("run", "mission.yaml").stderr
    done = project.cli("run", "mission.yaml", "--from", first[:8])
    taker = done.stderr.split()[1]
    assert f"reused  work: from mission {first}" in done.stderr and f"reused from mission {first}" in done.stdout
    assert project.output(taker) == project.output(first) == project.client.logs(taker)
    assert f"from mission {first}, where" in project.cli("why", taker, "result").stdout
    project.cli("export", taker, "--out", "proof.zip")
    with zipfile.ZipFile(project.folder / "proof.zip") as bundle:
        assert first in bundle.read("events.jsonl").decode()


def test_each_task_of_a_batch_takes_its_own_earlier_outputs(fleet):
    def mission(names):
        tasks = {name: {"run": f"echo {name} $RANDOM$RANDOM > {name}", "outputs": [name]} for name in names}
        return simple(top={"reuse": True}) | {"tasks": simple()["tasks"] | tasks}

    dispatchers = [fleet.launch("scheduler"), fleet.launch("verifier")]
    fleet.wait_until_registered(*dispatchers, fleet.launch("worker"))
    first = fleet.run(mission("abc")).id
    for role in dispatchers:
        role.signal_all(signal.SIGSTOP)
    second = fleet.submit(mission("axbc"))
    # As if its tasks were known to be short.
    fleet.sql("UPDATE mission.missions SET batch_size = 16")
    for role in dispatchers:
        role.signal_all(signal.SIGCONT)
    tasks = fleet.wait_for_outcome(second).tasks
    assert len({claim["batch"] for claim in fleet.events(second, "task-claimed")[:5]}) == 1
    assert [tasks[name].reused_from for name in "axbc"] == [first, None, first, first]
    made = [fleet.output(first, name, name) for name in "abc"]
    fleet.sql("DELETE FROM mission.missions WHERE id = %s", first)
    pruning.prune(Ledger(fleet.url()), timedelta(days=1))
    assert [fleet.output(second, name, name) for name in "abc"] == made


def test_pruning_the_source_breaks_nothing_even_while_its_outputs_are_taken(fleet):
    fleet.wait_until_registered(fleet.launch("scheduler"), fleet.launch("verifier"), worker := fleet.launch("worker"))
    ledger, mission = Ledger(fleet.url()), simple(UNIQUE, top={"reuse": True})
    first = fleet.run(mission).id
    made = fleet.output(first)

    # It has taken the outputs, and has not ended.
    second = fleet.run(simple(UNIQUE, [{"confirm": "Good?"}]), reuse=True).id
    assert pruning.prune(ledger, timedelta())[0] == 1
    fleet.client.approve(second, "work")
    assert fleet.wait_for_outcome(second).tasks["work"].reused_from == first
    third = fleet.run(mission).id
    assert fleet.output(second) == made == fleet.output(third)
    audit_ledger(ledger, third)

    # Its worker looks for the outputs while they are being deleted.
    waits = "SELECT 1 FROM pg_locks WHERE locktype = 'advisory' AND objid >= 16 AND NOT granted"
    worker.signal_all(signal.SIGSTOP)
    last = fleet.submit(mission)
    with ledger.transaction() as session:
        for number in artifact_store.SHARD_LOCKS.values():
            session.driver.execute("SELECT pg_advisory_xact_lock(%s, %s)", [LOCK_SPACE, number])
        worker.signal_all(signal.SIGCONT)
        eventually(lambda: fleet.sql(waits))
        assert session.driver.execute("DELETE FROM mission.missions WHERE outcome IS NOT NULL").rowcount == 2
        session.driver.execute("DELETE FROM mission.artifacts")
    status = fleet.wait_for_outcome(last)
    assert (status.outcome, status.tasks["work"].reused_from) == ("verified", None)
    audit_ledger(ledger, last)


def test_only_from_takes_a_models_outputs_and_only_for_the_same_prompt(model_project, model):
    model.script("ok")
    asks = {"model": "Say ok.", "attempts": 1, "top": {"reuse": True}}
    first = model_project.run(simple(checks=[{"contains": "ko"}], **asks)).id
    taken = model_project.run(simple(**asks), reuse_from=first)
    assert (taken.outcome, taken.tasks["work"].reused_from, taken.tokens) == ("verified", first, 0)
    assert model_project.run(simple(**asks)).tokens
    assert model_project.run(simple(**asks | {"top": {"objective": "another"}}), reuse_from=first).tokens
