"""The one way in which a mission changes."""

from mission.domain import events as e
from mission.domain.values import digest
from mission.rules.lifecycle import planning
from mission.rules.lifecycle.effects import apply
from mission.rules.lifecycle.guards import guard
from mission.rules.state import State
from mission.rules.verification import required_checks, verdict


def record(state: State, event: e.Event) -> None:
    mission = state.mission
    guard(state, event)
    entry = e.chained(mission.id, mission.seq + 1, mission.head, state.now, event)
    apply(state, event)
    mission.seq, mission.head = entry.seq, entry.hash
    state.entries.append(entry)


def settle(state: State) -> None:
    """Record what follows from the last events with no one's say: carry-over, judging, and asking a model."""
    while state.open and state.woken:
        woken, state.woken = state.woken, []
        for task, step in zip(state.tasks(woken), state.steps(woken), strict=True):
            if task.passed_token and task.fingerprint == required_checks.fingerprint(state, step):
                record(state, e.TaskKept(task=task.id, token=task.passed_token))
    mission = state.mission
    if mission.outcome:
        return
    if ending := verdict.dead_end(state):
        record(state, e.Evaluated(evaluation=ending))
    elif verdict.is_due(state):
        record(state, e.EvaluationRequested(token=new_token(state)))
    if adviser := planning.due(state):
        record(state, e.ConsultationRequested(token=new_token(state), adviser=adviser))


def new_token(state: State) -> str:
    """The chain's head covers the mission's id and the time, so no two attempts share a token, even after a restore."""
    return digest([state.mission.head, state.now])[:32]
