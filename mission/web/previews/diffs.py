"""Says what each line of a diff is."""

import re
from collections.abc import Iterator

HUNK = re.compile(r"@@ -\d+(?:,(\d{1,9}))? \+\d+(?:,(\d{1,9}))? @@")
KINDS = {"+": "added", "-": "removed"}


def lines(text: str) -> Iterator[tuple[str, str]]:
    """Yield each line's kind and text. Inside a hunk, `--- x` removes the line `-- x`, and names no file."""
    old = new = 0
    for line in text.removesuffix("\n").split("\n"):
        if hunk := HUNK.match(line):
            old, new = int(hunk[1] or 1), int(hunk[2] or 1)
            yield "hunk", line
        elif line.startswith("diff ") or (max(old, new) <= 0 and line.startswith(("--- ", "+++ "))):
            old = new = 0
            yield "file-name", line
        else:
            old, new = old - (line[:1] not in ("+", "\\")), new - (line[:1] not in ("-", "\\"))
            yield KINDS.get(line[:1], ""), line
