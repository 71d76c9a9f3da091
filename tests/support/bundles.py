"""Bundles of missions that ran in memory, as they were or as a forger would rewrite them."""

import hashlib

from mission.proof.audit import audit
from mission.proof.bundle import CHECKSUM_BYTES, write_bundle


def export(memory, status, key=None, replaced=None, name="proof.zip"):
    """Write a mission's bundle. `replaced` maps text in its events to other text, and the chain is then mended."""
    entries, head = [], ""
    for entry in memory.missions[status.id].history:
        for old, new in (replaced or {}).items():
            entry = entry._replace(body=entry.body.replace(old, new))
        head = entry.chain_hash(status.id, head)
        entries.append(entry._replace(hash=head))
    store = memory.client.store
    write_bundle(memory.folder / name, audit(status.id, entries, store, None), entries, store, key)
    return memory.folder / name


def swap_bytes(memory, old, new):
    """Return what `export` has to replace to give a file other bytes of the same length."""
    memory.client.store[hashlib.sha256(new).hexdigest()] = new
    return {hashlib.sha256(old).hexdigest(): hashlib.sha256(new).hexdigest()}


def with_mended_checksum(data):
    return data[:-CHECKSUM_BYTES] + hashlib.sha256(data[:-CHECKSUM_BYTES]).hexdigest().encode()
