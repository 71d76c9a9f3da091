"""Taking and renewing leases, which are not events.

A lease that a crash loses is the same as one that ran out, so taking one need not wait for the disk. Nor does it wait
for any lock: an attempt that another transaction holds is sent again if it is still due.
"""

from datetime import timedelta

from sqlmodel import func, update

from mission.domain.rows import AttemptRow
from mission.ledger import hot_path
from mission.ledger.sql_session import LedgerSession
from mission.ledger.tables import Attempts
from mission.ledger.unit_of_work import Tokens, UnitOfWork
from mission.rules.state import State


def take_batch(session: LedgerSession, tokens: Tokens, seconds: float) -> list[tuple[State, AttemptRow]]:
    """Lease a batch's attempts to a worker."""
    return _take(session, hot_path.LEASE_BATCH, tokens, seconds, seconds)


def take_reports(
    session: LedgerSession, tokens: Tokens | None, seconds: float, brief_seconds: float
) -> list[tuple[State, AttemptRow]]:
    """Lease the named reports, or else fresh ones, to a verifier. Several are leased for `brief_seconds`."""
    statement = hot_path.LEASE_FRESH_REPORTS if tokens is None else hot_path.LEASE_NAMED_REPORTS
    return _take(session, statement, tokens or {}, seconds, brief_seconds)


def _take(
    session: LedgerSession, statement: str, tokens: Tokens, seconds: float, brief_seconds: float
) -> list[tuple[State, AttemptRow]]:
    """Return the leased attempts in the order of `tokens`, or else of their claims."""
    order = {token: place for place, token in enumerate(token for own in tokens.values() for token in own)}
    found = session.exec_tuned(statement, {"tokens": list(order), "whole": seconds, "brief": brief_seconds}).fetchall()
    found.sort(key=lambda row: (order.get(row[0], 0), row[1]))
    unit = UnitOfWork(session)
    unit.read(row[2] for row in found)
    unit.load_rows(row[2:] for row in found)
    return [(unit.states[mission_id], unit.states[mission_id].attempt(token)) for token, _, mission_id, *_ in found]


def renew(session: LedgerSession, token: str, epoch: int, seconds: float) -> bool:
    """Extend a lease, and say whether its holder still has it. `epoch` is 0 for a worker, or else a verifier's."""
    status = "reported" if epoch else "running"
    held = update(Attempts).filter_by(token=token, verifier_epoch=epoch, status=status)
    return session.exec(held.values(lease_until=func.clock_timestamp() + timedelta(seconds=seconds))).rowcount == 1
