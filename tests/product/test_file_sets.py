"""Many consumed files are stored once, and everything that reads them still can."""

from datetime import timedelta

import pytest

from mission.domain import events as e
from mission.domain import file_sets
from mission.domain.records import EMPTY, Blob
from mission.errors import Refused
from mission.ledger import pruning
from mission.ledger.connection import Ledger
from mission.proof.ledger_audit import audit_ledger
from mission.rules.lifecycle.guards import guard
from mission.rules.replay import AuditFailure, replay
from tests.support.missions import fan_out, simple
from tests.support.web import WebClient

COUNTS = "test $(ls made | wc -l) = 210"
MAKE = {"run": "mkdir made; cd made; for n in $(seq 210); do echo x > $n; done", "outputs": ["made/"]}


def consuming(**task):
    mission = simple("ls made | wc -l > out.txt", [{"contains": "210"}], needs=["make"], **task)
    mission["tasks"]["make"] = MAKE
    return mission


def test_lists_that_are_alike_share_most_sets_and_a_name_covers_all_of_a_file():
    files = {f"made/{number}": Blob(sha256="a" * 64, size=number) for number in range(2000)}
    sets, others = file_sets.split(files), file_sets.split({"extra": EMPTY} | dict(reversed(files.items())))
    assert {path: blob for each in sets.values() for path, blob in each.items()} == files
    assert 10 < len(sets) < 60 and len(others.keys() - sets.keys()) == 1
    blob = files["made/1"]
    unlike = [blob.model_copy(update=each) for each in ({}, {"size": 2}, {"executable": True}, {"sha256": "b"})]
    assert len({file_sets.name_of({path: each}) for path in "ab" for each in unlike}) == 8
    # Stored events hold these.
    assert list(sets)[5] == "a7a194538b36b9380b400ce8e5749b9e6a7472c3fe119577fee74a1c53279202"


def test_a_claim_has_to_name_the_sets_of_just_what_its_needs_made(memory):
    mission = memory.missions[memory.run(consuming()).id]
    claim = next(each for each in mission.history if (each.type, each.task) == (e.TaskClaimed.type, "work"))
    state, event = replay(mission.id, mission.history[: claim.seq - 1])[0], claim.event()
    made, sets = state.task("make").outputs, event.consumed_sets
    assert sets[1:] and not event.consumed
    for forged in ({"consumed_sets": sets[1:]}, {"consumed_sets": []}, {"consumed": {"more": EMPTY}}):
        with pytest.raises(Refused, match="would consume other bytes"):
            guard(state, event.model_copy(update=forged))
    # As an earlier release wrote it.
    guard(state, event.model_copy(update={"consumed_sets": [], "consumed": made}))


def test_a_group_and_a_task_that_is_checked_again_have_their_sets(memory):
    group = fan_out(["a", "b"], needs=["make"], checks=[{"run": COUNTS}])
    group["tasks"]["make"] = MAKE
    assert memory.run(group).outcome == "verified"
    mission = consuming(attempts=1)
    mission["tasks"]["work"]["checks"] = [{"run": "false"}]
    mission_id = memory.run(mission).id
    mission["tasks"]["work"]["checks"] = [{"run": COUNTS}]
    memory.client.replan(mission_id, memory.file(mission))
    assert memory.wait(mission_id).outcome == "verified" and memory.events(mission_id, "task-rechecked")


def test_the_ledger_holds_a_set_once_and_every_reader_finds_it(fleet):
    fleet.start_all()
    mission = consuming()
    mission["tasks"]["work"]["checks"] = [{"run": COUNTS}]
    for name in "ab":
        mission["tasks"][name] = {"run": f"{COUNTS}; touch {name}", "needs": ["make"], "outputs": [name]}
    status, ledger = fleet.run(mission), Ledger(fleet.url())
    assert status.outcome == "verified"
    assert len(fleet.cli("events", status.id).stdout.split("task-claimed  work")[1].partition("\n")[0]) < 200
    rows = "SELECT count(*) FROM mission.{} t WHERE t::text LIKE '%%made/17%%' AND t::text NOT LIKE '%%make%%'"
    assert [fleet.sql(rows.format(table))[0][0] for table in ("events", "attempts")] == [0, 0]
    assert fleet.sql("SELECT count(*) FROM mission.file_sets WHERE strpos(files::text, 'made/17\"') > 0") == [(1,)]
    assert fleet.cli("why", status.id, "result").stdout.count("consumed made/") == 210
    with WebClient(fleet) as web:
        assert "made/100" in web.get(f"/missions/{status.id}/tasks/work").text
    fleet.cli("export", status.id, "--out", "proof.zip")
    assert "rechecked: 2 passed, 0 failed" in fleet.cli("audit", "--bundle", "proof.zip", "--recheck").stdout

    fleet.sql("UPDATE mission.file_sets SET files = replace(files::text, 'made/17\"', 'other\"')::json")
    with pytest.raises(AuditFailure, match="does not match its hash"):
        audit_ledger(ledger, status.id)
    fleet.sql("DELETE FROM mission.file_sets WHERE files::text LIKE '%%other%%'")
    with pytest.raises(AuditFailure, match="the file_sets table differs"):
        audit_ledger(ledger, status.id)
    assert "a set of files that can't be read" in fleet.cli("why", status.id, "result", code=None).stderr
    pruning.prune(ledger, timedelta(0))
    assert fleet.sql("SELECT count(*) FROM mission.file_sets") == [(0,)]
