"""A model as planner, replanner and decider."""

import json
import threading

import pytest

from mission import Refused
from tests.support.missions import first_failure, graph, simple
from tests.support.project import ModelProject
from tests.support.services import api_error
from tests.support.waiting import eventually


def plan(run="echo ok > out.txt", **task):
    return {"tasks": simple(run, **task)["tasks"]}


def unplanned(**top):
    return {key: value for key, value in simple(top=top).items() if key != "tasks"}


def test_strategies_are_off_by_default(model_project, model):
    status = model_project.run(graph({"a": {"run": "echo > a"}, "b": {"run": "exit 1"}, "c": {"run": "echo c > c"}}))
    assert (status.status, model.requests) == ("failed", [])


def test_a_file_with_no_tasks_is_planned_and_faults_go_back(model_project, model):
    model.script(api_error(503, "down"), plan(outputs=["other.txt"]), plan(requires="quantum"), plan())
    model_project.file(unplanned(inputs="data.csv"), {"data.csv": "region,amount\n"})
    status = json.loads(model_project.cli("run", "mission.yaml", "--json").stdout)
    assert (status["revision"], status["author"], status["planned_by"], status["tokens"]) == (1, "person", "model", 360)
    assert "region,amount" in model.prompts[1] and "no task outputs `out.txt`" in model.prompts[2]
    assert "no worker can do `run` with quantum" in model.prompts[3]
    model_project.cli("audit", status["id"])


def test_after_three_refused_plans_a_mission_waits_for_a_person(model_project, model):
    model.script("I would love to help!", {"tasks": {}}, plan(network=True))
    status = model_project.run(unplanned())
    assert (status.status, len(model.requests)) == ("created", 3) and "needs `communicate`" in status.blockers[0].detail
    model_project.client.replan(status.id, plan())
    assert model_project.wait(status.id).planned_by == "person"


def test_with_no_model_a_file_waits_for_a_plan_and_its_time_runs(project):
    waiting, timed = project.submit(unplanned()), project.submit(unplanned(budget={"time": 1}))
    assert "mission replan" in project.cli("wait", waiting, code=3).stdout
    project.client.replan(waiting, plan())
    assert (project.wait(waiting).outcome, project.wait_for_outcome(timed).outcome) == ("verified", "timed_out")
    status = project.run(simple("exit 1", top={"replan": True, "decider": "model"}))
    assert status.outcome == "task_failed" and "no model is set" in status.reason


def test_the_replanner_sees_failures_and_nothing_hidden(model_project, model):
    hidden = {"run": "cmp out.txt answers/key # UNSEEN", "hidden": True}
    own = {"matches": "UNSEEN|.", "hidden": True}
    tasks = {
        "first": {"run": "echo 1 > first", "outputs": ["first"]},
        "work": {"run": "echo ok > out.txt", "needs": ["first"], "outputs": ["out.txt"], "checks": [own]},
    }
    mission = simple(checks=[hidden], top={"replan": True, "fixtures": "answers", "tasks": tasks})
    peeking = {"run": "cat answers/key; false"}

    def revised(**work):
        return {"objective": "Anything at all", "tasks": tasks | {"work": tasks["work"] | {"checks": []} | work}}

    model.script(revised(checks=[peeking]), revised(run="echo swordfish > out.txt"))
    mission_id = model_project.submit(mission, {"answers/key": "swordfish\n"})
    # A check that the model added, and then takes out, is a check dropped.
    assert model_project.wait(mission_id).blockers[0].plan
    model_project.client.approve(mission_id, plan=True)
    status = model_project.wait(mission_id)
    assert (status.outcome, status.revision, status.objective) == ("verified", 3, "a test")
    assert "A hidden check failed" in model.prompts[0] and "No such file" in model.prompts[1]
    assert not any(word in "".join(model.prompts) for word in ("swordfish", "UNSEEN"))
    assert len(model_project.events(mission_id, "task-started", "first")) == 1
    assert dict(model_project.events(mission_id, "plan-committed")[-1]["tasks"])["work"]["task"]["checks"] == [own]
    model_project.cli("audit", mission_id)


@pytest.mark.parametrize(
    ("budget", "calls", "why"),
    [
        ({}, 2, "2 replans"),
        ({"replans": 0}, 0, "0 replans"),
        ({"tokens": 100}, 1, "100 tokens"),
        ({"hidden": 2}, 1, ""),
    ],
)
def test_the_replanner_is_bounded_by_the_budget(model_project, model, budget, calls, why):
    model.script(plan("echo no > out.txt"))
    status = model_project.run(
        simple("touch out.txt", [{"contains": "ok", "hidden": True}], {"replan": True, "budget": budget})
    )
    assert (status.status, len(model.requests)) == ("failed", calls) and why in status.reason
    model_project.cli("audit", status.id)


def test_a_failure_on_the_whole_is_replanned_too(model_project, model):
    model.script(plan("echo ok fine > out.txt"))
    status = model_project.run(simple(top={"replan": True, "checks": [{"contains": "fine"}]}))
    assert (status.outcome, status.revision) == ("verified", 2) and "does not contain 'fine'" in model.prompts[0]


