"""What a signed bundle says, as an in-toto statement, and its DSSE signatures.

The formats are at https://github.com/in-toto/attestation and https://github.com/secure-systems-lab/dsse.
"""

import base64
import json
from collections.abc import Sequence
from typing import Any

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from mission.domain.paths import without_folders
from mission.proof.keys import fingerprint
from mission.rules.state import State
from mission.views.results import deliverable_files

STATEMENT_TYPE = "https://in-toto.io/Statement/v1"
PREDICATE_TYPE = "urn:mission:bundle:v1"
PAYLOAD_TYPE = "application/vnd.in-toto+json"
# The type of the signature over the file's own bytes. With a type of its own, neither can pass for the other.
FILE_TYPE = "application/vnd.mission.bundle-sha256"


def statement(state: State, members: dict[str, str]) -> dict[str, Any]:
    """Describe a bundle. `members` has the SHA-256 of each of its other members, by name."""
    mission = state.mission
    # Tools that check a file against a statement look only at its subjects, so nothing unverified may be one.
    files = without_folders(deliverable_files(state)) if mission.outcome == "verified" else {}
    subjects = {path: blob.sha256 for path, blob in files.items()} or {"events.jsonl": members["events.jsonl"]}
    return {
        "_type": STATEMENT_TYPE,
        "subject": [{"name": name, "digest": {"sha256": sha256}} for name, sha256 in sorted(subjects.items())],
        "predicateType": PREDICATE_TYPE,
        "predicate": {"id": mission.id, "outcome": mission.outcome, "head": mission.head, "members": members},
    }


def _signed_bytes(payload_type: str, payload: bytes) -> bytes:
    """Apply DSSE's pre-authentication encoding."""
    return b"DSSEv1 %d %b %d %b" % (len(payload_type), payload_type.encode(), len(payload), payload)


def _is_signed(key: Ed25519PublicKey, signature: bytes, payload_type: str, payload: bytes) -> bool:
    try:
        key.verify(signature, _signed_bytes(payload_type, payload))
    except InvalidSignature:
        return False
    return True


def make_envelope(said: dict[str, Any], key: Ed25519PrivateKey) -> str:
    payload = json.dumps(said).encode()
    signature = base64.b64encode(key.sign(_signed_bytes(PAYLOAD_TYPE, payload))).decode()
    signatures = [{"keyid": fingerprint(key.public_key()), "sig": signature}]
    encoded = base64.b64encode(payload).decode()
    return json.dumps({"payloadType": PAYLOAD_TYPE, "payload": encoded, "signatures": signatures})


def open_envelope(text: bytes, key: Ed25519PublicKey) -> object:
    """Return the statement, or None unless the key has signed it."""
    envelope = json.loads(text)
    payload = base64.b64decode(envelope["payload"])
    signatures = (base64.b64decode(each["sig"]) for each in envelope["signatures"])
    signed = any(_is_signed(key, signature, PAYLOAD_TYPE, payload) for signature in signatures)
    return json.loads(payload) if signed and envelope["payloadType"] == PAYLOAD_TYPE else None


def sign_file(sha256: bytes, key: Ed25519PrivateKey) -> bytes:
    """Sign a file's digest. Both that and the signature are in hex."""
    return key.sign(_signed_bytes(FILE_TYPE, sha256)).hex().encode()


def find_signer(sha256: bytes, signature: bytes, keys: Sequence[Ed25519PublicKey]) -> Ed25519PublicKey | None:
    """Find the key with which `sign_file` made a signature."""
    return next((key for key in keys if _is_signed(key, bytes.fromhex(signature.decode()), FILE_TYPE, sha256)), None)
