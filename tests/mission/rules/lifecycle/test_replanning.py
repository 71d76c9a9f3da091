"""Revisions, carry-over and budgets."""

from datetime import datetime

import pytest

from mission import Invalid, Refused
from tests.support.missions import graph, simple
from tests.support.system import sleep_processes, unique_sleep_argument
from tests.support.waiting import eventually


def scripted(**needs):
    return graph(
        {name: {"run": f"bash {name}.sh", "files": [f"{name}.sh"], "needs": after} for name, after in needs.items()}
    )


def attempts(status):
    return {name: task.attempts for name, task in status.tasks.items()}


def test_mending_one_script_redoes_only_it_and_what_depends_on_it(project):
    scripts = {"a.sh": "echo 1 > a", "b.sh": "exit 1", "c.sh": "cp b c", "d.sh": "cp a d"}
    failed = project.run(scripted(a=[], b=["a"], c=["b"], d=["a"]), scripts)
    project.write({"b.sh": "cp a b"})
    diff = project.cli("replan", failed.id, "mission.yaml").stdout
    assert diff.split("\n")[:4] == ["kept   a", "to do  b", "to do  c", "kept   d"]
    status = project.wait(failed.id)
    assert (status.outcome, status.revision, attempts(status)) == ("verified", 2, {"a": 1, "b": 2, "c": 1, "d": 1})
    project.cli("audit", status.id)


@pytest.mark.parametrize(("mended", "runs"), [("echo 2 > a", 2), ("echo 1 > a # the same bytes", 1)])
def test_a_done_task_is_kept_only_if_it_consumed_the_same_bytes(memory, mended, runs):
    failed = memory.run(scripted(a=[], b=["a"], c=["b"]), {"a.sh": "echo 1 > a", "b.sh": "cp a b", "c.sh": "exit 1"})
    memory.write({"a.sh": mended, "c.sh": "cp b c"})
    changes = memory.client.replan(failed.id, memory.folder / "mission.yaml")
    assert changes == {"a": "redone", "b": "redone if its inputs change", "c": "to do"}
    assert attempts(memory.wait(failed.id))["b"] == runs
    assert memory.output(failed.id, "c") == f"{runs}\n"


def test_a_replan_cannot_drop_the_work_or_weaken_the_specification(project):
    mission = simple("echo no > out.txt", top={"inputs": ["in"]})
    failed = project.run(mission, {"in": "1"})
    for given, words in [
        ({"tasks": {}}, "the plan is empty"),
        ({"tasks": {"other": {"run": "touch x", "outputs": ["x"]}}}, "`result` is not covered"),
        (simple("echo no > out.txt", [{"contains": "no"}], {"inputs": ["in"]}), "differs from the stored"),
    ]:
        with pytest.raises(Invalid, match=words):
            project.client.replan(failed.id, project.file(given))
    project.file(mission, {"in": "2"})
    assert "`in` changed since intake" in project.cli("replan", failed.id, "mission.yaml", code=2).stderr
    assert project.client.status(failed.id).revision == 1

    changes = project.client.replan(failed.id, project.file({"tasks": {"new": simple()["tasks"]["work"]}}))
    assert changes == {"new": "new", "work": "dropped"}
    assert list(project.wait(failed.id).tasks) == ["new"]
    project.cli("audit", failed.id)


def test_of_racing_replans_one_wins_and_the_old_attempt_is_fenced_off(project):
    mark = unique_sleep_argument()
    mission_id = project.submit(simple(f"sleep {mark}"))
    eventually(lambda: sleep_processes(mark))
    project.file(simple(approval=True))
    racing = [project.spawn("replan", mission_id, "mission.yaml", "--revision", 2) for _ in range(3)]
    assert sorted(process.wait() for process in racing) == [0, 2, 2]
    eventually(lambda: not sleep_processes(mark))
    project.wait(mission_id)
    project.client.approve(mission_id, "work")
    assert (project.wait(mission_id).revision, len(project.events(mission_id, "task-reported"))) == (2, 1)


def test_retry_redoes_what_it_is_told_to(project):
    tasks = {"a": {"run": "echo $MISSION_ATTEMPT > a"}, "b": {"run": "grep 2 a > b", "needs": ["a"]}}
    failed = project.run(graph(tasks))
    project.cli("retry", failed.id)
    assert attempts(project.wait(failed.id)) == {"a": 1, "b": 2}
    assert "did you mean `a`" in project.cli("retry", failed.id, "--redo", "A", code=2).stderr
    project.cli("retry", failed.id, "--redo", "a")
    assert project.wait(failed.id).outcome == "verified"


def test_tries_back_off_and_the_same_failure_three_times_stops_early(memory):
    status = memory.run(simple("echo no > out.txt", attempts=9))
    assert (status.tasks["work"].attempts, status.tasks["work"].stopped_by) == (3, "repeats")
    failed, claimed = (
        [datetime.fromisoformat(event["at"]) for event in memory.events(status.id, kind)]
        for kind in ("task-verified", "task-claimed")
    )
    assert (claimed[1] - failed[0]).total_seconds() >= 0.5
    assert (claimed[2] - failed[1]).total_seconds() >= 0.75


