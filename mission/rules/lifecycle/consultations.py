"""What a model's advice does to a mission. A plan meets the same gates as a person's, and an order only orders."""

from collections.abc import Mapping

from mission.domain import events as e
from mission.domain.jobs import Consultation, MissionContext
from mission.domain.records import PlannedTask
from mission.domain.rows import AttemptRow
from mission.errors import Invalid
from mission.rules.handoff.briefing import feedback
from mission.rules.lifecycle import operator_commands, planning
from mission.rules.lifecycle.journal import record, settle
from mission.rules.state import State

MOST_RANKED = 200


def consultation(state: State, attempt: AttemptRow, site: MissionContext) -> Consultation:
    tasks, plan = state.all_tasks(), planning.current_plan(state)
    if attempt.adapter == "decider":
        ready = [task.id for task in tasks if task.status == "ready" and task.id in plan][:MOST_RANKED]
        return Consultation(attempt.token, attempt.takes, "decider", site, {name: plan[name] for name in ready})
    return Consultation(
        token=attempt.token,
        take=attempt.takes,
        adviser="planner",
        site=site,
        plan=plan,
        setback=state.mission.planning.setback,
        done=[task.id for task in tasks if task.status == "done"],
        failures={task.id: feedback(state, task) for task in tasks if task.status == "failed"},
        faults=state.mission.planning.faults,
    )


def conclude(
    state: State,
    take: int,
    event: e.Consulted,
    plan: Mapping[str, PlannedTask] | None = None,
    policy_asks: bool = False,
) -> None:
    """A late answer changes nothing: any other revision, and any ending, has fenced its attempt."""
    if not state.attempt(event.token).is_with(take):
        return
    if plan is not None:
        try:
            plan = operator_commands.adopted(state, plan, "model")
        except Invalid as invalid:
            plan, event = None, event.model_copy(update={"result": "refused", "problem": str(invalid)})
    ready = [task.id for task in state.tasks(event.order) if task.status == "ready"]
    record(state, event.model_copy(update={"order": ready}))
    # The call itself may have used up what was left of the budget.
    if plan is not None and not planning.exhausted(state.mission) and not state.overdue:
        operator_commands.propose(state, plan, state.mission.revision + 1, "model", event.verifier, policy_asks)
    settle(state)
