"""What a mission has spent of its budget of attempts, tokens and dollars."""

from collections.abc import Iterable

from mission.domain.mission_file import Budget
from mission.domain.records import Cost, CostKey, Estimate, Shortfall, Spending, Usage
from mission.domain.rows import AttemptRow, MissionRow
from mission.rules.state import State


def overspent(budget: Budget, tokens: int, usd: float) -> CostKey | None:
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
    return f"its budget of {_amount(key, getattr(mission.budget, key))} is spent"


def _amount(key: str, amount: float) -> str:
    return f"${amount:g}" if key == "usd" else f"{amount} {key}"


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


def shortfall(budget: Budget, used: Cost, needed: Cost) -> Shortfall | None:
    """Say which budget can't pay for a call that costs at least `needed`, if any."""
    if (key := overspent(budget, used.tokens + needed.tokens, used.usd + needed.usd)) is None:
        return None
    limit = getattr(budget, key)
    if getattr(used, key) >= limit:
        return Shortfall(key=key, reason=f"its budget of {_amount(key, limit)} is spent")
    left, least = (_amount(key, amount) for amount in (limit - getattr(used, key), getattr(needed, key)))
    reason = f"its budget of {_amount(key, limit)} has {left} left, and a call to the model needs over {least}"
    return Shortfall(key=key, reason=reason)


def _spending(attempt: AttemptRow) -> Spending:
    """Return the spending of whoever has the attempt now. An earlier one's is in a report or an event, or lost."""
    now = attempt.spending
    return now if now and _is_with(attempt, now.epoch) else Spending()


def _is_with(attempt: AttemptRow, epoch: int) -> bool:
    return attempt.verifier_epoch == epoch and attempt.status == ("reported" if epoch else "running")


def used(state: State) -> Cost:
    """Return all that the mission has used, with what its live attempts have and it is yet to be charged for."""
    parts: list[Cost | Usage | None] = [Cost(tokens=state.mission.tokens, usd=state.mission.usd)]
    for attempt in state.live_attempts():
        parts += [attempt.report.usage if attempt.report else None, *(item.usage for item in attempt.evidence)]
        parts.append(_spending(attempt).used)
    return Cost.total(parts)


def hold(state: State, token: str, epoch: int, own: Cost, call: Estimate | None) -> Shortfall | bool:
    """Note what an attempt's holder has used so far, and hold the likely cost of the `call` that it wants to make.

    Return whether that call may be made now, or else why it never can. A high estimate only makes a call wait until
    those under way have shown what they cost. It takes the low one to refuse it.
    """
    attempt, budget = state.attempt(token), state.mission.budget
    if not _is_with(attempt, epoch):
        return False
    attempt.spending = Spending(epoch=epoch, used=own)
    if call is None:
        return False
    if short := shortfall(budget, so_far := used(state), call.least):
        return short
    alive = (each for each in state.live_attempts() if each.lease_until and each.lease_until > state.now)
    under_way = Cost.total(_spending(each).held for each in alive)
    if under_way.tokens and shortfall(budget, Cost.total([so_far, under_way]), call.likely):
        return False
    attempt.spending = Spending(epoch=epoch, used=own, held=call.likely)
    return True
