"""Which outputs are taken, from another mission or an earlier revision. `UNIQUE` never prints the same twice."""

import re
from dataclasses import replace

import pytest

from mission import Refused
from mission.domain import events as e
from mission.domain.records import Report
from mission.rules import reuse
from mission.rules.lifecycle import attempt_commands, operator_commands
from mission.rules.lifecycle.journal import record
from tests.support.missions import ASKS, graph, plan, simple
from tests.support.repositories import FIX, change, commit, init_repository

UNIQUE = "echo ok $(date +%N)$RANDOM"
ON = {"reuse": True}


def unique(checks=({"contains": "ok"},), top=None, **task):
    return simple(task.pop("run", f"{UNIQUE} > out.txt"), checks, ON | (top or {}), **task)


def source_of(memory, mission, files=None, **options):
    status = memory.run(mission, files, **options)
    assert status.outcome == "verified", status
    return status.tasks["work"].reused_from


def is_not(text):
    return {"run": f"! grep -qx '{text.strip()}' out.txt"}


def runs(memory, mission_id):
    return [event["task"] for event in memory.events(mission_id, "task-reported") if "reused" not in event["report"]]


def test_outputs_are_taken_only_if_all_that_the_task_sees_is_the_same(memory):
    top = {"inputs": ["seen", "unseen"], "params": {"a": 1, "b": 1}, "env": {"X": "1"}}
    task, files = {"inputs": ["seen"], "only_params": ["a"], "files": ["own"]}, {"seen": "", "unseen": "", "own": ""}
    first = memory.run(unique(top=top | {"reuse": False}, **task), files)
    beside = {"timeout": 9, "priority": 1, "attempts": 2} | task
    same = memory.run(unique([{"matches": "k"}], top | {"objective": "x"}, **beside), {"unseen": "2"}, params={"b": 2})
    assert (same.tasks["work"].reused_from, same.tasks["work"].attempts) == (first.id, 0)
    assert memory.output(same.id) == memory.output(first.id)
    assert [(check.label, check.result) for check in same.deliverables["result"].checks] == [
        ("matches: k (out.txt)", "passed")
    ]
    for other_top, other_task, other_files in [
        ({}, {"run": f"{UNIQUE} >out.txt"}, {}),
        ({}, {}, {"seen": "2"}),
        ({}, {}, {"own": "2"}),
        ({"params": {"a": 2, "b": 1}}, {}, {}),
        ({"env": {"X": "2"}}, {}, {}),
        ({}, {"env": {"Y": "1"}}, {}),
        ({}, {"reuse": False}, {}),
        ({"reuse": False}, {}, {}),
    ]:
        assert not source_of(memory, unique(top=top | other_top, **task | other_task), files | other_files)
    assert source_of(memory, unique(top=top | {"reuse": False}, reuse=True, **task), files)


def test_only_what_a_change_reaches_runs_again(memory):
    def pipeline(first):
        tasks = {"a": {"run": first}, "b": {"run": "cp a b", "needs": "a"}}
        tasks["g"] = {"each": ["x", "y"], "run": 'echo > "g-$MISSION_ITEM"', "outputs": "g-{{ item }}", "inputs": []}
        return graph(tasks, ON) | {"deliverables": {"b": {"file": "b", "checks": [{"matches": "."}]}}}

    memory.run(pipeline("echo 1 > a"))
    assert runs(memory, memory.run(pipeline("echo  1 > a")).id) == ["a"]
    assert runs(memory, memory.run(pipeline("echo 2 > a"), redo=["g.y"]).id) == ["a", "g.y", "b"]
    assert runs(memory, memory.run(pipeline("echo 2 > a"), redo=["g", "b"]).id) == ["g.x", "g.y", "b"]
    with pytest.raises(Refused, match="there is no task `c` to redo"):
        memory.submit(pipeline("true"), redo=["c"])


def test_a_typo_in_a_check_costs_no_work_and_a_failed_command_gives_nothing(memory):
    first = memory.run(unique([{"contains": "ko"}]))
    broken = memory.run(unique([{"run": "grepp ok out.txt"}]))
    assert (broken.tasks["work"].stopped_by, runs(memory, broken.id)) == ("broken", [])
    assert source_of(memory, unique()) == first.id
    failing = unique(run="echo ok > out.txt; exit 1")
    failed = memory.run(failing)
    assert runs(memory, memory.run(failing, reuse_from=failed.id).id) == ["work"]


