"""Gates at the edges of batches and old payloads."""

import pytest

from mission.domain import events as e
from mission.domain.fleet import Policy
from mission.rules.lifecycle import scheduler_commands
from mission.rules.lifecycle.journal import record
from mission.rules.replay import AuditFailure, replay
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


@pytest.mark.parametrize("body", ["[]", "null", '"text"'])
def test_an_old_payload_that_is_no_object_fails_the_audit(memory, body):
    mission = memory.missions[memory.submit(simple())]
    forged = mission.history[0]._replace(version=1, body=body)
    with pytest.raises(AuditFailure, match=r"event 1 .* breaks a rule"):
        replay(mission.id, [forged._replace(hash=forged.chain_hash(mission.id, ""))])
