"""The webhook's outbox. A notice commits with the change that it tells of, and stays until it has been received."""

from datetime import timedelta

from sqlmodel import and_, col, delete, func, select, tuple_, update

from mission.ledger.sql_session import LedgerSession
from mission.ledger.tables import Notices

FIRST_WAIT_SECONDS = 2
LONGEST_WAIT_SECONDS = 600
# A notice that no scheduler has tried in this time shows that none has a webhook.
UNTRIED_LIFETIME = timedelta(minutes=1)

Notice = Notices


def lease_next(session: LedgerSession, lease_seconds: float) -> Notice | None:
    """Take the notice that is due first. It comes due again after `lease_seconds`, in case its sender dies."""
    due = select(Notices.mission_id, Notices.seq).where(Notices.due <= func.now()).order_by(col(Notices.due))
    first = due.limit(1).with_for_update(skip_locked=True).correlate(None).scalar_subquery()
    leased = update(Notices).where(tuple_(Notices.mission_id, Notices.seq) == first).returning(Notices)
    return session.scalar(leased.values(tries=Notices.tries + 1, due=func.now() + timedelta(seconds=lease_seconds)))


def finish_try(session: LedgerSession, notice: Notice, received: bool, least_wait_seconds: float = 0) -> None:
    """Delete a notice that was received. Any other waits twice as long as it did the last time, or longer."""
    same = and_(Notices.mission_id == notice.mission_id, Notices.seq == notice.seq)
    usual_seconds = min(FIRST_WAIT_SECONDS * 2 ** min(notice.tries - 1, 20), LONGEST_WAIT_SECONDS)
    wait = timedelta(seconds=max(usual_seconds, least_wait_seconds))
    session.exec((delete(Notices) if received else update(Notices).values(due=func.now() + wait)).where(same))


def delete_untried(session: LedgerSession) -> None:
    session.exec(delete(Notices).where(and_(Notices.tries == 0, Notices.due < func.now() - UNTRIED_LIFETIME)))
