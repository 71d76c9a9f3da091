"""The bundle: one file that proves a mission with no server.

It is an uncompressed zip of `manifest.json`, `events.jsonl` and `artifacts/SHA256`. The zip's comment, which ends the
file, ends with the SHA-256 of all before it, so that not even a byte of a zip header can change unnoticed.

A signed bundle also has `attestation.json`, whose statement names every other member. No member can vouch for the
headers around it, so the comment then starts with the same key's signature of all before the comment.
"""

import hashlib
import json
import os
import re
import secrets
import zipfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from pydantic import TypeAdapter

from mission.artifacts import Store, checked
from mission.domain.events import StoredEvent
from mission.domain.records import Blob
from mission.domain.text import one_line
from mission.domain.values import NAME, jsonable
from mission.errors import Refused
from mission.proof import attestation
from mission.proof.audit import AuditResult, audit
from mission.proof.keys import fingerprint
from mission.rules.replay import AuditFailure

FORMAT = 1
MANIFEST, EVENTS, ATTESTATION = "manifest.json", "events.jsonl", "attestation.json"
CHECKSUM_BYTES, SIGNATURE_BYTES = 64, 128
CHUNK_BYTES = 2**20
# What reading a zip, or replaying a history, raises on input that Mission did not write.
MALFORMED = (
    *(zipfile.BadZipFile, ArithmeticError, AssertionError, AttributeError, EOFError),
    *(LookupError, OSError, RuntimeError, TypeError, ValueError),
)


@dataclass(frozen=True)
class Bundle(AuditResult):
    """A bundle that has passed its audit."""

    # Its artifacts, for as long as it is open.
    store: Store
    has_signature: bool
    # The fingerprint of the trusted key that signed it, if any key was trusted.
    signer: str | None


def write_bundle(
    target: Path, audited: AuditResult, entries: list[StoredEvent], store: Store, key: Ed25519PrivateKey | None = None
) -> None:
    draft, mission = target.parent / f".{secrets.token_hex(8)}.partial", audited.state.mission
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with zipfile.ZipFile(draft, "w") as archive:
            archive.writestr(MANIFEST, json.dumps({"format": FORMAT, "id": mission.id, "head": mission.head}))
            with archive.open(EVENTS, "w", force_zip64=True) as member:
                member.writelines(json.dumps(jsonable(entry._asdict())).encode() + b"\n" for entry in entries)
            for blob in audited.artifacts:
                with archive.open(_member(blob), "w", force_zip64=True) as member:
                    member.writelines(store.read(blob))
            if key:
                archive.writestr(ATTESTATION, attestation.make_envelope(_statement(archive, audited), key))
            archive.comment = b"0" * (CHECKSUM_BYTES + (SIGNATURE_BYTES if key else 0))
        with draft.open("r+b") as file:
            if key:
                file.write(attestation.sign_file(_sha256(file, SIGNATURE_BYTES + CHECKSUM_BYTES), key))
            file.write(_sha256(file, CHECKSUM_BYTES))
        draft.replace(target)
    except OSError as error:
        raise Refused(f"can't write {target}: {error.strerror}; give --out the path of a new file") from None
    finally:
        with suppress(OSError):
            draft.unlink()


def _member(blob: Blob) -> str:
    return f"artifacts/{blob.sha256}"


def _statement(archive: zipfile.ZipFile, audited: AuditResult) -> dict[str, object]:
    members = {}
    for name in (MANIFEST, EVENTS):
        with archive.open(name) as member:
            members[name] = _sha256(member, 0).decode()
    return attestation.statement(audited.state, members | {_member(blob): blob.sha256 for blob in audited.artifacts})


def _sha256(file: IO[bytes], but_last: int) -> bytes:
    """Hash a file but for its last bytes, and leave its position at the first of those."""
    running, left = hashlib.sha256(), file.seek(0, os.SEEK_END) - but_last
    file.seek(0)
    while left > 0 and (chunk := file.read(min(left, CHUNK_BYTES))):
        running.update(chunk)
        left -= len(chunk)
    return running.hexdigest().encode()


