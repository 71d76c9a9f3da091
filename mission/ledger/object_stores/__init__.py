"""The places for large artifacts: a folder or an S3 bucket that `MISSION_ARTIFACTS` names, or a local stack's home."""

from pathlib import Path

from mission.ledger.object_stores.folder import FolderStore
from mission.ledger.object_stores.interface import ObjectStore
from mission.ledger.object_stores.s3 import S3Store

# What the ledger calls the local stack's own folder. It is no path, as a home may be moved or copied.
IN_HOME = "MISSION_HOME/artifacts"
HOME_FOLDER = "artifacts"


def at(address: str) -> ObjectStore:
    """Return the store at an address that the settings have checked. Nothing is contacted until it is used."""
    scheme, _, place = address.partition("://")
    return S3Store(address) if scheme == "s3" else FolderStore(address, Path(place))


class Stores(dict[str, ObjectStore]):
    """The stores that one process can use, by their addresses."""

    def __init__(self, named: str | None = None, home: Path | None = None) -> None:
        self.named = named
        if home:
            self[IN_HOME] = FolderStore(IN_HOME, home / HOME_FOLDER)
        if named:
            self[named] = at(named)
        # With None, new artifacts go to Postgres.
        self.for_new = self.get(named or IN_HOME)

    def lack(self, address: str) -> str:
        """Say how the settings differ from a store that isn't among these, and what to do."""
        if address == IN_HOME:
            return "in a local stack's home; set MISSION_HOME to that folder, and unset MISSION_DATABASE_URL"
        here = f"is {self.named}" if self.named else "is not set"
        return f"in {address}, but MISSION_ARTIFACTS {here} here; give every role and command the same one"
