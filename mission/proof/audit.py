"""Audits a mission's history, and the bundle: one file that proves a mission with no server.

It is an uncompressed zip of `manifest.json`, `events.jsonl` and `artifacts/SHA256`. The zip's comment, which is
its last 64 bytes, is the SHA-256 of all before it, so that not even a byte of a zip header can change unnoticed.
"""

import hashlib
import json
import secrets
import zipfile
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from pydantic import TypeAdapter

from mission.artifacts import CorruptArtifact, Store, checked
from mission.domain.events import StoredEvent
from mission.domain.records import Blob
from mission.domain.values import jsonable
from mission.errors import Refused
from mission.rules.replay import AuditFailure, replay
from mission.rules.state import State

FORMAT = 1
CHECKSUM_BYTES = 64
CHUNK_BYTES = 2**20


@dataclass(frozen=True)
class AuditResult:
    state: State
    artifacts: list[Blob]


def audit(mission_id: str, entries: Iterable[StoredEvent], store: Store, head: str | None) -> AuditResult:
    """Replay the events, and check every artifact against its hash."""
    state, sizes = replay(mission_id, entries)
    if head is not None and head.strip().lower() != state.mission.head:
        raise AuditFailure(f"the chain's head is {state.mission.head}, not {head}")
    blobs = [Blob(sha256=sha256, size=size) for sha256, size in sorted(sizes.items())]
    for blob in blobs:
        try:
            deque(store.read(blob), maxlen=0)
        except CorruptArtifact as error:
            raise AuditFailure(str(error)) from None
    return AuditResult(state, blobs)


def write_bundle(
    target: Path, mission_id: str, entries: list[StoredEvent], blobs: Iterable[Blob], store: Store
) -> None:
    draft = target.parent / f".{secrets.token_hex(8)}.partial"
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with zipfile.ZipFile(draft, "w") as archive:
            manifest = {"format": FORMAT, "id": mission_id, "head": entries[-1].hash}
            archive.writestr("manifest.json", json.dumps(manifest))
            with archive.open("events.jsonl", "w", force_zip64=True) as member:
                member.writelines(json.dumps(jsonable(entry._asdict())).encode() + b"\n" for entry in entries)
            for blob in blobs:
                with archive.open(f"artifacts/{blob.sha256}", "w", force_zip64=True) as member:
                    member.writelines(store.read(blob))
            archive.comment = b"0" * CHECKSUM_BYTES
        checksum = _checksums(draft)[0]
        with draft.open("r+b") as file:
            file.seek(-CHECKSUM_BYTES, 2)
            file.write(checksum)
        draft.replace(target)
    except OSError as error:
        raise Refused(f"can't write {target}: {error.strerror}; give --out the path of a new file") from None
    finally:
        with suppress(OSError):
            draft.unlink()


def _checksums(path: Path) -> tuple[bytes, bytes]:
    """Return the checksum that the file should end with, and the one that it does."""
    running, left = hashlib.sha256(), path.stat().st_size - CHECKSUM_BYTES
    with path.open("rb") as file:
        while left > 0 and (chunk := file.read(min(left, CHUNK_BYTES))):
            running.update(chunk)
            left -= len(chunk)
        return running.hexdigest().encode(), file.read(CHECKSUM_BYTES)


class _ZipStore:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive

    def read(self, blob: Blob) -> Iterator[bytes]:
        with self._archive.open(f"artifacts/{blob.sha256}") as member:
            yield from checked(blob.sha256, blob.size, iter(partial(member.read, CHUNK_BYTES), b""))


def audit_bundle(path: Path, head: str | None) -> AuditResult:
    try:
        expected, found = _checksums(path)
    except OSError as error:
        raise Refused(f"can't read {path}: {error.strerror}; give a file that `mission export` wrote") from None
    if expected != found:
        raise AuditFailure(f"{path} has changed since it was exported, or is not a bundle")
    try:
        with zipfile.ZipFile(path) as archive:
            if any(member.compress_type != zipfile.ZIP_STORED for member in archive.infolist()):
                raise ValueError("it is compressed")
            manifest = json.loads(archive.read("manifest.json"))
            if manifest["format"] != FORMAT:
                raise Refused(f"{path} is in format {manifest['format']}; upgrade Mission to audit it")
            with archive.open("events.jsonl") as lines:
                entries = map(TypeAdapter(StoredEvent).validate_json, lines)
                audited = audit(manifest["id"], entries, _ZipStore(archive), head)
            if audited.state.mission.head != manifest["head"]:
                raise AuditFailure("the events end before the head that the manifest names")
    except (zipfile.BadZipFile, KeyError, TypeError, ValueError, RuntimeError) as error:
        raise AuditFailure(f"{path} is not a whole bundle: {error}") from None
    return audited
