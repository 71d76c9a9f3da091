"""Keeps each reply within what a client accepts, and reads what had to be left out."""

import json
from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any

from mission.domain.text import suggestion
from mission.errors import Refused

# Claude Code takes no reply over 25,000 tokens, and no text has more tokens than bytes.
MOST_BYTES = 24_000
# The most characters of a text and entries of a collection that are kept, from the gentlest cut to the hardest.
CUTS = ((8000, 1000), (4000, 200), (2000, 50), (1000, 20), (400, 10), (200, 4), (100, 1), (40, 0))
# The fields that map names to values. Any other object has fixed fields, and keeps them all.
MAPS = {"tasks", "groups", "deliverables", "files", "params", "changed", "packages"}
MOST_CUTS_NAMED = 10

Reply = dict[str, Any]
Part = Sequence[str | int]


def as_text(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def size(value: object) -> int:
    return len(as_text(value).encode(errors="replace"))


def fitted(reply: Reply, most_bytes: int = MOST_BYTES) -> Reply:
    """Cut a reply's longest texts and collections until it fits. Its `shortened` then lists the parts that were cut."""
    if size(reply) <= most_bytes:
        return reply
    for characters, entries in CUTS:
        if size(short := _cut(reply, characters, entries)) <= most_bytes:
            break
    return short


def _cut(reply: Reply, characters: int, entries: int) -> Reply:
    cuts: list[Part] = []

    def copy(value: Any, part: Part, is_map: bool = False) -> Any:
        most = characters if isinstance(value, str) else entries if is_map or isinstance(value, list) else None
        if most is not None and len(value) > most:
            cuts.append(list(part))
            value = _slice(value, 0, most)
        if isinstance(value, list):
            return [copy(each, (*part, at)) for at, each in enumerate(value)]
        if not isinstance(value, dict):
            return value
        maps = {key for key in (() if is_map else MAPS & value.keys()) if isinstance(value[key], dict)}
        return {key: copy(each, (*part, key), key in maps) for key, each in value.items()}

    short: Reply = copy(reply, ())
    return short | {"shortened": sorted(cuts, key=len)[:MOST_CUTS_NAMED]}


def _slice(value: Any, start: int, count: int) -> Any:
    return (
        dict(islice(value.items(), start, start + count)) if isinstance(value, dict) else value[start : start + count]
    )


def most_that_fits(count: int, make: Callable[[int], Reply], most_bytes: int = MOST_BYTES) -> int:
    """Find the largest number, up to `count`, for which `make` gives a reply that fits."""
    low, high = 0, min(count, most_bytes)
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if size(make(middle)) <= most_bytes else (low, middle - 1)
    return low


def page(whole: Reply, part: Part, offset: int) -> Reply:
    """Return as much of one part of a reply as fits, from the character or the entry at `offset`."""
    value: Any = whole
    for key in map(str, part):
        named = {str(at): each for at, each in enumerate(value)} if isinstance(value, list) else value
        if not isinstance(named, dict) or key not in named:
            known = named if isinstance(named, dict) else ()
            raise Refused(f"there is no part `{key}`; {suggestion(key, known, 'give one that `shortened` lists')}")
        value = named[key]
    if not isinstance(value, str | list | dict):
        return {"value": value, "next_offset": None}

    def make(count: int) -> Reply:
        more = offset + count < len(value)
        return {"value": _slice(value, offset, count), "next_offset": offset + count if more else None}

    if (count := most_that_fits(len(value) - offset, make)) or offset >= len(value):
        return make(count)
    inner = [*part, next(iter(_slice(value, offset, 1))) if isinstance(value, dict) else offset]
    return make(0) | {"next_offset": offset + 1 if offset + 1 < len(value) else None, "shortened": [inner]}


def error_text(error: Exception) -> str:
    text = str(error).encode(errors="replace")
    ending = "\n... and more. Mend these, and the next call shows the rest."
    return text[: MOST_BYTES - len(ending)].decode(errors="ignore") + ending * (len(text) > MOST_BYTES - len(ending))
