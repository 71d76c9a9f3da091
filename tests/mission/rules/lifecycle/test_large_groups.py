"""A large group gets its members a part at a time. Here a part has two."""

import pytest

from mission import Invalid, Refused
from mission.domain import events as e
from mission.rules import state as state_module
from mission.rules import successor
from mission.rules.lifecycle import attempt_commands
from mission.rules.lifecycle.journal import record, settle
from tests.support.missions import fan_out, groups_in_parts

UNLESS_BAD = 'test "$MISSION_ITEM" != bad; echo "$MISSION_ITEM" > "out/$MISSION_ITEM"'


@pytest.fixture(autouse=True)
def small_parts():
    with groups_in_parts(2):
        yield


def members(status):
    return {name: task.status for name, task in status.tasks.items() if task.group}


def test_a_group_of_another_follows_it_through_every_part(memory):
    source = fan_out({"of": "first"}, 'cp "in/$MISSION_ITEM" out/', wanted=[{"run": "test $(ls out | wc -l) = 4"}])
    first = {"each": [*"abc", "bad", "e"], "run": UNLESS_BAD.replace("out/", "in/"), "outputs": "in/{{ item }}"}
    source["tasks"]["first"] = first | {"tolerate": 1}
    status = memory.run(source)
    assert (status.outcome, status.groups["work"].summary) == ("verified", "4 of 5 done, 1 skipped")
    assert len(memory.events(status.id, "group-extended")) == 4


def test_the_later_parts_run_after_a_failure_and_a_retry_repeats_only_that(memory):
    status = memory.run(fan_out(["bad", *"bcde"], UNLESS_BAD))
    assert status.groups["work"].summary == "4 of 5 done, 1 failed"
    memory.client.retry(status.id)
    memory.wait(status.id)
    assert [event["task"] for event in memory.events(status.id, "task-started")][5:] == ["work.bad"]


def test_a_cancel_counts_the_members_that_were_never_added(memory):
    mission_id = memory.submit(fan_out([*"abcde"]))
    memory.client.cancel(mission_id)
    status = memory.wait(mission_id)
    assert (list(members(status)), status.groups["work"].stopped) == (["work.a", "work.b"], 5)


def test_rejecting_every_member_so_far_brings_the_next(memory):
    status = memory.run(fan_out([*"abc"], approval=True, tolerate=2))
    memory.client.reject(status.id, "work")
    assert members(memory.wait(status.id)) == {"work.a": "failed", "work.b": "failed", "work.c": "blocked"}
    with pytest.raises(Refused, match="not a group with more members"), memory.missions[status.id].change() as state:
        record(state, e.GroupExtended(task="work"))


def test_a_mission_fails_if_a_whole_part_is_lost_as_a_scheduler_can_add_none(memory):
    mission = memory.missions[memory.submit(fan_out([*"abc"], tolerate=2))]
    while not mission.row.outcome:
        memory.roles.dispatch(mission)
        with mission.change() as state:
            for attempt in attempt_commands.start(state, [each.token for each in mission.live_attempts()], "w", 0):
                record(state, e.TaskLost(task=attempt.task, token=attempt.token, lease_until=state.now))
            settle(state)
    assert mission.row.evaluation.reason.startswith("`work` was stopped, as all of its latest members were lost")
    memory.client.retry(mission.id)
    assert memory.wait(mission.id).outcome == "verified"


@pytest.mark.parametrize(
    ("items", "told"),
    [
        ([*"abc", "../d"], "at index 3, leaves the folder"),
        ([*"abc", "a"], "`out/a` overlaps the output `out/a` of `work.a`"),
        (["a/b", *"bca"], "`out/a` overlaps the output `out/a/b` of `work.a-b`"),
    ],
)
def test_a_fault_in_a_later_part_stops_the_group_before_any_member_runs(memory, items, told):
    with pytest.raises(Invalid, match=told):
        memory.submit(fan_out(items))
    source = fan_out({"from": "items"}, needs="list")
    source["tasks"]["list"] = {"run": f"printf '%s\\n' {' '.join(items)} > items", "outputs": "items"}
    status = memory.run(source)
    assert told in status.reason and not members(status)


def test_a_member_takes_no_path_of_one_that_another_group_has_yet_to_add(memory):
    source = fan_out([*"abc"], approval=True)
    source["deliverables"]["result"] = {"file": "items", "checks": [{"contains": "c"}]}
    source["tasks"]["late"] = fan_out({"from": "items"}, needs="list")["tasks"]["work"]
    source["tasks"]["list"] = {"run": "echo c > items", "outputs": "items"}
    assert "`out/c` overlaps the output `out/c` of `work.c`" in memory.run(source).groups["late"].problem


def test_a_revision_asks_before_it_repeats_an_effect_of_a_member_that_was_not_added_again(memory):
    keys = {"authority": "modify", "wanted": [{"run": "false"}], "top": {"authority": "modify"}}
    mission_id = memory.run(fan_out(["a"], **keys)).id
    memory.client.approve(mission_id, "work")
    memory.wait(mission_id)
    memory.client.replan(mission_id, memory.file(fan_out([*"xya"], **keys)))
    memory.client.cancel(mission_id)
    state = memory.missions[mission_id].read()
    assert not state.tasks(["work.a"])
    assert successor.revised(state, "again", ["work"]).plan["work"].task.approval


def test_a_status_only_counts_the_done_members_of_a_very_large_group(memory, monkeypatch):
    monkeypatch.setattr(state_module, "MOST_LISTED", 2)
    status = memory.run(fan_out(["a", "bad", "c"], UNLESS_BAD, tolerate=1))
    assert (members(status), status.groups["work"].done) == ({"work.bad": "failed"}, 2)
