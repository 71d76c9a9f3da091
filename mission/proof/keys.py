"""Reads Ed25519 keys in OpenSSH's formats. Any other file is refused with what it is, and what to give instead."""

import base64
import codecs
import hashlib
import re
import warnings
from collections.abc import Callable
from pathlib import Path

from cryptography.exceptions import InvalidTag, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from mission.errors import Refused

LARGEST_KEY_BYTES = 2**20
KEY_TYPE = "ssh-ed25519"
PRIVATE_KEY = re.compile(r"-----BEGIN OPENSSH PRIVATE KEY-----([^-]*)-----END OPENSSH PRIVATE KEY-----")
# The name of any type of key, which starts a public key's line and is in the unencrypted part of a private key.
ANY_TYPE = r"(?:sk-)?(?:ssh|ecdsa)-[a-z0-9@.-]+"
MAKE_ONE = "make one with `ssh-keygen -t ed25519 -f KEY`"


def fingerprint(key: Ed25519PublicKey) -> str:
    """Name a key as `ssh-keygen -l` does."""
    line = key.public_bytes(serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH)
    return "SHA256:" + base64.b64encode(hashlib.sha256(base64.b64decode(line.split()[1])).digest()).decode().rstrip("=")


def read_private_key(path: Path, ask_passphrase: Callable[[], bytes]) -> Ed25519PrivateKey:
    """Read a signing key. `ask_passphrase` is called only if it has one."""
    text = _read_text(path)
    if not (found := PRIVATE_KEY.search(text)):
        if "BEGIN OPENSSH PRIVATE KEY" in text:
            raise Refused(f"{path} is a damaged or incomplete key; copy it again")
        if re.search(rf"^{ANY_TYPE}\s|BEGIN (SSH2 )?PUBLIC KEY", text, re.MULTILINE):
            raise Refused(f"{path} is a public key; give --sign the private one, whose name has no `.pub`")
        raise Refused(f"{path} is not a private key in OpenSSH's format; {MAKE_ONE}")
    try:
        # Inside the key, the name follows its length in four bytes.
        named = re.search(rf"(?s)\0\0\0.({ANY_TYPE})", base64.b64decode(found[1]).decode("latin-1"))
        if named and named[1] != KEY_TYPE:
            raise Refused(f"{path} is a key of the type {named[1]}, and only {KEY_TYPE} can sign; {MAKE_ONE}")
        try:
            return _load_private_key(found[0], None)
        except TypeError:
            return _unlock(path, found[0], ask_passphrase())
    except UnsupportedAlgorithm:
        raise Refused(f"{path} has a cipher that Mission can't read; change it with `ssh-keygen -p -f KEY`") from None
    except ValueError:
        raise Refused(f"{path} is a damaged or incomplete key; copy it again") from None


def _load_private_key(text: str, passphrase: bytes | None) -> Ed25519PrivateKey:
    with warnings.catch_warnings(action="ignore"):
        key = serialization.load_ssh_private_key(text.encode(), passphrase)
    if not isinstance(key, Ed25519PrivateKey):
        raise ValueError("it is not of the type that it names")
    return key


def _unlock(path: Path, text: str, passphrase: bytes) -> Ed25519PrivateKey:
    if not passphrase:
        raise Refused(f"{path} has a passphrase; type it at a terminal, or give it as a line on standard input")
    try:
        return _load_private_key(text, passphrase)
    except (ValueError, InvalidTag):
        raise Refused(f"the passphrase of {path} is wrong; try again") from None


def read_public_keys(path: Path) -> list[Ed25519PublicKey]:
    """Read each line that holds an Ed25519 key. Keys of other types may stand beside them."""
    text = _read_text(path)
    if re.search("PRIVATE KEY|^PuTTY-User-Key-File", text):
        raise Refused(f"{path} is a private key; give --trust the public one, whose name ends in `.pub`")
    lines = re.findall(rf"^({ANY_TYPE})[ \t]+(\S*)", text, re.MULTILINE)
    try:
        keys = [serialization.load_ssh_public_key(" ".join(line).encode()) for line in lines if line[0] == KEY_TYPE]
    except ValueError:
        raise Refused(f"{path} has a damaged or incomplete key; copy it again, as one line") from None
    if not keys:
        what = f"a key of the type {lines[0][0]}" if lines else "not a public key in OpenSSH's format"
        raise Refused(f"{path} is {what}; give --trust the signer's `.pub` file, which starts with `{KEY_TYPE} `")
    return [key for key in keys if isinstance(key, Ed25519PublicKey)]


def _read_text(path: Path) -> str:
    """Read a key's file, whatever an editor or a shell did to its encoding, line ends and indentation."""
    try:
        with path.expanduser().open("rb") as file:
            data = file.read(LARGEST_KEY_BYTES + 1)
    except (OSError, RuntimeError) as error:
        raise Refused(f"can't read {path}: {getattr(error, 'strerror', error)}; give the path of a key") from None
    if len(data) > LARGEST_KEY_BYTES:
        raise Refused(f"{path} is too large to be a key; give the path of a key")
    encoding = "utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
    return "\n".join(line.strip() for line in data.decode(encoding, "replace").splitlines())
