"""Records a model's answer. Its plan meets the same gates as a person's, and its order only reorders ready tasks."""

from collections.abc import Mapping

from mission.domain import events as e
from mission.domain.plans import PlannedTask
from mission.errors import Invalid
from mission.rules import budget
from mission.rules.lifecycle import operator_commands
from mission.rules.lifecycle.journal import record, settle
from mission.rules.state import State


def conclude(
    state: State,
    epoch: int,
    event: e.Consulted,
    plan: Mapping[str, PlannedTask] | None = None,
    policy_asks: bool = False,
) -> None:
    """Record the answer, and commit or propose its plan. A late answer changes nothing, as its attempt is fenced."""
    if not state.attempt(event.token).is_held_at(epoch):
        return
    if plan is not None:
        try:
            plan = operator_commands.adopt_untrusted(state, plan, "model")
        except Invalid as invalid:
            plan, event = None, event.model_copy(update={"result": "refused", "problem": str(invalid)})
    ready = [task.id for task in state.tasks(event.order) if task.status == "ready"]
    record(state, event.model_copy(update={"order": ready}))
    # The call itself may have used up what was left of the budget.
    if plan is not None and not budget.spent(state.mission) and not state.overdue:
        operator_commands.propose(state, plan, state.mission.revision + 1, "model", event.verifier, policy_asks)
    settle(state)
