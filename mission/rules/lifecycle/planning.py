"""What happens between revisions: when a model is asked for a plan, and how long a failure is held back for one."""

from mission.domain.events import Consulted
from mission.domain.records import Blocker, Evaluation, Outcome
from mission.domain.rows import Adviser, MissionRow, MissionStatus, TaskRow
from mission.domain.values import canonical, digest
from mission.rules import budget
from mission.rules.state import State
from mission.rules.verification import required_checks
from mission.rules.verification.approval import file_lines

NO_MODEL = Blocker(missing="adapter", name="model", detail="the mission has no `tasks`, and no model is set", plan=True)
FINAL_STATUSES: dict[Outcome, MissionStatus] = {"verified": "completed", "cancelled": "cancelled"}


def update(state: State, **changes: object) -> None:
    state.mission.planning = state.mission.planning.model_copy(update=changes)


def adviser_due(state: State) -> Adviser | None:
    """Say whether a model has to be asked for a plan or an order before the mission can go on."""
    mission, planning = state.mission, state.mission.planning
    if mission.consulting or mission.outcome:
        return None
    if mission.status == "created" or planning.pending_failure:
        return None if planning.proposal or mission.blocker else "planner"
    return "decider" if planning.unranked > 1 and mission.ready > 1 and not budget.spent(mission) else None


def end_revision(state: State, evaluation: Evaluation) -> None:
    """End the mission, or hold its failure back while another plan may follow, so that no one sees it end twice."""
    mission = state.mission
    mendable = evaluation.outcome in ("objective_failed", "task_failed")
    if mendable and mission.planning.proposal:
        update(state, pending_failure=evaluation)
    elif not (mendable and state.request.specification.replan):
        end_mission(state, evaluation)
    elif obstacle := _against_replanning(state, evaluation):
        end_mission(state, evaluation, f"not replanned, as {obstacle}")
    else:
        update(state, pending_failure=evaluation, drafts=0, faults="")


def _against_replanning(state: State, evaluation: Evaluation) -> str | None:
    mission = state.mission
    failed = [task for task in state.all_but_done_members() if task.status == "failed"]
    if any(task.stopped_by == "rejected" for task in failed):
        return "the operator said no"
    if any(state.step(task.id).precondition for task in failed):
        return "no plan can change that"
    if state.rules.stops_at_broken_check and _has_broken_specification(state, evaluation, failed):
        return "no plan can mend that check"
    if mission.hidden_spent:
        return "its tries at a hidden check are spent"
    if mission.planning.replans >= mission.budget.replans:
        return f"its budget of {mission.budget.replans} replans is spent"
    return budget.describe_spent(mission)


def _has_broken_specification(state: State, evaluation: Evaluation, failed: list[TaskRow]) -> bool:
    tokens = [task.failed_token or "" for task in failed if task.stopped_by in ("broken", "environment")]
    for attempt in state.attempts(tokens):
        broken = {item.key for item in attempt.evidence if item.broken}
        if any(each.key in broken and each.scope != "task" for each in required_checks.of_attempt(state, attempt)):
            return True
    return any(item.broken for item in evaluation.evidence)


def take_answer(state: State, event: Consulted) -> None:
    """Apply a planner's answer. Where it holds a plan, the event that commits or proposes that comes next."""
    mission, planning, most_drafts = state.mission, state.mission.planning, state.rules.most_drafts
    if event.result == "no_model" and mission.status == "created":
        mission.blocker = NO_MODEL
    elif event.shortfall and mission.status == "created":
        update(state, shortfall=event.shortfall)
    elif event.shortfall:
        give_up(state, f"not replanned, as {event.shortfall.reason}")
    elif event.result in ("no_model", "failed"):
        give_up(state, f"the model gave no plan: {event.problem}")
    elif obstacle := budget.describe_spent(mission):
        give_up(state, f"not replanned, as {obstacle}")
    elif event.result == "answered":
        update(state, replans=planning.replans + bool(planning.pending_failure))
    elif planning.drafts + 1 >= most_drafts:
        give_up(state, f"the model's {most_drafts} drafts of a plan were refused, the last for this: {event.problem}")
    else:
        update(state, drafts=planning.drafts + 1, faults=f"{event.reply}\n\nIts faults:\n{event.problem}")


def give_up(state: State, why: str) -> None:
    """Stop waiting for a plan: end with the pending failure, or ask the operator for a first plan."""
    mission = state.mission
    if pending_failure := mission.planning.pending_failure:
        end_mission(state, pending_failure, why)
    elif mission.status == "created":
        mission.blocker = Blocker(missing="information", name="plan", detail=why, plan=True)


def end_mission(state: State, evaluation: Evaluation, remark: str = "") -> None:
    mission = state.mission
    if remark:
        evaluation = evaluation.model_copy(update={"reason": f"{evaluation.reason}; {remark}"})
    mission.evaluation, mission.outcome, mission.ended_at = evaluation, evaluation.outcome, state.now
    mission.first_ended_at = mission.first_ended_at or state.now
    mission.status = FINAL_STATUSES.get(evaluation.outcome, "failed")
    mission.blocker = mission.outage = mission.outage_since = None
    update(state, pending_failure=None, proposal=None, approved=False, shortfall=None)


def proposal_blocker(mission: MissionRow) -> Blocker | None:
    """Describe the proposed plan for the operator to approve, if there is one."""
    if (proposal := mission.planning.proposal) is None:
        return None
    lines = [*proposal.reasons, f"revision {mission.revision + 1}, as proposed:"]
    for name, planned in proposal.tasks:
        lines.append(f"  {name}: {canonical(planned.task.visible)}")
        lines += [f"    {line}" for line in file_lines(planned.files)]
    shown = digest([mission.id, mission.revision, proposal])
    return Blocker(missing="approval", name="plan", detail="\n".join(lines), digest=shown, plan=True)
