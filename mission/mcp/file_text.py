"""Reads a deliverable's file for a client, as much at a time as fits in a reply."""

import codecs

from mission.artifacts import Store
from mission.domain.records import Blob
from mission.mcp import paging


def unread(blob: Blob) -> paging.Reply:
    return _entry(blob, 0, "")


def read(store: Store, blob: Blob, offset: int, most_bytes: int) -> paging.Reply:
    """Describe a file, with its text from the byte at `offset`. That is None if the bytes there are not UTF-8."""
    data, position = b"", 0
    for piece in store.read(blob):
        data += piece[max(offset - position, 0) :][: most_bytes - len(data)]
        position += len(piece)
        # Reading to the end is what checks the hash.
        if len(data) == most_bytes and position < blob.size:
            break
    try:
        text = codecs.getincrementaldecoder("utf-8")().decode(data, final=offset + len(data) >= blob.size)
    except UnicodeDecodeError:
        return unread(blob) | {"text": None, "next_offset": None}
    count = paging.most_that_fits(len(text), lambda count: _entry(blob, offset, text[:count]), most_bytes)
    return _entry(blob, offset, text[:count])


def _entry(blob: Blob, offset: int, text: str) -> paging.Reply:
    end = offset + len(text.encode())
    ending = {"whole": not offset and end == blob.size, "next_offset": end if end < blob.size else None}
    return {"size": blob.size, "sha256": blob.sha256, "text": text, **ending}
