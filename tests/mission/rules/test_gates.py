"""Gates at their edges: batches, reports, old payloads, and what the operator is shown."""

import pytest

from mission.domain import events as e
from mission.domain.fleet import Policy
from mission.rules.lifecycle import scheduler_commands
from mission.rules.lifecycle.journal import record
from mission.rules.replay import AuditFailure, replay
from mission.rules.verification import verdict
from tests.support.inline_roles import POOL
from tests.support.missions import simple


def test_a_task_whose_batch_was_cut_is_not_claimed_for_another_that_was_filled_before(memory):
    mission = memory.missions[memory.submit(simple())]

    def claim(batch):
        with mission.change() as state:
            scheduler_commands.claim(state, "work", state.task("work").demand, POOL, "analyze", Policy(), batch)
        return mission.live_attempts()

    (first,) = claim("first")
    with mission.change() as state:
        record(state, e.TaskReleased(task="work", token=first.token, cut=True))
    assert claim("second") == []
    assert [attempt.batch for attempt in claim(None)] == [None]


def test_a_quick_step_that_mission_adds_starts_no_batches(memory):
    status = memory.run(simple("exit 1", top={"intent": "diagnose", "symptom": {"run": "exit 1"}}))
    assert status.tasks["symptom"].status == "done"
    assert memory.missions[status.id].row.batch_size == 0


@pytest.mark.parametrize("path", ["out/../x", "out//x", "out/./x", "out/x\0", "other/x"])
def test_a_report_may_name_only_plain_paths_among_its_outputs(memory, path):
    status = memory.run(simple("mkdir out; echo ok | tee out.txt out/x", outputs=["out.txt", "out/"]))
    state = memory.missions[status.id].read()
    attempt = state.attempt(state.task("work").passed_token)
    outputs = attempt.report.outputs
    attempt.report = attempt.report.model_copy(update={"outputs": outputs | {path: outputs["out/x"]}})
    assert verdict.report_problems(state, attempt) == [f"`{path}` is not one of its outputs"]


def test_an_approval_shows_the_variables_and_counts_the_files_that_it_does_not_list(memory):
    files = {f"scripts/{number:02}.sh": "true" for number in range(23)}
    top = {"env": {"REGION": "north", "TARGET": "staging"}}
    mission = simple(top=top, env={"TARGET": "live\nauthority: observe"}, files=["scripts/"], approval=True)
    lines = memory.wait(memory.submit(mission, files)).blockers[0].detail.splitlines()
    assert 'env: {"REGION":"north","TARGET":"live\\nauthority: observe"}' in lines
    assert lines[-1] == "and 3 more"


@pytest.mark.parametrize("body", ["[]", "null", '"text"'])
def test_an_old_payload_that_is_no_object_fails_the_audit(memory, body):
    mission = memory.missions[memory.submit(simple())]
    forged = mission.history[0]._replace(version=1, body=body)
    with pytest.raises(AuditFailure, match=r"event 1 .* breaks a rule"):
        replay(mission.id, [forged._replace(hash=forged.chain_hash(mission.id, ""))])
