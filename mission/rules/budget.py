"""What a mission has spent of its budget of attempts, tokens and dollars."""

from collections.abc import Iterable

from mission.domain.mission_file import Budget
from mission.domain.records import Usage
from mission.domain.rows import MissionRow
from mission.rules.state import State


def overspent(budget: Budget, tokens: int, usd: float) -> str | None:
    """Name the key of the budget that calls to models have used up, if any."""
    if budget.tokens is not None and tokens >= budget.tokens:
        return "tokens"
    return "usd" if budget.usd is not None and usd >= budget.usd else None


def spent(mission: MissionRow) -> str | None:
    """Name the key of the budget that lets nothing more start, if any."""
    budget = mission.budget
    no_attempts = budget.attempts is not None and mission.attempts >= budget.attempts
    return overspent(budget, mission.tokens, mission.usd) or ("attempts" if no_attempts else None)


def describe_spent(mission: MissionRow) -> str | None:
    if (key := spent(mission)) is None:
        return None
    amount = getattr(mission.budget, key)
    return f"its budget of {f'${amount:g}' if key == 'usd' else f'{amount} {key}'} is spent"


def limit_attempts(mission: MissionRow) -> None:
    mission.max_attempts = 0 if overspent(mission.budget, mission.tokens, mission.usd) else mission.budget.attempts


def charge(state: State, usages: Iterable[Usage | None]) -> None:
    """Add calls to models, and what agents report, to the mission's totals."""
    mission = state.mission
    for usage in filter(None, usages):
        mission.tokens += usage.tokens or 0
        mission.usd += usage.usd or 0
        if usage.provider:
            mission.outage = mission.outage_since = None
        # Once the planned work is done, the budget doesn't stand in the way of the closing steps.
        if not mission.closing or state.task(mission.closing[0]).unmet:
            limit_attempts(mission)
