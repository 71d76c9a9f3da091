"""The artifacts whose bytes are an object in a store outside Postgres.

An object's name is its hash and a random suffix, and is listed in `objects` before its upload begins. So pruning finds
what a failed upload has left, and however late a deletion arrives, it can't hit a new copy of the same bytes.
"""

import re
import secrets
import time
from collections import deque
from collections.abc import Iterable, Iterator

from sqlmodel import and_, col, func, select

from mission.artifacts import CorruptArtifact, checked
from mission.domain.outages import StoreFault
from mission.ledger.object_stores import IN_HOME, Stores
from mission.ledger.sql_session import LedgerSession
from mission.ledger.tables import Artifacts, Objects

# Anything up to this size stays in Postgres. Readers look for no smaller object, so it can never be raised.
LARGEST_SMALL_BYTES = 2**20
LARGEST_COMPARED_BYTES = 256 * 2**20
KEEP_ALIVE_SECONDS = 1
# A worker writes these rows, so a name is checked before it becomes a path.
NAME = re.compile("[0-9a-f]{64}-[0-9a-f]{16}")
HAS_OBJECT = and_(col(Artifacts.sha256) == func.left(Objects.name, 64), col(Artifacts.object) == Objects.name)


def new_name(sha256: str) -> str:
    return f"{sha256}-{secrets.token_hex(8)}"


def find(session: LedgerSession, sha256: str, size: int) -> Objects | None:
    """Return the object that has an artifact's bytes, or None if they are in Postgres."""
    if size <= LARGEST_SMALL_BYTES:
        return None
    own = select(Objects.name, Objects.store).join(Artifacts, col(Artifacts.object) == Objects.name)
    found = session.exec(own.where(Artifacts.sha256 == sha256)).first()
    return Objects(name=found[0], store=found[1]) if found and NAME.fullmatch(found[0]) else None


def one_in_named_store(session: LedgerSession) -> Objects | None:
    """Return any object that an artifact uses in a store which `MISSION_ARTIFACTS` named. A ledger has one such store.

    The row of a failed upload doesn't count, as its store may be a mistyped one.
    """
    used = select(Objects.name, Objects.store).join(Artifacts, HAS_OBJECT).where(Objects.store != IN_HOME)
    found = session.exec(used.limit(1)).first()
    return Objects(name=found[0], store=found[1]) if found else None


def require_same_store(session: LedgerSession) -> None:
    """Raise if the ledger keeps its large artifacts in a store that this process was not given."""
    if (found := one_in_named_store(session)) and found.store not in session.stores:
        raise StoreFault(f"this ledger keeps its large artifacts {session.stores.lack(found.store)}")


def read(stores: Stores, found: Objects, sha256: str, size: int) -> Iterator[bytes]:
    """Stream an object, and raise `CorruptArtifact` if it doesn't match the hash and size."""
    if not (store := stores.get(found.store)):
        raise StoreFault(f"artifact {sha256[:12]} is {stores.lack(found.store)}")
    try:
        yield from checked(sha256, size, store.read(found.name))
    except CorruptArtifact as error:
        remedy = f"restore {found.store}/{found.name} from a backup, or name the task that made it in `retry --redo`"
        raise CorruptArtifact(f"{error}; {remedy}") from None


def is_sound(session: LedgerSession, found: Objects, sha256: str, size: int) -> bool:
    """Whether an object has these bytes. As in Postgres, a very large one is judged by its length."""
    if size > LARGEST_COMPARED_BYTES:
        return session.stores[found.store].size(found.name) == size
    try:
        deque(keeping_alive(session, read(session.stores, found, sha256, size)), maxlen=0)
    except CorruptArtifact:
        return False
    return True


def keeping_alive(session: LedgerSession, pieces: Iterable[bytes]) -> Iterator[bytes]:
    """Pass the pieces on, and for as long as they flow keep Postgres from ending the transaction as stalled."""
    heard = 0.0
    for piece in pieces:
        if time.monotonic() - heard > KEEP_ALIVE_SECONDS:
            session.driver.execute("SELECT 1")
            heard = time.monotonic()
        yield piece
