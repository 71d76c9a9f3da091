"""When a model is asked for a plan, what it is shown, and what its plan may not do."""

import pytest

from tests.support.missions import first_failure, graph, plan, simple, unplanned


def test_strategies_are_off_by_default(memory):
    model = memory.script_model(plan())
    status = memory.run(graph({"a": {"run": "echo > a"}, "b": {"run": "exit 1"}, "c": {"run": "echo c > c"}}))
    assert (status.status, model.prompts) == ("failed", [])


def test_after_three_refused_plans_a_mission_waits_for_a_person(memory):
    model = memory.script_model("I would love to help!", {"tasks": {}}, plan(network=True))
    status = memory.run(unplanned())
    assert (status.status, len(model.prompts)) == ("created", 3) and "needs `communicate`" in status.blockers[0].detail
    memory.client.replan(status.id, plan())
    assert memory.wait(status.id).planned_by == "person"


def test_the_replanner_sees_failures_and_nothing_hidden(memory):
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

    model = memory.script_model(revised(checks=[peeking]), revised(run="echo swordfish > out.txt"))
    mission_id = memory.submit(mission, {"answers/key": "swordfish\n"})
    # A check that the model added, and then takes out, is a check dropped.
    assert memory.wait(mission_id).blockers[0].plan
    memory.client.approve(mission_id, plan=True)
    status = memory.wait(mission_id)
    assert (status.outcome, status.revision, status.objective) == ("verified", 3, "a test")
    assert "A hidden check failed" in model.prompts[0] and "No such file" in model.prompts[1]
    assert not any(word in "".join(model.prompts) for word in ("swordfish", "UNSEEN"))
    assert len(memory.events(mission_id, "task-started", "first")) == 1
    assert dict(memory.events(mission_id, "plan-committed")[-1]["tasks"])["work"]["task"]["checks"] == [own]


@pytest.mark.parametrize(
    ("budget", "calls", "why"),
    [
        ({}, 2, "2 replans"),
        ({"replans": 0}, 0, "0 replans"),
        ({"tokens": 100}, 1, "100 tokens"),
        ({"hidden": 2}, 1, ""),
    ],
)
def test_the_replanner_is_bounded_by_the_budget(memory, budget, calls, why):
    model = memory.script_model(plan("echo no > out.txt"))
    status = memory.run(
        simple("touch out.txt", [{"contains": "ok", "hidden": True}], {"replan": True, "budget": budget})
    )
    assert (status.status, len(model.prompts)) == ("failed", calls) and why in status.reason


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
def test_a_plan_that_goes_round_an_approval_or_a_check_waits_too(memory, tasks, change, reason):
    memory.script_model({"tasks": tasks | change})
    status = memory.run(simple(top={"replan": True, "tasks": tasks}))
    assert (status.revision, status.blockers[0].plan) == (1, True) and reason in status.blockers[0].detail
    memory.client.cancel(status.id)


def test_a_rejected_task_is_not_planned_around(memory):
    model = memory.script_model(plan())
    mission_id = memory.run(simple(approval=True, top={"replan": True})).id
    memory.client.reject(mission_id, "work")
    assert (memory.wait(mission_id).outcome, model.prompts) == ("task_failed", [])


def test_a_models_plan_reaches_only_the_private_hosts_that_a_person_named(memory, service):
    service.routes["/"] = "ok"
    memory.script_model(plan(fetch=f"{service.url}/"))
    status = memory.run(unplanned())
    memory.client.retry(status.id)
    assert "private address" in first_failure(memory.wait(status.id))[2] and not service.requests
    assert memory.run(unplanned(checks=[{"http": f"{service.url}/"}])).outcome == "verified"
