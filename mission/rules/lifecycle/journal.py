"""The one way in which a mission changes."""

from mission.domain import events as e
from mission.domain.values import digest
from mission.rules import resuming
from mission.rules.lifecycle import carry_over, expansion, planning
from mission.rules.lifecycle.effects import apply
from mission.rules.lifecycle.guards import guard
from mission.rules.state import State
from mission.rules.verification import evaluation


def record(state: State, event: e.Event) -> None:
    """Guard an event, apply its effect, and add it to the hash chain. Raises Refused."""
    mission = state.mission
    guard(state, event)
    entry = e.chained(mission.id, mission.seq + 1, mission.head, state.now, event)
    apply(state, event)
    mission.seq, mission.head = entry.seq, entry.hash
    state.entries.append(entry)


def settle(state: State) -> None:
    """Record what follows from the last events by itself: carry-over, groups, judging, and asking a model."""
    while state.is_open:
        if state.reusable:
            _carry_over(state)
        elif state.due_groups:
            _move_group(state, state.due_groups.pop(0))
        elif group := expansion.running_short(state):
            record(state, e.GroupExtended(task=group))
        else:
            break
    mission = state.mission
    if mission.outcome:
        return
    if ending := evaluation.early_ending(state):
        record(state, e.Evaluated(evaluation=ending))
    elif evaluation.is_due(state):
        record(state, e.EvaluationRequested(token=new_token(state)))
    if adviser := planning.adviser_due(state):
        record(state, e.ConsultationRequested(token=new_token(state), adviser=adviser))


def _carry_over(state: State) -> None:
    names, state.reusable = state.reusable, []
    state.steps(names)
    for task in state.tasks(names):
        # Another member of its group may have been kept in its place.
        if task.status != "ready":
            continue
        if task.passed_token and carry_over.keeps_pass(state, task):
            record(state, e.TaskKept(task=task.id, token=task.passed_token))
        elif source := carry_over.to_recheck(state, task):
            record(state, e.TaskRechecked(task=task.id, token=new_token(state), source=source.token))
        elif resuming.to_take(state, task):
            record(state, e.TaskTakenOver(task=task.id, token=new_token(state)))


def _move_group(state: State, name: str) -> None:
    if expansion.is_due(state, name):
        record(state, expansion.event_for(state, name))
    elif state.task(name).status == "ready":
        record(state, e.GroupJoined(task=name, token=new_token(state)))


def new_token(state: State) -> str:
    """Derive an attempt's token from the chain's head and the time, so that it is unique even after a restore."""
    return digest([state.mission.head, state.now])[:32]
