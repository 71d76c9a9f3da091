"""One page of a mission's attempts, which may be millions."""

from collections.abc import Sequence

from mission.domain.rows import AttemptRow
from mission.ledger import queries
from mission.ledger.connection import LedgerSession
from mission.service.dashboard.paging import Cut, Paging

MOST_ATTEMPTS = 20


def page(
    session: LedgerSession, paging: Paging, name: str, matching: queries.Condition
) -> tuple[Cut, Sequence[AttemptRow]]:
    cut = paging.cut(name, queries.count_attempts(session, matching), MOST_ATTEMPTS)
    return cut, queries.attempt_page(session, matching, cut.size, cut.start) if cut.total else []
