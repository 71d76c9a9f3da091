"""Advisory locks. Each ends with its transaction, so none can be left behind on a pooled connection."""

from typing import Literal

from sqlmodel import func, select

from mission.ledger import hot_path
from mission.ledger.sql_session import LedgerSession

Lock = Literal["artifacts", "dispatch", "migration"]

# The first number of each key spells "MISN", to keep clear of other programs' locks in the same database.
SPACE = 0x4D49534E
NUMBERS: dict[Lock, int] = {"artifacts": 1, "dispatch": 2, "migration": 3}


def acquire(session: LedgerSession, lock: Lock) -> None:
    session.exec(select(func.pg_advisory_xact_lock(SPACE, NUMBERS[lock])))


def acquire_shared(session: LedgerSession, lock: Lock) -> None:
    session.exec(select(func.pg_advisory_xact_lock_shared(SPACE, NUMBERS[lock])))


def try_acquire(session: LedgerSession, lock: Lock) -> bool:
    return session.exec_tuned(hot_path.TRY_LOCK, [SPACE, NUMBERS[lock]]).fetchone() == (True,)
