"""The errors that users meet. Each message says what was wrong and what to do about it."""

from collections.abc import Sequence
from dataclasses import dataclass

Place = tuple[str | int, ...]


class MissionError(Exception):
    """The base of every error that Mission raises on purpose."""


class Refused(MissionError):
    """The request was understood and turned down. Nothing was changed."""


class Unknown(Refused):
    """There is no such mission, task or attempt."""


class Forbidden(Refused):
    """Whoever asked may not do this."""


class Unavailable(MissionError):
    """A server can't be reached or started."""


class Locked(Unavailable):
    """Another process has kept a lock in the ledger for too long."""


class NoRoom(Unavailable):
    """The ledger's disk is full, or would be."""


class Unreadable(MissionError):
    """A row of the ledger holds what no release wrote."""

    def __init__(self, what: str, cause: Exception) -> None:
        problem = " ".join(str(cause).split())[:200]
        remedy = "restore it from a backup, or have the database's owner delete its mission"
        super().__init__(f"the ledger has {what} that can't be read ({problem}); {remedy}")


class WaitTimeout(MissionError, TimeoutError):
    """The mission was still running when the wait ended. It goes on."""


@dataclass(frozen=True)
class Fault:
    """One thing wrong with a mission file."""

    place: Place
    problem: str
    remedy: str
    file: str | None = None
    line: int | None = None

    def __str__(self) -> str:
        position = ":".join(str(part) for part in (self.file, self.line) if part is not None)
        path = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in self.place).removeprefix(".")
        return ": ".join(part for part in (position, path, f"{self.problem}; {self.remedy}") if part)


class UnplacedFault(Exception):
    """Its arguments are a problem and its remedy. The caller knows the place in the file, and makes a `Fault`."""


class Invalid(Refused):
    """A mission file with faults, all of which are in `faults`."""

    def __init__(self, faults: Sequence[Fault]) -> None:
        super().__init__("\n".join(str(fault) for fault in faults))
        self.faults = list(faults)


def exit_code(error: MissionError) -> int:
    return 2 if isinstance(error, Refused) else 4 if isinstance(error, Unavailable | WaitTimeout) else 1
