"""A graph grows while it runs, by the event `TasksAdded`."""

import json
from contextlib import closing

import pytest

from mission import MissionError, Refused
from mission.domain.events import TasksAdded
from mission.domain.mission_file import Task
from mission.domain.plans import PlannedTask
from mission.ledger.connection import Ledger
from mission.rules.lifecycle import operator_commands
from mission.rules.lifecycle.journal import record, settle
from tests.support.ledger_mission import change_mission
from tests.support.missions import graph, simple
from tests.support.repositories import change, init_repository

CHAIN = {"first": {"run": "echo 1 > first"}, "last": {"run": "ls > listed; cp listed last", "needs": ["first"]}}


def new(name="added", files=None, blind=(), **keys):
    task = Task.model_validate({"run": f"echo 2 > {name}", "outputs": [name], **keys})
    return name, PlannedTask(task=task, files=files or {}, blind=blind)


def add_tasks(transaction, *tasks, needed_by=(), revision=1):
    with transaction as state:
        record(state, TasksAdded(revision=revision, tasks=tasks, needed_by=needed_by, by="test"))
        settle(state)


def begin(memory, source, files=None):
    """Submit a mission, and claim the tasks that are ready."""
    mission = memory.missions[memory.submit(source, files)]
    memory.roles.dispatch(mission)
    return mission


def states(status):
    return {name: task.status for name, task in status.tasks.items()}


def test_work_that_is_under_way_goes_on_and_the_mission_waits_for_the_new_task(memory):
    mission = begin(memory, graph(CHAIN))
    (claimed,) = mission.live_attempts()
    add_tasks(mission.change(), new(run="exit 1"))
    assert mission.live_attempts() == [claimed]
    status = memory.wait(mission.id)
    assert states(status) == {"first": "done", "last": "done", "added": "failed"}
    assert (status.outcome, status.revision) == ("task_failed", 1)
    assert [event["token"] for event in memory.events(mission.id, "task-verified", "first")] == [claimed.token]


def test_a_task_in_needed_by_waits_for_every_new_one_and_gets_their_outputs(memory):
    mission = begin(memory, graph(CHAIN))
    add_tasks(mission.change(), new("one"), new("two", needs="first", approval=True), needed_by=["last"])
    assert states(memory.wait(mission.id)) == {"first": "done", "last": "pending", "one": "done", "two": "blocked"}
    memory.client.approve(mission.id, "two")
    assert memory.wait(mission.id).outcome == "verified"
    assert memory.output(mission.id, "last").split() == ["first", "listed", "one", "two"]


def test_a_new_task_may_need_one_that_is_done_and_is_kept_by_a_retry(memory):
    mission = begin(memory, graph(CHAIN | {"last": {"run": "exit 1", "needs": "first"}}))
    (claimed,) = mission.live_attempts()
    memory.roles.work(mission, claimed.token)
    memory.roles.verify(mission, claimed.token)
    add_tasks(mission.change(), new(run="cp first added", needs="first"))
    assert memory.wait(mission.id).status == "failed" and memory.output(mission.id, "added", "added") == "1\n"
    assert memory.client.retry(mission.id) == {"first": "kept", "last": "to do", "added": "kept"}


def test_a_new_task_that_fails_blocks_those_that_need_it(memory):
    mission = begin(memory, graph(CHAIN))
    add_tasks(mission.change(), new(run="exit 1"), needed_by=["last"])
    last = memory.wait(mission.id).tasks["last"]
    assert (last.status, last.blocked_by, last.attempts) == ("blocked", "added", 0)


def test_the_combined_review_waits_for_a_new_task_and_an_edit_cannot_slip_past_it(memory):
    init_repository(memory)
    mission = begin(memory, change())
    with pytest.raises(Refused, match="it would change `work`, which is not pending"):
        add_tasks(mission.change(), new(edits="src/"))
    with pytest.raises(Refused, match="widens `edits` to `tests/`"):
        add_tasks(mission.change(), new(edits="tests/"))
    add_tasks(mission.change(), new(approval=True))
    assert states(memory.wait(mission.id)) == {"work": "done", "combined-review": "pending", "added": "blocked"}
    memory.client.approve(mission.id, "added")
    assert memory.wait(mission.id).outcome == "verified"