def test_the_budget_of_attempts_ends_a_mission_until_it_is_raised(project):
    status = project.run(graph({name: {"uses": "write"} for name in "abc"}, {"budget": {"attempts": 2}}))
    assert (status.outcome, sum(attempts(status).values())) == ("budget_exhausted", 2)
    assert "--budget attempts=N" in project.cli("retry", status.id, code=2).stderr
    project.cli("retry", status.id, "--budget", "attempts=3")
    assert project.wait(status.id).outcome == "verified"


def test_the_budget_of_time_ends_running_and_waiting_missions(project):
    mark = unique_sleep_argument()
    top = {"budget": {"time": "2s"}}
    ids = [project.submit(simple(f"sleep {mark}", top=top)), project.submit(simple(top=top, approval=True))]
    assert [project.wait_for_outcome(each).outcome for each in ids] == ["timed_out"] * 2
    eventually(lambda: not sleep_processes(mark))
    project.cli("audit", ids[0])


def test_a_mission_that_timed_out_goes_on_only_with_more_time(memory):
    mission_id = memory.run(simple(top={"budget": {"time": "10m"}}, approval=True)).id
    memory.missions[mission_id].pass_time(600)
    assert memory.wait(mission_id).outcome == "timed_out"
    with pytest.raises(Refused, match="time budget"):
        memory.client.retry(mission_id)
    memory.client.retry(mission_id, budget={"time": "1h"})
    assert memory.wait(mission_id).status == "blocked"


def test_guesses_at_a_hidden_check_are_capped_across_revisions(memory):
    guess = {"run": "echo $MISSION_ATTEMPT > out.txt", "outputs": ["out.txt"], "attempts": 2}
    mission = simple(checks=[{"contains": "secret", "hidden": True}], top={"budget": {"hidden": 3}}, **guess)
    status = memory.run(mission)
    assert status.outcome == "objective_failed"
    memory.client.replan(status.id, {"tasks": {"renamed": guess | {"attempts": 50}}})
    status = memory.wait(status.id)
    assert (status.outcome, attempts(status)) == ("budget_exhausted", {"renamed": 1})
    with pytest.raises(Refused, match="hidden check has failed 3 times"):
        memory.client.retry(status.id)


def test_a_plan_cannot_take_a_fixture_from_the_specifications_checks(memory):
    case = '{"input": "", "output": "ok"}\n'
    cases = [{"cases": {"run": "echo ok", "file": "banned"}}]
    mission = simple("cat > out.txt <<< '" + case.strip() + "'", [{"run": "! grep -Ff banned out.txt"}])
    mission["tasks"]["work"]["checks"] = cases
    assert memory.run(mission | {"fixtures": "banned"}, {"banned": case}).outcome == "objective_failed"

    mission["deliverables"]["result"]["checks"] = [cases[0] | {"hidden": True}]
    with pytest.raises(Invalid, match="holds hidden cases"):
        memory.submit(mission | {"fixtures": "banned"})


def test_an_effect_is_not_kept_once_it_may_have_been_overwritten(project, tmp_path):
    def plan(text, last="exit 1"):
        effect = {"uses": "write", "with": {"file": str(tmp_path / "world"), "text": text}, "delivers": "live"}
        return {
            "set": effect | {"checks": [{"plugin": "returns", "with": {"value": text != "bad"}}]},
            "look": {"run": "touch look", "needs": "set", "outputs": "look"},
            "last": {"run": last, "needs": "look", "outputs": "last"},
        }

    live = {"live": {"checks": [{"plugin": "returns"}]}}
    mission_id = project.run({"objective": "o", "deliverables": live, "tasks": plan("good")}).id
    for tasks in (plan("bad"), plan("good", "touch last")):
        project.client.replan(mission_id, {"tasks": tasks})
        status = project.wait(mission_id)
    assert (status.outcome, (tmp_path / "world").read_text()) == ("verified", "good")
    assert attempts(status) == {"set": 3, "look": 2, "last": 2}


def test_a_spent_budget_ends_an_approved_mission_and_allows_a_plan_with_nothing_to_attempt(memory):
    mission = simple(top={"budget": {"attempts": 2}})
    work = dict(mission["tasks"])
    mission["tasks"] |= {
        "gated": {"run": "touch gated", "outputs": "gated", "approval": True},
        "other": {"run": "touch other", "outputs": "other", "needs": "work"},
    }
    mission_id = memory.run(mission).id
    memory.client.approve(mission_id, "gated")
    assert memory.wait(mission_id).outcome == "budget_exhausted"
    memory.client.replan(mission_id, {"tasks": work})
    assert memory.wait(mission_id).outcome == "verified"