@pytest.mark.parametrize("judge", ["task", "whole", "group"])
def test_a_task_runs_with_all_its_attempts_if_reused_outputs_fail(memory, judge):
    run = f'test ! -s "$MISSION_FEEDBACK"; test $MISSION_ATTEMPT = 1; {UNIQUE} > out.txt'
    task = {"each": ["out"], "outputs": "{{ item }}.txt"} if judge == "group" else {}
    old = memory.output(memory.run(unique(run=run, **task)).id)
    top = {"budget": {"attempts": 1}} | ({"checks": [is_not(old)]} if judge == "whole" else {})
    status = memory.run(unique([{"contains": "ok"} if judge == "whole" else is_not(old)], top, run=run, **task))
    assert (status.outcome, status.revision) == ("verified", 1 if judge == "task" else 2)
    assert memory.output(status.id) != old and not any(each.reused_from for each in status.tasks.values())


def test_reused_outputs_buy_no_guess_at_a_hidden_check(memory):
    hidden = is_not(memory.output(memory.run(unique()).id)) | {"hidden": True}
    budget = {"budget": {"hidden": 1}}
    for mission in (unique([hidden], budget), unique(top=budget | {"checks": [hidden]})):
        status = memory.run(mission)
        assert status.status == "failed" and runs(memory, status.id) == []


@pytest.mark.parametrize("task", [{"network": True}, {"approval": True}, {"authority": "create"}, {"delivers": "done"}])
def test_work_that_is_more_than_its_outputs_is_never_taken(memory, task):
    mission = unique(top={"authority": "communicate"}, **task)
    if "delivers" in task:
        mission["deliverables"]["done"] = {"checks": [{"confirm": "Done?"}]}
        mission["tasks"]["work"]["authority"] = "analyze"
    last = None
    for _ in range(2):
        status = memory.run(mission, reuse_from=last)
        if status.blockers:
            memory.client.approve(status.id, "work")
        last = memory.wait_for_outcome(status.id).id
        assert runs(memory, last) == ["work"]


def test_a_pool_with_a_secret_neither_takes_nor_gives(memory):
    first, plain = memory.run(unique()), memory.roles.worker_context
    memory.roles.worker_context = replace(plain, secrets={"KEY": "a secret"})
    second = memory.run(unique(), reuse_from=first.id)
    assert runs(memory, second.id) == ["work"]
    memory.roles.worker_context = plain
    assert source_of(memory, unique(), reuse_from=second.id) == first.id


def test_a_change_to_a_mount_is_a_change_to_the_task(memory, tmp_path):
    (mount := tmp_path / "mount/deep").mkdir(parents=True)
    memory.run(unique())
    plain = memory.roles.worker_context
    memory.roles.worker_context = replace(plain, sandbox=plain.sandbox.with_mounts([mount.parent]))
    for text in ("one", "other"):
        (mount / "data").write_text(text)
        assert not source_of(memory, unique()) and source_of(memory, unique())


def test_a_mount_that_is_a_link_follows_its_target(memory, tmp_path):
    link, mission = tmp_path / "current", simple(f"echo ok $(cat {tmp_path}/current/day) > out.txt", top=ON)
    memory.run(unique())
    for day in ("1", "2"):
        (tmp_path / day).mkdir()
        (tmp_path / day / "day").write_text(day)
        link.unlink(missing_ok=True)
        link.symlink_to(day)
        if day == "1":
            plain = memory.roles.worker_context
            memory.roles.worker_context = replace(plain, sandbox=plain.sandbox.with_mounts([link]))
        assert memory.output(memory.run(mission).id) == f"ok {day}\n"


def test_what_was_made_with_an_answer_is_taken_only_when_the_operator_names_it(memory):
    asks = unique([{"contains": "litres"}], run=ASKS)
    first = memory.run(asks)
    memory.client.answer(first.id, "work", "litres")
    memory.wait_for_outcome(first.id)
    second = memory.run(asks, reuse_from=first.id)
    assert second.tasks["work"].reused_from == first.id
    assert source_of(memory, asks, reuse_from=second.id) == second.id
    assert memory.run(asks).blockers[0].missing == "information"


