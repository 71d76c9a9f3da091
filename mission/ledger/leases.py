"""Attempts' leases, and the live logs that are stored with each renewal. Neither is an event.

A lease that a crash loses is the same as one that ran out, so taking one need not wait for the disk. Nor does it wait
for any lock: an attempt that another transaction holds is sent again if it is still due.
"""

from collections.abc import Collection
from datetime import timedelta
from typing import NamedTuple

from sqlalchemy.dialects.postgresql import insert
from sqlmodel import col, delete, func, select, update

from mission.domain.kept_log import KEPT_BYTES, Piece
from mission.domain.rows import AttemptRow
from mission.ledger import hot_path
from mission.ledger.sql_session import LedgerSession
from mission.ledger.tables import Attempts, Logs
from mission.ledger.unit_of_work import Tokens, UnitOfWork
from mission.rules import batching
from mission.rules.state import State


class Taken(NamedTuple):
    attempts: list[tuple[State, AttemptRow]]
    # Whether more reports wait that the same verifier could have taken.
    more: bool


def take_batch(session: LedgerSession, tokens: Tokens, seconds: float) -> list[tuple[State, AttemptRow]]:
    """Lease a batch's attempts to a worker. It gets a batch's brief lease, even if only one attempt is left."""
    named = [token for own in tokens.values() for token in own]
    return _take(session, hot_path.LEASE_BATCH, {"tokens": named}, batching.lease_seconds(seconds)).attempts


def take_reports(
    session: LedgerSession, seconds: float, capabilities: Collection[str] = (), left: Collection[str] = ()
) -> Taken:
    """Lease the reports that are next in line to a verifier, but none of the missions in `left`.

    Several get a batch's brief lease.
    """
    return _take(session, hot_path.LEASE_REPORTS, {"capabilities": list(capabilities), "left": list(left)}, seconds)


def _take(session: LedgerSession, statement: str, given: dict[str, list[str]], seconds: float) -> Taken:
    """Return the leased attempts in the order of the given tokens, or else of their priorities and claims."""
    order = {token: place for place, token in enumerate(given.get("tokens", ()))}
    lengths = {"whole": seconds, "brief": batching.lease_seconds(seconds)}
    found = sorted(session.exec_tuned(statement, given | lengths).fetchall(), key=lambda row: row[1])
    unit = UnitOfWork(session).open(row[3] for row in found)
    unit.load_rows(row[3:] for row in found)
    taken = [(unit.states[owner], unit.states[owner].attempt(token)) for token, _, _, owner, *_ in found]
    taken.sort(key=lambda each: order.get(each[1].token, -each[1].priority))
    return Taken(taken, bool(found) and found[0][2] > len(found))


def renew(session: LedgerSession, token: str, epoch: int, seconds: float) -> bool:
    """Extend a lease, and say whether its holder still has it. `epoch` is 0 for a worker, or else a verifier's."""
    status = "reported" if epoch else "running"
    held = update(Attempts).filter_by(token=token, verifier_epoch=epoch, status=status)
    return session.exec(held.values(lease_until=func.clock_timestamp() + timedelta(seconds=seconds))).rowcount == 1


def append_log(session: LedgerSession, token: str, piece: Piece, skips: bool) -> None:
    """Store more of a live log, and keep only its start and its unbroken end. `skips` says that a gap comes first."""
    row = insert(Logs).values(token=token, position=piece.position, data=piece.data)
    # A commit whose answer was lost is sent again, perhaps with more in it.
    session.exec(row.on_conflict_do_update(Logs.__table__.primary_key, set_={"data": row.excluded.data}))
    if (first_kept := piece.position if skips else piece.end - KEPT_BYTES) > KEPT_BYTES:
        session.exec(
            delete(Logs).where(col(Logs.token) == token, col(Logs.position).between(KEPT_BYTES, first_kept - 1))
        )


def read_log(session: LedgerSession, token: str, start: int) -> list[Piece]:
    """Return a live log from `start` on, in as few pieces as its gaps allow."""
    rows = select(Logs.position, Logs.data).where(Logs.token == token).order_by(col(Logs.position))
    runs: list[list[Piece]] = []
    for position, data in session.exec(rows.where(Logs.position + func.length(Logs.data) > start)):
        if not runs or position > runs[-1][-1].end:
            runs.append([])
        runs[-1].append(piece := Piece(position, data).since(start))
        start = piece.end
    return [Piece(run[0].position, b"".join(piece.data for piece in run)) for run in runs]


def delete_log(session: LedgerSession, token: str) -> None:
    session.exec(delete(Logs).where(col(Logs.token) == token))
