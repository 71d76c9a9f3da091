"""A model as planner, replanner and decider, through the real roles and gateway."""

import json
import threading

import pytest

from mission import Refused
from tests.support.missions import graph, plan, simple, unplanned
from tests.support.project import ModelProject
from tests.support.services import api_error
from tests.support.waiting import eventually


def test_a_file_with_no_tasks_is_planned_and_faults_go_back(model_project, model):
    model.script(api_error(503, "down"), plan(outputs=["other.txt"]), plan(requires="quantum"), plan())
    model_project.file(unplanned(inputs="data.csv"), {"data.csv": "region,amount\n"})
    status = json.loads(model_project.cli("run", "mission.yaml", "--json").stdout)
    assert (status["revision"], status["author"], status["planned_by"], status["tokens"]) == (1, "person", "model", 360)
    assert "region,amount" in model.prompts[1] and "no task outputs `out.txt`" in model.prompts[2]
    assert "no worker can do `run` with quantum" in model.prompts[3]
    model_project.cli("audit", status["id"])


def test_with_no_model_a_file_waits_for_a_plan_and_its_time_runs(project):
    waiting, timed = project.submit(unplanned()), project.submit(unplanned(budget={"time": 1}))
    assert "mission replan" in project.cli("wait", waiting, code=3).stdout
    project.client.replan(waiting, plan())
    assert (project.wait(waiting).outcome, project.wait_for_outcome(timed).outcome) == ("verified", "timed_out")
    status = project.run(simple("exit 1", top={"replan": True, "decider": "model"}))
    assert status.outcome == "task_failed" and "no model is set" in status.reason


def test_a_failure_on_the_whole_is_replanned_too(model_project, model):
    model.script(plan("echo ok fine > out.txt"))
    status = model_project.run(simple(top={"replan": True, "checks": [{"contains": "fine"}]}))
    assert (status.outcome, status.revision) == ("verified", 2) and "does not contain 'fine'" in model.prompts[0]
    model_project.cli("audit", status.id)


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


def test_no_bytes_in_a_models_reply_can_stop_the_scheduler(model_project, model):
    deep = json.dumps(plan(**{"with": {"a": "DEEP"}})).replace('"DEEP"', "[" * 700 + "]" * 700)
    model.script(deep, plan("\ud800"), {"tasks": {"\0": {}}})
    status = model_project.run(unplanned())
    assert (status.status, status.tokens) == ("created", 360) and "nests more than 64 deep" in model.prompts[1]
    with pytest.raises(Refused, match="there is no task"):
        model_project.client.answer(status.id, "", "this")
    assert model_project.run(simple("sleep 60", top={"budget": {"time": 1}})).outcome == "timed_out"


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