class _ZipStore:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive

    def read(self, blob: Blob) -> Iterator[bytes]:
        with self._archive.open(_member(blob)) as member:
            yield from checked(blob.sha256, blob.size, iter(partial(member.read, CHUNK_BYTES), b""))


def audit_bundle(path: Path, head: str | None, trusted: Sequence[Ed25519PublicKey] | None = None) -> Bundle:
    with open_bundle(path, head, trusted) as bundle:
        return bundle


@contextmanager
def open_bundle(path: Path, head: str | None, trusted: Sequence[Ed25519PublicKey] | None = None) -> Iterator[Bundle]:
    """Audit a bundle, and keep it open. Unless `trusted` is None, one of those keys has to have signed it."""
    with ExitStack() as stack:
        try:
            file = stack.enter_context(path.open("rb"))
            intact = _sha256(file, CHECKSUM_BYTES) == file.read(CHECKSUM_BYTES)
        except OSError as error:
            why = error.strerror or "it is not a plain file"
            raise Refused(f"can't read {path}: {why}; give a file that `mission export` wrote") from None
        if not intact:
            raise AuditFailure(f"{path} has changed since it was exported, or is not a bundle")
        try:
            key = None if trusted is None else _find_signer(path, file, trusted)
            archive = stack.enter_context(zipfile.ZipFile(file))
            audited = _audit_members(path, archive, head)
            if key and attestation.open_envelope(archive.read(ATTESTATION), key) != _statement(archive, audited):
                raise AuditFailure(f"the statement in {path} is not about this bundle, or has another signer")
        except MALFORMED as error:
            raise AuditFailure(f"{path} is not a whole bundle: {one_line(str(error), 300)}") from None
        signer = fingerprint(key) if key else None
        yield Bundle(audited.state, audited.artifacts, _ZipStore(archive), ATTESTATION in archive.namelist(), signer)


def _find_signer(path: Path, file: IO[bytes], trusted: Sequence[Ed25519PublicKey]) -> Ed25519PublicKey:
    """Check the signature of the file's bytes, before any of them is parsed."""
    sha256, signature = _sha256(file, SIGNATURE_BYTES + CHECKSUM_BYTES), file.read(SIGNATURE_BYTES)
    if not re.fullmatch(rb"[0-9a-f]{%d}" % SIGNATURE_BYTES, signature):
        raise AuditFailure(f"{path} is not signed; ask for one from `mission export --sign`, exactly as it was written")
    if not (key := attestation.find_signer(sha256, signature, trusted)):
        named = fingerprint(trusted[0]) if len(trusted) == 1 else "any trusted key"
        raise AuditFailure(f"{path} has no signature by {named}: another key signed it, or it has changed since")
    return key


def _audit_members(path: Path, archive: zipfile.ZipFile, head: str | None) -> AuditResult:
    members = archive.infolist()
    if any(member.compress_type != zipfile.ZIP_STORED for member in members):
        raise ValueError("it is compressed")
    # So that reading every member takes no longer than reading the file.
    if sum(member.compress_size for member in members) > path.stat().st_size:
        raise ValueError("its members overlap")
    manifest = json.loads(archive.read(MANIFEST))
    if manifest["format"] != FORMAT:
        raise Refused(f"{path} is in format {manifest['format']:d}; upgrade Mission to audit it")
    if not NAME.fullmatch(manifest["id"]):
        raise ValueError("its id is not a mission's")
    with archive.open(EVENTS) as lines:
        audited = audit(manifest["id"], map(TypeAdapter(StoredEvent).validate_json, lines), _ZipStore(archive), head)
    if audited.state.mission.head != manifest["head"]:
        raise AuditFailure("the events end before the head that the manifest names")
    # Another program could read the first of two members of one name, and so other bytes than were audited.
    expected = Counter([MANIFEST, EVENTS, ATTESTATION, *map(_member, audited.artifacts)])
    if stray := Counter(member.orig_filename for member in members) - expected:
        raise AuditFailure(f"{path} has a member that is repeated or no part of the mission: {min(stray)[:200]!r}")
    return audited
