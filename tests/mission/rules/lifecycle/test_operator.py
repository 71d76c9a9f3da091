"""Approvals, questions and confirmations."""

import pytest

from mission import Refused
from tests.support.missions import ASKS, simple


def test_from_modify_up_each_attempt_needs_its_own_approval(memory):
    mission_id = memory.submit(simple("exit 1", top={"authority": "modify"}, authority="modify", attempts=2))
    for attempts in (0, 1):
        status = memory.wait(mission_id)
        assert (status.blockers[0].missing, status.tasks["work"].attempts) == ("approval", attempts)
        memory.client.approve(mission_id, "work") if not attempts else memory.client.reject(mission_id, "work")
    status = memory.wait(mission_id)
    assert (status.outcome, status.tasks["work"].stopped_by) == ("task_failed", "rejected")


def test_an_approval_covers_only_what_was_shown(memory):
    mission = simple("bash script", files=["script"], approval=True)
    mission_id = memory.submit(mission, {"script": "echo ok > out.txt"})
    shown = memory.wait(mission_id).blockers[0].digest
    memory.client.replan(mission_id, memory.file(mission, {"script": "echo ok, and worse > out.txt"}))
    assert memory.wait(mission_id).blockers[0].digest != shown
    with pytest.raises(Refused, match="not what you saw"):
        memory.client.approve(mission_id, "work", shown)
    assert memory.client.status(mission_id).tasks["work"].attempts == 0


def test_a_question_blocks_and_its_answer_reaches_the_next_attempt(memory):
    mission_id = memory.submit(simple(ASKS, [{"contains": "metres"}]))
    (blocker,) = memory.wait(mission_id).blockers
    assert (blocker.missing, blocker.name) == ("information", "Which unit?")
    with pytest.raises(Refused, match="not waiting for an approval"):
        memory.client.approve(mission_id, "work")
    memory.client.answer(mission_id, "work", "metres")
    assert memory.wait(mission_id).outcome == "verified"


def test_a_confirmation_is_of_exact_bytes_and_comes_after_the_other_checks(memory):
    work = 'echo "ok $MISSION_ATTEMPT" | cat - "$MISSION_FEEDBACK" > out.txt'
    checks = [{"confirm": "Good?"}, {"run": "! grep -qx 'ok 1' out.txt"}]
    mission_id = memory.submit(simple(work, checks, {"checks": [{"confirm": "Ship it?"}]}, attempts=3))
    status = memory.wait(mission_id)
    assert (status.blockers[0].name, status.tasks["work"].attempts) == ("Good?", 2)
    assert memory.output(mission_id, task="work").startswith("ok 2")
    memory.client.reject(mission_id, "work", "too short")
    memory.wait(mission_id)
    with pytest.raises(Refused, match="not what you saw"):
        memory.client.approve(mission_id, "work", status.blockers[0].digest)
    memory.client.approve(mission_id, "work")
    assert [(each.task, each.name) for each in memory.wait(mission_id).blockers] == [(None, "Ship it?")]
    memory.client.approve(mission_id)
    status = memory.wait(mission_id)
    assert (status.outcome, status.deliverables["result"].checks[0].kind) == ("verified", "confirmation")
    assert "too short" in memory.output(mission_id)


def test_waiting_holds_no_slot_and_no_lease(fleet):
    fleet.start_all("--concurrency", 1)
    waiting = [simple(approval=True), simple(ASKS), simple(checks=[{"confirm": "Good?"}])]
    assert [fleet.run(mission).status for mission in waiting] == ["blocked"] * 3
    assert fleet.run(simple()).outcome == "verified"
    assert fleet.sql("SELECT token FROM mission.attempts WHERE lease_until IS NOT NULL") == []
