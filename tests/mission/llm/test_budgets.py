"""Each call is held against the budget before it is made, and no wait outlasts the time."""

import threading
from datetime import datetime

import pytest

from mission import Refused
from mission.domain.records import Cost, Estimate, Outage, Report, Usage
from mission.llm.metering import least_tokens
from mission.llm.provider_errors import ProviderDown
from mission.rules import budget
from mission.rules.lifecycle import attempt_commands
from tests.support.missions import graph, simple, unplanned
from tests.support.services import completion

NO_OBJECTION = {"objection": False}
REVIEWED = [{"contains": "ok"}, {"review": "One"}, {"review": "Two"}]
# 48 KB, which common tokenizers make about 11,000 tokens of.
PROSE = "The survey found that rain fell on most days of the month.\n" * 814
CALL = Estimate(least=Cost(tokens=90), likely=Cost(tokens=150))


def as_counted(prompt):
    return completion("words", sent=len(prompt) // 4)


def many(count, limits):
    return graph({f"t{n}": {"model": f"Say {n}"} for n in range(count)}, {"budget": limits, "inputs": "in.txt"})


@pytest.mark.parametrize("limits", [{"tokens": 20_000}, {"usd": 0.05}])
def test_calls_at_once_stay_within_the_budget_until_it_is_raised(model_project, model, limits):
    model.script(as_counted)
    status = model_project.run(many(4, limits), {"in.txt": PROSE})
    assert (status.outcome, len(model.requests), [status.spent]) == ("budget_exhausted", 1, list(limits))
    assert status.tokens < 20_000 and "left, and a call to the model needs over" in status.reason
    assert f"--budget {status.spent}=N" in model_project.cli("status", status.id).stdout
    # This is enough for what they cost, and not for what is held for each.
    model_project.client.retry(status.id, budget={"tokens": 49_000} if "tokens" in limits else {"usd": 0.123})
    assert (model_project.wait(status.id).outcome, len(model.requests)) == ("verified", 4)
    model_project.cli("audit", status.id)


def test_calls_that_the_budget_covers_are_made_at_once(model_project, model):
    both = threading.Barrier(2)
    model.script(lambda _: str(both.wait(30)))
    assert model_project.run(many(2, {"tokens": 20_000}), {"in.txt": "short"}).outcome == "verified"
    assert not both.broken


def test_a_server_that_counts_no_tokens_still_spends_the_budget(model_project, model):
    model.script(completion("no", counted=False))
    status = model_project.run(simple(model="Say it", top={"budget": {"tokens": 120}}))
    assert (status.outcome, len(model.requests)) == ("budget_exhausted", 1)


def test_a_spent_budget_has_to_be_raised_for_a_retry(memory):
    memory.script_model("words")
    status = memory.run(graph({"a": {"model": "1"}, "b": {"model": "2", "needs": "a"}}, {"budget": {"tokens": 100}}))
    assert (status.outcome, status.reason) == ("budget_exhausted", "its budget of 100 tokens is spent")
    with pytest.raises(Refused, match="--budget tokens=N"):
        memory.client.retry(status.id)


def test_work_that_lacked_only_its_review_is_kept(memory):
    model = memory.script_model("ok", NO_OBJECTION)
    checks = [*REVIEWED[:2], {"review": "Two", "hidden": True}]
    status = memory.run(simple(model="Say it", checks=checks, top={"budget": {"tokens": 300, "hidden": 1}}))
    assert (status.outcome, status.tokens, status.spent) == ("budget_exhausted", 240, "tokens")
    memory.client.retry(status.id, budget={"tokens": 500})
    assert memory.wait(status.id).outcome == "verified" and sum("Say it" in each for each in model.prompts) == 1


def test_a_review_of_the_whole_is_held_too(memory):
    model = memory.script_model(NO_OBJECTION)
    status = memory.run(simple(top={"checks": [{"review": "Good?"}], "budget": {"tokens": 50}, "replan": True}))
    assert (status.outcome, status.spent, model.prompts) == ("budget_exhausted", "tokens", [])


def test_a_verdict_that_is_put_off_pays_for_each_review_once(memory):
    memory.script_model(NO_OBJECTION, ProviderDown(Outage(reason="down")), NO_OBJECTION)
    assert memory.run(simple(checks=REVIEWED, top={"budget": {"tokens": 360}})).outcome == "verified"
    memory.script_model(NO_OBJECTION, ProviderDown(Outage(reason="down")), NO_OBJECTION)
    status = memory.run(simple(checks=REVIEWED, top={"budget": {"tokens": 300}}))
    assert (status.outcome, status.tokens) == ("budget_exhausted", 240)


def test_no_consultation_is_made_that_the_budget_cannot_pay_for(memory):
    model, small = memory.script_model("unused"), {"budget": {"tokens": 50}}
    first = memory.run(unplanned(**small))
    assert (first.outcome, first.spent) == ("budget_exhausted", "tokens")
    assert "not replanned, as its budget of 50" in memory.run(simple("exit 1", top=small | {"replan": True})).reason
    unordered = graph({name: {"run": f"echo words > {name}"} for name in "ab"}, small | {"decider": "model"})
    assert (memory.run(unordered).outcome, model.prompts) == ("verified", [])


def test_no_group_tolerates_a_member_that_the_budget_stopped(memory):
    memory.script_model("ok")
    mission = simple(top={"budget": {"tokens": 200}})
    mission["tasks"]["say"] = {"each": ["a", "b"], "tolerate": 1, "model": "{{ item }}", "outputs": ["{{ item }}"]}
    assert memory.run(mission).outcome == "budget_exhausted"


def test_a_race_is_won_by_the_member_that_could_be_paid_for(memory):
    model = memory.script_model("ok")
    status = memory.run(simple(model="{{ item }}", each=["a", "b"], keep="first", top={"budget": {"tokens": 200}}))
    assert (status.outcome, len(model.prompts)) == ("verified", 1)


def test_what_is_held_lapses_with_its_lease_and_what_is_reported_counts(memory):
    memory.script_model("unused")
    mission = memory.missions[
        memory.submit(graph({name: {"model": "1"} for name in "ab"}, {"budget": {"tokens": 200}}))
    ]
    memory.roles.dispatch(mission)
    first, second = (each.token for each in mission.live_attempts())
    with mission.change() as state:
        attempt_commands.start(state, [first], "worker", 1)
        attempt_commands.start(state, [second], "worker", 60)
        assert [budget.hold(state, token, 0, Cost(), CALL) for token in (first, second)] == [True, False]
    mission.pass_time(2)
    with mission.change() as state:
        assert budget.hold(state, second, 0, Cost(), CALL) is True
        budget.hold(state, second, 0, Cost(tokens=120), None)
        attempt_commands.report(state, second, Report(usage=Usage(tokens=120)), "worker")
        assert "has 80 tokens left" in budget.hold(state, first, 0, Cost(), CALL).reason
        assert budget.hold(state, second, 0, Cost(), CALL) is False


@pytest.mark.parametrize(
    ("text", "least"), [("It's a well-known fact.", 6), ("1,2\n30,4000\n", 9), (" " * 999, 1), ("雨" * 600, 100)]
)
def test_the_low_count_follows_how_tokenizers_cut_a_text(text, least):
    assert least_tokens(text) == least


@pytest.mark.parametrize(
    "mission",
    [
        simple(model="Say it"),
        simple(checks=REVIEWED),
        simple(top={"checks": [{"review": "Good?"}]}),
        simple("exit 1", top={"replan": True}),
        unplanned(),
    ],
)
def test_no_wait_outlasts_the_time_budget(memory, mission):
    model = memory.script_model(ProviderDown(Outage(reason="slow down", retry_seconds=1800)))
    status = memory.run(mission | {"budget": {"time": 60}})
    first, *_, last = (datetime.fromisoformat(event["at"]) for event in memory.client.events(status.id))
    assert (status.outcome, len(model.prompts), round((last - first).total_seconds())) == ("timed_out", 1, 60)