def test_an_untrusted_mission_or_plan_neither_takes_nor_gives(memory):
    untrusted = unique(top={"author": "model"})
    made = memory.run(untrusted, reuse=True)
    assert not source_of(memory, unique())
    assert not source_of(memory, untrusted, reuse=True)
    assert source_of(memory, untrusted, reuse_from=made.id) == made.id
    mission = memory.missions[memory.submit(unique())]
    with mission.change() as state:
        operator_commands.propose(state, state.plan(), 2, "mcp", "client", policy_asks=False)
    memory.wait_for_outcome(mission.id)
    assert runs(memory, mission.id) == ["work"]


def test_the_rules_refuse_a_report_that_takes_what_its_task_may_not(memory):
    first = memory.missions[memory.run(unique()).id]
    taken = reuse.taken(first.id, next(each for each in first.attempts(None) if each.task))
    memory.roles.dispatch(mission := memory.missions[memory.submit(unique(), redo=["work"])])
    (token,) = (each.token for each in mission.live_attempts())
    with mission.change() as state:
        attempt_commands.start(state, [token], "worker", 30)
        with pytest.raises(Refused, match="may take no outputs"):
            attempt_commands.report(state, token, taken, "worker")
        attempt_commands.report(state, token, Report(exit_code=1), "worker")
    memory.wait_for_outcome(mission.id)
    with pytest.raises(Refused, match="has not done this work"), mission.change() as state:
        operator_commands.replan(state, state.plan(), 2, "operator")
        record(state, e.TaskRechecked(task="work", token="new", source=token))


def test_a_patch_is_taken_only_at_the_same_commit(memory):
    init_repository(memory)
    first = memory.run(change(top=ON))
    assert source_of(memory, change(top=ON)) == first.id
    commit(memory, {"README": "Another."})
    assert not source_of(memory, change(top=ON))


@pytest.mark.parametrize("maker", ["work", "note"])
def test_a_task_runs_if_what_it_took_fails_the_review_of_a_change(memory, maker):
    def mission(*whole):
        made = change(f"{FIX}; {UNIQUE} > src/stamp", top=ON | {"checks": list(whole)})
        made["deliverables"]["note"] = {"file": "out.txt", "checks": [{"contains": "ok"}]}
        made["tasks"]["note"] = {"run": f"{UNIQUE} > out.txt", "outputs": "out.txt"}
        return made

    init_repository(memory)
    first = memory.run(mission()).id
    old = re.search(r"ok \d+", memory.diff(first) if maker == "work" else memory.output(first))[0]
    status = memory.run(mission({"run": f"! grep -qx '{old}' src/stamp out.txt"}))
    assert status.outcome == "verified" and maker in runs(memory, status.id)


def test_a_replan_repeats_no_work_for_a_change_to_how_it_is_judged(memory):
    def replan(checks, **task):
        tasks = {"work": {"run": f"{UNIQUE} > out.txt", "outputs": "out.txt", "checks": checks, **task}}
        tasks["stop"] = {"needs": "work", "run": "false", "outputs": "never"}
        said = memory.client.replan(status.id, {"tasks": tasks})["work"]
        return said, memory.wait(status.id).tasks["work"].status, runs(memory, status.id).count("work")

    mission = unique(top={"reuse": False})
    mission["tasks"]["work"]["checks"] = [{"contains": "ko"}]
    status = memory.run(mission)
    assert replan([{"run": "grepp ok out.txt"}]) == ("checked again", "failed", 1)
    assert replan([{"contains": "ok"}]) == ("checked again", "done", 1)
    assert replan([{"contains": "ok"}], priority=3, timeout=5, attempts=2) == ("kept", "done", 1)
    assert memory.client.status(status.id).tasks["work"].reused_from is None
    assert replan([is_not(memory.output(status.id, task="work"))]) == ("checked again", "done", 2)
    assert replan([{"contains": "k"}], env={"A": "b"}) == ("redone", "done", 3)


def test_a_retry_runs_a_failed_task_again(memory):
    status = memory.run(unique([{"contains": "ko"}]))
    memory.client.retry(status.id)
    memory.wait(status.id)
    memory.client.replan(status.id, plan(f"{UNIQUE} > out.txt", timeout=5))
    memory.wait(status.id)
    assert runs(memory, status.id) == ["work"] * 3
