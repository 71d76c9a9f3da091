"""The next steps of a mission that has ended are ones that the rules accept."""

import pytest

from mission.errors import Refused
from mission.views.next_steps import next_steps
from tests.support.missions import simple, unplanned

HIDDEN = [{"contains": "ok", "hidden": True}, {"matches": "."}]


@pytest.mark.parametrize(
    ("budget", "spent"),
    [
        ({"attempts": 9, "time": "9d"}, []),
        ({"attempts": 1}, ["attempts"]),
        ({"hidden": 1}, ["hidden"]),
        ({"time": "1d"}, ["time"]),
        ({"time": "1h", "hidden": 1, "attempts": 1}, ["time", "hidden", "attempts"]),
    ],
)
def test_a_retry_names_each_budget_that_it_needs_and_no_other(memory, budget, spent):
    mission_id = memory.run(simple("echo no > out.txt", HIDDEN, {"budget": budget}, attempts=1)).id
    memory.missions[mission_id].pass_time(2 * 86400)
    status = memory.client.status(mission_id)
    (retry,) = (step.command for step in next_steps(status) if step.retries)
    assert [word.partition("=")[0] for word in retry.split() if "=" in word] == spent
    raised = {each.key: each.suggested for each in status.to_raise}
    for left_out in spent:
        with pytest.raises(Refused, match=f"--budget {left_out}="):
            memory.client.retry(mission_id, budget={key: more for key, more in raised.items() if key != left_out})
    memory.client.retry(mission_id, budget=raised)
    assert memory.wait(mission_id).tasks["work"].attempts == 2


def test_a_mission_that_never_had_a_plan_is_not_told_to_retry(memory):
    model = memory.script_model()
    status = memory.run(unplanned(budget={"tokens": 1}))
    assert (status.outcome, status.revision) == ("budget_exhausted", 0), model
    commands = [step.command for step in next_steps(status)]
    assert commands == [f"mission replan {status.id} FILE --budget tokens=N", "mission run FILE"]


def test_a_cancelled_mission_can_only_be_started_again(memory):
    memory.client.cancel(mission_id := memory.submit(simple()))
    assert [step.command for step in next_steps(memory.client.status(mission_id))] == [
        f"mission run FILE --from {mission_id}"
    ]


@pytest.mark.parametrize("where", ["deliverable", "whole", "task"])
def test_a_replan_is_offered_for_a_broken_check_only_if_the_plan_has_it(memory, where):
    broken = [{"run": "no-such-program out.txt"}]
    missions = {
        "deliverable": simple(checks=broken),
        "whole": simple(top={"checks": broken}),
        "task": simple(),
    }
    missions["task"]["tasks"]["work"]["checks"] = broken
    commands = " ".join(step.command for step in next_steps(memory.run(missions[where])))
    assert ("mission replan" in commands, "--from" in commands) == (where == "task", where != "task")
