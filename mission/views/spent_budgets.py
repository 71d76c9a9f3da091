"""The budgets that a mission's next revision has to raise, as the rules would refuse it otherwise."""

from math import ceil

from mission.domain.values import Frozen, format_duration
from mission.rules import budget
from mission.rules.state import State

HOUR = 3600


class SpentBudget(Frozen):
    key: str
    # Both as `--budget` takes them. The suggestion leaves at least as much again as the limit first gave.
    limit: str
    suggested: str


def spent_budgets(state: State) -> list[SpentBudget]:
    """List them for a mission that has failed, or whose next plan waits for approval."""
    mission, limits = state.mission, state.mission.budget
    if mission.status != "failed" and not mission.planning.proposal:
        return []
    short_of = mission.evaluation and mission.evaluation.short_of
    found: dict[str, tuple[object, object]] = {}
    if limits.time and mission.created_at and state.overdue:
        # The time counts from submission, and goes on while the operator thinks.
        hours = ceil(((state.now - mission.created_at).total_seconds() + limits.time) / HOUR) + 1
        found["time"] = format_duration(limits.time), f"{hours}h"
    if (guesses := max(mission.hidden_failures.values(), default=0)) >= limits.hidden:
        found["hidden"] = limits.hidden, guesses + limits.hidden
    if limits.attempts and mission.attempts >= limits.attempts:
        found["attempts"] = limits.attempts, mission.attempts + max(limits.attempts, mission.unfinished)
    if limits.tokens and (short_of == "tokens" or budget.overspent(limits, mission.tokens, 0)):
        found["tokens"] = limits.tokens, 2 * max(limits.tokens, mission.tokens)
    if limits.usd and (short_of == "usd" or budget.overspent(limits, 0, mission.usd)):
        found["usd"] = f"{limits.usd:g}", f"{ceil(200 * max(limits.usd, mission.usd)) / 100:.2f}"
    return [SpentBudget(key=key, limit=str(limit), suggested=str(more)) for key, (limit, more) in found.items()]
