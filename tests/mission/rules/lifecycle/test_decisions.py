"""A decision is bound to what was shown, is safe to repeat, and stays in the status."""

import pytest

from mission.errors import Refused
from mission.rules.lifecycle import operator_commands
from mission.views import markdown
from tests.support.missions import fan_out, graph, simple


def blocked(memory, source):
    status = memory.run(source)
    assert status.blockers
    return status


def decided(status):
    return [(each.summary, each.reason) for each in status.decisions]


@pytest.mark.parametrize("action", ["approve", "reject"])
@pytest.mark.parametrize("with_seen", [False, True])
def test_a_repeat_changes_nothing_and_leaves_the_other_task_waiting(memory, action, with_seen):
    shown = blocked(memory, graph({name: {"run": f"echo x > {name}", "approval": True} for name in "ab"}))
    bound = {"digest": shown.blockers[0].digest[:12], "seen": shown.seq if with_seen else None}
    decide, opposite = (getattr(memory.client, name) for name in sorted(["approve", "reject"], key=action.__ne__))
    decide(shown.id, "a", reason="looked at it", **bound)
    first = memory.wait(shown.id)
    decide(shown.id, "a", reason="looked at it", **bound)
    decide(shown.id, "a", **bound)
    with pytest.raises(Refused, match=r"operator has already \w+ a: looked at it"):
        opposite(shown.id, "a", **bound)
    with pytest.raises(Refused, match="was not recorded"):
        decide(shown.id, "a", reason="other words", **bound)
    with pytest.raises(Refused, match="not what you saw"):
        decide(shown.id, "b", **bound)
    assert memory.wait(shown.id) == first
    assert [each.task for each in first.blockers] == ["b"]
    (decision,) = first.decisions
    assert (decision.action, decision.task, decision.by, decision.reason) == (action, "a", "operator", "looked at it")
    assert "looked at it" in markdown.report(first)


def test_a_repeat_never_decides_a_later_wait_for_the_same_thing(memory):
    shown = blocked(memory, simple(approval=True))
    bound = {"digest": shown.blockers[0].digest, "seen": shown.seq}
    memory.client.reject(shown.id, "work", "not today", **bound)
    failed = memory.wait(shown.id)
    assert memory.client.retry(shown.id, seen=failed.seq, reason="it is tomorrow")
    again = memory.wait(shown.id)
    assert again.blockers[0].digest == bound["digest"]
    memory.client.reject(shown.id, "work", "not today", **bound)
    assert memory.client.retry(shown.id, seen=failed.seq, reason="it is tomorrow") == {}
    with pytest.raises(Refused, match="newer plan"):
        memory.client.retry(shown.id, seen=failed.seq, budget={"attempts": 9})
    with pytest.raises(Refused, match="newer plan"):
        memory.client.cancel(shown.id, seen=shown.seq)
    assert memory.wait(shown.id) == again
    for _ in range(2):
        memory.client.cancel(shown.id, "enough", again.seq)
    assert decided(memory.wait(shown.id)) == [
        ("rejected work", "not today"),
        ("retried as revision 2", "it is tomorrow"),
        ("cancelled the mission", "enough"),
    ]


def test_a_whole_group_is_approved_only_as_it_was_seen(memory):
    shown = blocked(memory, fan_out(["a", "b"], approval=True))
    with pytest.raises(Refused, match="not what you saw"):
        memory.client.approve(shown.id, "work", seen=shown.seq - 1)
    for _ in range(2):
        memory.client.approve(shown.id, "work", seen=shown.seq)
        assert decided(memory.wait(shown.id)) == [("approved work.a", ""), ("approved work.b", "")]


def test_an_answer_is_given_once_though_the_task_asks_again(memory):
    shown = blocked(memory, simple('echo "Which unit?" > "$MISSION_BLOCKED"; exit 1'))
    for _ in range(2):
        memory.client.answer(shown.id, "work", "metres", "Which unit?", shown.seq)
        status = memory.wait(shown.id)
    assert [(each.question, each.reason) for each in status.decisions] == [("Which unit?", "metres")]
    assert status.blockers[0].name == "Which unit?"


def test_a_stale_rejection_leaves_a_newer_plan_waiting(memory):
    mission_id = blocked(memory, simple(approval=True)).id

    def propose(priority):
        with memory.missions[mission_id].change() as state:
            planned = state.plan()["work"]
            plan = {"work": planned.model_copy(update={"task": planned.task.model_copy(update={"priority": priority})})}
            operator_commands.propose(state, plan, 2, "mcp", "client", policy_asks=True)
        return next(each.digest for each in memory.client.status(mission_id).blockers if each.plan)

    first, second = propose(1), propose(2)
    with pytest.raises(Refused, match="not what you saw"):
        memory.client.reject(mission_id, plan=True, digest=first)
    memory.client.reject(mission_id, reason="no", plan=True, digest=second)
    third = propose(3)
    memory.client.reject(mission_id, reason="no", plan=True, digest=second)
    for _ in range(2):
        memory.client.approve(mission_id, plan=True, digest=third, reason="better")
    assert decided(memory.client.status(mission_id)) == [("rejected the plan", "no"), ("approved the plan", "better")]
