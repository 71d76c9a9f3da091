"""Advisory locks. Each ends with its transaction, so none can be left behind on a pooled connection."""

from typing import Literal

from mission.ledger.connection import LedgerSession, value

Lock = Literal["artifacts", "dispatch", "migration"]

# The first number of each key spells "MISN", to keep clear of other programs' locks in the same database.
SPACE = 0x4D49534E
NUMBERS: dict[Lock, int] = {"artifacts": 1, "dispatch": 2, "migration": 3}

HOLD = f"SELECT pg_advisory_xact_lock({SPACE}, %s)"
SHARE = f"SELECT pg_advisory_xact_lock_shared({SPACE}, %s)"


def acquire(connection: LedgerSession, lock: Lock) -> None:
    connection.execute(HOLD, [NUMBERS[lock]])


def try_acquire(connection: LedgerSession, lock: Lock) -> bool:
    return bool(value(connection, f"SELECT pg_try_advisory_xact_lock({SPACE}, %s)", [NUMBERS[lock]]))


def acquire_shared(connection: LedgerSession, lock: Lock) -> None:
    connection.execute(SHARE, [NUMBERS[lock]])
