"""Placeholders such as `{{ params.year }}` and `{{ item }}`: where in a mission file they may stand, and for what."""

import json
import re
from collections.abc import Callable
from fnmatch import fnmatchcase
from typing import Any, Literal
from urllib.parse import quote

from pydantic import JsonValue

from mission.errors import Place

# What a text is used as, which decides how a value is written into it. A `fixed` text takes no placeholder.
Slot = Literal["path", "url", "text", "pattern", "data", "command", "fixed"]

PARAM = re.compile(r"\{\{\s*params\.([^{}]*?)\s*\}\}")
ITEM = re.compile(r"\{\{\s*(item|index|item\.[^{}]*?|'\{\{')\s*\}\}")
# In a task with `each`, this stands for `{{`.
BRACES = "{{'{{'}}"
ORIGIN = re.compile(r"[^/?#]*(//[^/?#]*)?")

SLOTS: dict[str, Slot] = {
    **dict.fromkeys(["inputs", "fixtures", "files", "outputs", "edits", "file", "from", "path"], "path"),
    **dict.fromkeys(["fetch", "url", "http"], "url"),
    **dict.fromkeys(["objective", "description", "agent", "model", "review", "confirm"], "text"),
    **dict.fromkeys(["contains", "sections", "requires", "env", "ref", "tolerate"], "text"),
    **dict.fromkeys(["with", "json", "json_schema", "matrix", "items"], "data"),
    **dict.fromkeys(["run", "setup", "tests"], "command"),
    "matches": "pattern",
}
# The keys under these are the user's own names, and not the mission file's.
FREE_FORM = ("with", "json", "json_schema", "matrix", "items", "env", "headers")


def rewrite(data: Any, change: Callable[[str, Slot, Place], Any], place: Place = (), slot: Slot = "fixed") -> Any:
    """Copy the plain data at a place in a mission file, passing each text that holds `{{` through `change`."""
    if isinstance(data, str):
        return change(data, slot, place) if "{{" in data else data
    if isinstance(data, list | tuple):
        return [rewrite(each, change, (*place, index), slot) for index, each in enumerate(data)]
    if not isinstance(data, dict):
        return data
    has_ids = len(place) == 1 and str(place[0]).lower() in ("tasks", "deliverables")
    copied = {}
    for key, value in data.items():
        word = "" if has_ids else str(key).lower()
        if word in FREE_FORM or (word == "each" and not isinstance(value, dict)):
            copied[key] = _rewrite_all(value, change, (*place, key), "data" if word == "each" else SLOTS.get(word))
        else:
            copied[key] = rewrite(value, change, (*place, key), SLOTS.get(word, "fixed"))
    return copied


def _rewrite_all(data: Any, change: Callable[[str, Slot, Place], Any], place: Place, slot: Slot | None) -> Any:
    if isinstance(data, dict):
        return {key: _rewrite_all(each, change, (*place, key), slot) for key, each in data.items()}
    if isinstance(data, list | tuple):
        return [_rewrite_all(each, change, (*place, index), slot) for index, each in enumerate(data)]
    return change(data, slot or "fixed", place) if isinstance(data, str) and "{{" in data else data


def fill(text: str, slot: Slot, pattern: re.Pattern[str], value_of: Callable[[str], JsonValue]) -> JsonValue:
    """Replace each placeholder once. In free-form data, one that stands alone gives its value with its type."""
    if slot == "data" and (whole := pattern.fullmatch(text)):
        return value_of(whole[1])
    origin = origin_length(text) if slot == "url" else 0

    def written(found: re.Match[str]) -> str:
        value = as_text(value_of(found[1]))
        if slot == "pattern":
            return re.sub(r"[\\.+*?()|\[\]{}^$-]", r"\\\g<0>", value)
        return quote(value, safe="") if slot == "url" and found.start() >= origin else value

    return pattern.sub(written, text)


def origin_length(url: str) -> int:
    """Measure the part of a URL, which may hold placeholders, that gives its scheme, host and port."""
    found = ORIGIN.match(masked(url))
    assert found
    return found.end()


def masked(text: str) -> str:
    """Put as many `0`s in the place of each placeholder as it has characters."""
    for pattern in (PARAM, ITEM):
        text = pattern.sub(lambda found: "0" * len(found[0]), text)
    return text


def before_item(path: str) -> str:
    """Return the start of a path that is the same for every item."""
    return path[: found.start()] if (found := ITEM.search(path)) else path


def could_give(output: str, path: str) -> bool:
    """Whether an output with placeholders could be a path, or a folder that holds it."""
    parts = ITEM.split(output)[::2]
    if len(parts) == 1:
        return False
    return fnmatchcase(
        path, "*".join(re.sub(r"[*?[]", r"[\g<0>]", part) for part in parts) + "*" * output.endswith("/")
    )


def as_text(value: JsonValue) -> str:
    """Write a value as JSON, unless it is text."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, sort_keys=True)
