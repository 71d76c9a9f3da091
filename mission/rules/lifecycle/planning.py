"""Where a mission stands between plans: when a model is asked, how long an ending is held back, and what is spent."""

from collections.abc import Iterable

from mission.domain import change, urls
from mission.domain.events import Consulted
from mission.domain.mission_file import SYMPTOM, Budget
from mission.domain.records import Blocker, Evaluation, PlannedTask, Request, Usage
from mission.domain.rows import Adviser, MissionRow
from mission.domain.values import canonical, digest
from mission.rules.state import State

MOST_DRAFTS = 3
NO_MODEL = Blocker(missing="adapter", name="model", detail="the mission has no `tasks`, and no model is set", plan=True)


def note(state: State, **changes: object) -> None:
    state.mission.planning = state.mission.planning.model_copy(update=changes)


def current_plan(state: State) -> dict[str, PlannedTask]:
    steps = state.steps([task.id for task in state.all_tasks()])
    return {s.id: PlannedTask(task=s.task, files=s.files, blind=s.blind) for s in steps if not s.inserted}


def first_hosts(request: Request) -> list[str]:
    """Those that a person named. A draft's objective is the person's own words, and the rest of it is not."""
    specification = request.specification
    named = {"person": specification.urls, "model": urls.mentioned(specification.objective)}
    return sorted(urls.endpoints(named.get(request.author, [])))


def overspent(budget: Budget, tokens: int, usd: float) -> str | None:
    """The key of the budget that the calls to models have used up."""
    if budget.tokens is not None and tokens >= budget.tokens:
        return "tokens"
    return "usd" if budget.usd is not None and usd >= budget.usd else None


def spent(mission: MissionRow) -> str | None:
    """The key of the budget that lets nothing more start."""
    budget = mission.budget
    tried_out = budget.attempts is not None and mission.attempts >= budget.attempts
    return overspent(budget, mission.tokens, mission.usd) or ("attempts" if tried_out else None)


def exhausted(mission: MissionRow) -> str | None:
    """The same in words."""
    if (key := spent(mission)) is None:
        return None
    amount = getattr(mission.budget, key)
    return f"its budget of {f'${amount:g}' if key == 'usd' else f'{amount} {key}'} is spent"


def limit_attempts(mission: MissionRow) -> None:
    mission.max_attempts = 0 if overspent(mission.budget, mission.tokens, mission.usd) else mission.budget.attempts


def spend(state: State, usages: Iterable[Usage | None]) -> None:
    mission = state.mission
    for usage in filter(None, usages):
        mission.tokens += usage.tokens or 0
        mission.usd += usage.usd or 0
        if usage.provider:
            mission.outage = mission.outage_since = None
        # Once the plan's own work is done, its budget doesn't stand in the way of judging and applying a change.
        closing = mission.revision and state.request.specification.changes and not state.task(change.REVIEW).unmet
        if not closing:
            limit_attempts(mission)


def due(state: State) -> Adviser | None:
    """Whom the mission has to ask before it can go on."""
    mission, planning = state.mission, state.mission.planning
    if mission.consulting or mission.outcome:
        return None
    if mission.status == "created" or planning.setback:
        return None if planning.proposal or mission.blocker else "planner"
    return "decider" if planning.unranked > 1 and mission.ready > 1 and not exhausted(mission) else None


def end_revision(state: State, evaluation: Evaluation) -> None:
    """A failure is held back while another plan may follow, so that no one sees the mission end and then go on."""
    mission = state.mission
    mendable = evaluation.outcome in ("objective_failed", "task_failed")
    if mendable and mission.planning.proposal:
        note(state, setback=evaluation)
    elif not (mendable and state.request.specification.replan):
        close(state, evaluation)
    elif obstacle := _against_replanning(state):
        close(state, evaluation, f"not replanned, as {obstacle}")
    else:
        note(state, setback=evaluation, drafts=0, faults="")


def _against_replanning(state: State) -> str | None:
    mission = state.mission
    failed = [task for task in state.all_tasks() if task.status == "failed"]
    if any(task.stopped_by == "rejected" for task in failed):
        return "the operator said no"
    if any(task.id == SYMPTOM and state.step(task.id).inserted for task in failed):
        return "no plan can change that"
    if max(mission.hidden_failures.values(), default=0) >= mission.budget.hidden:
        return "its tries at a hidden check are spent"
    if mission.planning.replans >= mission.budget.replans:
        return f"its budget of {mission.budget.replans} replans is spent"
    return exhausted(mission)


def hear(state: State, event: Consulted) -> None:
    """Take in a planner's answer. Where it holds a plan, the event that commits or proposes that comes next."""
    mission, planning = state.mission, state.mission.planning
    if event.result == "no_model" and mission.status == "created":
        mission.blocker = NO_MODEL
    elif event.result in ("no_model", "failed"):
        give_up(state, f"the model gave no plan: {event.problem}")
    elif obstacle := exhausted(mission):
        give_up(state, f"not replanned, as {obstacle}")
    elif event.result == "answered":
        note(state, replans=planning.replans + bool(planning.setback))
    elif planning.drafts + 1 >= MOST_DRAFTS:
        give_up(state, f"the model's {MOST_DRAFTS} drafts of a plan were refused, the last for this: {event.problem}")
    else:
        note(state, drafts=planning.drafts + 1, faults=f"{event.reply}\n\nIts faults:\n{event.problem}")


def give_up(state: State, why: str) -> None:
    """No plan is coming from whoever was drawing one up."""
    mission = state.mission
    if setback := mission.planning.setback:
        close(state, setback, why)
    elif mission.status == "created":
        mission.blocker = Blocker(missing="information", name="plan", detail=why, plan=True)


def close(state: State, evaluation: Evaluation, remark: str = "") -> None:
    mission = state.mission
    if remark:
        evaluation = evaluation.model_copy(update={"reason": f"{evaluation.reason}; {remark}"})
    mission.evaluation, mission.outcome, mission.ended_at = evaluation, evaluation.outcome, state.now
    mission.status = (
        "completed" if mission.outcome == "verified" else "cancelled" if mission.outcome == "cancelled" else "failed"
    )
    mission.blocker = mission.outage = mission.outage_since = None
    note(state, setback=None, proposal=None, approved=False)


def proposed(mission: MissionRow) -> Blocker | None:
    """The plan that waits, as the operator is shown it."""
    if (proposal := mission.planning.proposal) is None:
        return None
    lines = [*proposal.reasons, f"revision {mission.revision + 1}, as proposed:"]
    for name, planned in proposal.tasks:
        lines.append(f"  {name}: {canonical(planned.task.visible)}")
        lines += [f"    {path}  sha256:{blob.sha256}" for path, blob in sorted(planned.files.items())[:20]]
    shown = digest([mission.id, mission.revision, proposal])
    return Blocker(missing="approval", name="plan", detail="\n".join(lines), digest=shown, plan=True)
