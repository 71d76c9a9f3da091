"""Refuses a budget in dollars that the fleet's model can't be held to."""

from mission.domain.mission_file import Budget, Specification, Task
from mission.ledger import membership
from mission.ledger.connection import LedgerSession
from mission.llm import prices


def require_prices(
    session: LedgerSession, specification: Specification, tasks: list[Task] | None, budget: Budget
) -> None:
    if budget.usd is not None:
        present = (member for member in membership.members(session) if member.present)
        prices.require_prices(specification, tasks, (member.model for member in present))