@pytest.mark.parametrize(
    ("tasks", "keys", "told"),
    [
        ([new()], {"revision": 2}, "revision 2 is not running"),
        ([], {}, "each added task needs a new id"),
        ([new(), new()], {}, "each added task needs a new id"),
        ([new("last")], {}, "each added task needs a new id"),
        ([new()], {"needed_by": ["first"]}, "`first` is claimed, not pending"),
        ([new()], {"needed_by": ["lats"]}, "there is no task `lats`"),
        ([new(needs="last")], {"needed_by": ["last"]}, "these form a cycle"),
        ([new(needs="ghost")], {}, "there is no task `ghost`"),
        ([new(outputs="first")], {}, "overlaps the output `first`"),
        ([new(outputs=[])], {}, "can't be verified"),
        ([new(network=True)], {}, "above the mission's authority"),
    ],
)
def test_an_addition_meets_admission(memory, tasks, keys, told):
    mission = begin(memory, graph(CHAIN))
    with pytest.raises(Refused, match=told):
        add_tasks(mission.change(), *tasks, **keys)


def test_a_new_task_cannot_get_round_an_approval(memory):
    mission = begin(memory, simple(approval=True))
    with pytest.raises(Refused, match="could get round the approval of `work`"):
        add_tasks(mission.change(), new())
    add_tasks(mission.change(), new(approval=True))
    assert [blocker.task for blocker in memory.wait(mission.id).blockers] == ["work", "added"]


@pytest.mark.parametrize("need", ["first", "last"])
def test_a_new_task_cannot_need_one_that_will_never_be_done(memory, need):
    other = {"run": "touch other", "requires": "gpu"}
    status = memory.run(graph(CHAIN | {"first": {"run": "exit 1"}, "other": other}))
    with pytest.raises(Refused, match="needs a task that has failed"):
        add_tasks(memory.missions[status.id].change(), new(needs=need))


def test_neither_a_new_task_nor_its_checks_see_a_fixture(memory):
    mission = begin(memory, simple(top={"fixtures": "key"}), {"key": "swordfish"})
    peeking = [{"run": "cat key"}]
    with pytest.raises(Refused, match="would see the fixtures"):
        add_tasks(mission.change(), new(checks=peeking))
    with pytest.raises(Refused, match="would get a fixture"):
        add_tasks(mission.change(), new(files={"copy": mission.request().fixtures["key"]}))
    add_tasks(mission.change(), new(checks=peeking, blind=[0]))
    assert "No such file" in memory.wait(mission.id).tasks["added"].evidence[-1].output


def test_nothing_is_added_unless_a_plan_has_work_left(memory):
    def refusal(mission_id):
        with pytest.raises(Refused) as refused:
            add_tasks(memory.missions[mission_id].change(), new())
        return str(refused.value)

    assert "is not running" in refusal(memory.submit({"objective": "o", "deliverables": simple()["deliverables"]}))
    assert "which is final" in refusal(memory.run(simple()).id)
    assert "has ended" in refusal(memory.run(simple("exit 1")).id)
    assert "no work left" in refusal(memory.run(simple(top={"checks": [{"confirm": "Good?"}]})).id)

    memory.script_model({"tasks": simple()["tasks"]})
    memory.roles.policy = memory.roles.policy.model_copy(update={"approve_plans": True})
    assert "no work left" in refusal(memory.run(simple("exit 1", top={"replan": True})).id)

    running = begin(memory, simple())
    with running.change() as state:
        operator_commands.propose(state, state.plan(), 2, "mcp", "client", policy_asks=True)
    assert "a proposed plan waits" in refusal(running.id)


def test_only_a_verifier_adds_tasks_to_the_tables_and_the_fleet_runs_them(fleet, tmp_path):
    def add_as(role):
        with closing(Ledger(fleet.url(f"mission_{role}"))) as ledger:
            add_tasks(change_mission(ledger, mission_id), new(), needed_by=["last"])

    fleet.start_all()
    mission_id = fleet.submit(graph(CHAIN | {"first": {"uses": "write", "with": {"gate": str(tmp_path / "gate")}}}))
    fleet.wait_for_task(mission_id, "running", "first")
    for role in ("worker", "scheduler", "operator"):
        with pytest.raises(MissionError, match=r"permission denied|row-level security"):
            add_as(role)
    add_as("verifier")
    steps = {name: json.loads(step) for name, step in fleet.sql("SELECT id, step::text FROM mission.steps")}
    assert (steps["added"]["dependents"], steps["last"]["task"]["needs"]) == (["last"], ["first", "added"])

    (tmp_path / "gate").touch()
    status = fleet.wait(mission_id)
    assert (status.outcome, status.revision, status.tasks["first"].attempts) == ("verified", 1, 1)
    assert "added" in fleet.output(mission_id, "last").split()
    fleet.cli("audit", mission_id)