def test_a_plan_that_drops_a_check_waits_for_the_operator(model_project, model):
    model.script(plan())
    status = model_project.run(
        simple(top={"replan": True, "tasks": {"work": plan()["tasks"]["work"] | {"checks": {"contains": "more"}}}})
    )
    (blocker,) = status.blockers
    assert (status.status, status.revision) == ("blocked", 1) and "loses its check `contains: more`" in blocker.detail
    assert "add `--plan`" in model_project.cli("approve", status.id, code=2).stderr
    with pytest.raises(Refused, match="not what you saw"):
        model_project.client.approve(status.id, digest="0123", plan=True)
    model_project.cli("reject", status.id, "--plan", "--reason", "keep it")
    status = model_project.wait(status.id)
    assert (status.outcome, status.revision, len(model.requests)) == (
        "task_failed",
        1,
        1,
    ) and "keep it" in status.reason
    model_project.cli("audit", status.id)


GATED = {
    "first": {"run": "exit 1", "outputs": ["first"]},
    "gate": {"run": "touch gate", "needs": ["first"], "outputs": ["gate"], "approval": True},
    "work": {"run": "echo ok > out.txt", "needs": ["gate"], "outputs": ["out.txt"]},
}
CHECKED = GATED | {"gate": GATED["gate"] | {"approval": False, "checks": [{"run": "true"}]}}


@pytest.mark.parametrize(
    ("tasks", "change", "reason"),
    [
        (GATED, {"work": GATED["work"] | {"needs": []}}, "`work` is new or changed"),
        (GATED, {"twin": {"run": "touch twin", "outputs": ["twin"]}}, "`twin` is new or changed"),
        (CHECKED, {"work": GATED["work"] | {"needs": []}}, "`work` no longer needs `gate`"),
        (CHECKED, {"gate": CHECKED["gate"] | {"outputs": ["decoy"]}}, "`gate` no longer makes all"),
    ],
)
def test_a_plan_that_goes_round_an_approval_or_a_check_waits_too(model_project, model, tasks, change, reason):
    model.script({"tasks": tasks | change})
    status = model_project.run(simple(top={"replan": True, "tasks": tasks}))
    assert (status.revision, status.blockers[0].plan) == (1, True) and reason in status.blockers[0].detail
    model_project.client.cancel(status.id)


def test_no_bytes_in_a_models_reply_can_stop_the_scheduler(model_project, model):
    deep = json.dumps(plan(**{"with": {"a": "DEEP"}})).replace('"DEEP"', "[" * 700 + "]" * 700)
    model.script(deep, plan("\ud800"), {"tasks": {"\0": {}}})
    status = model_project.run(unplanned())
    assert (status.status, status.tokens) == ("created", 360) and "nests more than 64 deep" in model.prompts[1]
    with pytest.raises(Refused, match="there is no task"):
        model_project.client.answer(status.id, "", "this")
    assert model_project.run(simple("sleep 60", top={"budget": {"time": 1}})).outcome == "timed_out"


def test_a_rejected_task_is_not_planned_around(model_project, model):
    mission_id = model_project.run(simple(approval=True, top={"replan": True})).id
    model_project.client.reject(mission_id, "work")
    assert (model_project.wait(mission_id).outcome, model.requests) == ("task_failed", [])


def test_a_persons_plan_outruns_a_slow_model(model_project, model):
    let_go = threading.Event()
    model.script(lambda _: let_go.wait(60) and plan("echo ok model > out.txt"))
    mission_id = model_project.submit(unplanned())
    eventually(lambda: model.requests)
    model_project.client.replan(mission_id, plan(approval=True))
    let_go.set()
    model_project.wait(mission_id)
    model_project.client.approve(mission_id, "work")
    assert (model_project.wait(mission_id).revision, model_project.output(mission_id)) == (1, "ok\n")


def test_a_models_plan_reaches_only_the_private_hosts_that_a_person_named(model_project, model, service):
    service.routes["/"] = "ok"
    model.script(plan(fetch=f"{service.url}/"))
    status = model_project.run(unplanned())
    model_project.client.retry(status.id)
    assert "private address" in first_failure(model_project.wait(status.id))[2] and not service.requests
    assert model_project.run(unplanned(checks=[{"http": f"{service.url}/"}])).outcome == "verified"


def test_the_decider_only_orders_and_policy_can_hold_a_models_plan(fleet, model):
    fleet.write({"../mission.toml": "[policy]\napprove_plans = true"})
    fleet.env = ModelProject(fleet.folder, model).env | {k: v for k, v in fleet.env.items() if k.startswith("MISSION_")}
    scheduler = fleet.launch("scheduler", MISSION_CONFIG=fleet.folder.parent / "mission.toml")
    fleet.wait_until_registered(
        scheduler, fleet.launch("verifier"), fleet.launch("worker", "--concurrency", 1, MISSION_MODEL="")
    )
    tasks = {name: {"run": f"echo {name} > {name}"} for name in "abcd"}
    tasks["d"]["priority"], tasks["last"] = 1, {"run": "exit 1", "needs": list("abcd")}

    def order(*replies):
        model.script(*replies)
        status = fleet.run(graph(tasks, {"decider": "model"}))
        assert (status.outcome, len(model.requests)) == ("task_failed", 1)
        fleet.cli("audit", status.id)
        return "".join(event["task"][0] for event in fleet.events(status.id, "task-claimed"))

    assert order({"order": ["last", "c", "c", 7, "ghost", "b", "d"], "skip": ["a"], "done": ["last"]}) == "dcbal"
    assert order(api_error(503, "down")) == order("whatever you like") == "dabcl"

    model.script(plan())
    status = fleet.run(unplanned())
    assert (status.status, status.tasks) == ("created", {}) and "echo ok > out.txt" in status.blockers[0].detail
    fleet.cli(*status.blockers[0].remedy.split()[1:])
    assert fleet.wait(status.id).outcome == "verified"
    fleet.cli("audit", status.id)
