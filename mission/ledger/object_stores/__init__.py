"""The places that `MISSION_ARTIFACTS` can name for large artifacts: a folder, or an S3 bucket."""

from pathlib import Path

from mission.ledger.object_stores.folder import FolderStore
from mission.ledger.object_stores.interface import ObjectStore
from mission.ledger.object_stores.s3 import S3Store


def at(address: str) -> ObjectStore:
    """Return the store at an address that the settings have checked. Nothing is contacted until it is used."""
    scheme, _, place = address.partition("://")
    return S3Store(address) if scheme == "s3" else FolderStore(address, Path(place))
