"""Shows a model the start of each input, so that it can plan for the files as they are."""

import codecs
from itertools import islice

from mission.artifacts import Store
from mission.domain.records import Files

MOST_NAMED = 200
MOST_SHOWN = 12
SHOWN_BYTES = 600


def describe(files: Files, store: Store) -> str:
    lines = []
    for index, (path, blob) in enumerate(islice(files.items(), MOST_NAMED)):
        lines.append(f"- {path} ({blob.size:,} bytes)")
        start = next(store.read(blob), b"")[:SHOWN_BYTES] if index < MOST_SHOWN else b""
        if start and b"\0" not in start:
            text = codecs.getincrementaldecoder("utf-8-sig")("replace").decode(start)
            lines += [f"    {line}" for line in text.splitlines()] + ["    ..."] * (blob.size > SHOWN_BYTES)
    return "\n".join(lines + [f"- and {len(files) - MOST_NAMED:,} more"] * (len(files) > MOST_NAMED))
