"""Writes parts of a mission as YAML, for people to read."""

import io
from textwrap import indent
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.scalarstring import LiteralScalarString, walk_tree

from mission.domain.mission_file import Task
from mission.domain.values import jsonable


def dump(data: dict[str, Any]) -> str:
    # A block can't escape anything, so only plain lines go in one.
    walk_tree(data, {"\n": lambda text: LiteralScalarString(text) if text.replace("\n", "").isprintable() else text})
    yaml, text = YAML(), io.StringIO()
    yaml.width = 4096
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.dump(data, text)
    return text.getvalue() if data else ""


def of_task(task: Task) -> str:
    """Write a task's keys. Its command or prompt comes first, and stands as it is, with no quotes or escapes."""
    keys = jsonable(task)
    if not isinstance(text := keys.get(task.kind.key), str):
        return dump(keys)
    del keys[task.kind.key]
    text = text.removesuffix("\n")
    value = "|\n" + indent(text, "  ", lambda _: True) if "\n" in text else text
    return f"{task.kind.key}: {value}\n{dump(keys)}"
