"""Gives a mission's parameters their values, and puts those in the place of each `{{ params.NAME }}`."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from pydantic import JsonValue, TypeAdapter, ValidationError

from mission.domain import templates, variables
from mission.domain.text import suggestion
from mission.errors import Fault, Place

Params = Mapping[str, JsonValue]


def resolve(data: dict[str, Any], given: Params, faults: list[Fault], stored: bool = False) -> dict[str, Any]:
    """Return a mission file's data with its parameters set and filled in. `stored` values are taken as they are."""
    key = next((key for key in data if str(key).lower() == "params"), "params")
    try:
        values = TypeAdapter(dict[str, variables.Plain]).validate_python(data.get(key) or {})
        given = TypeAdapter(dict[str, JsonValue]).validate_python(given)
    except ValidationError:
        remedy = "write each as `name: value`, where a value is text, a number, a boolean or a list"
        faults.append(Fault((key,), "the parameters can't be read", remedy))
        return data | {key: {}}
    for name, value in given.items():
        if name in values:
            values[name] = value if stored else _like(values[name], value, name, faults)
        elif not stored:
            remedy = suggestion(name, values, f"it has {', '.join(values)}" if values else "declare it under `params`")
            faults.append(Fault((key,), f"the mission has no parameter `{name}`", remedy))
    return fill(data | {key: {}}, values, faults) | {key: values} if values else data


def _like(default: JsonValue, given: JsonValue, name: str, faults: list[Fault]) -> JsonValue:
    """Read text, as from the command line, as the kind of value that its default is."""
    if not isinstance(given, str) or isinstance(default, str):
        return given
    if not isinstance(default, list | dict):
        return variables.typed(given)
    with suppress(ValueError, RecursionError):
        if type(value := json.loads(given)) is type(default):
            return value
    example = f"-p {name}='{templates.as_text(default)[:200]}'"
    faults.append(Fault(("params", name), f"`{name}` takes JSON of the same kind as its default", f"write {example}"))
    return default


def _has_each(task: object) -> bool:
    return isinstance(task, dict) and any(str(key).lower() == "each" and task[key] is not None for key in task)


def _escaped(value: JsonValue) -> JsonValue:
    if isinstance(value, dict):
        return {key: _escaped(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(_escaped, value))
    return value.replace("{{", templates.BRACES) if isinstance(value, str) else value


def fill(data: dict[str, Any], values: Params, faults: list[Fault]) -> dict[str, Any]:
    plans = ((key, tasks) for key, tasks in data.items() if str(key).lower() == "tasks" and isinstance(tasks, dict))
    groups = {(key, name) for key, tasks in plans for name, task in tasks.items() if values and _has_each(task)}

    def change(text: str, slot: templates.Slot, place: Place) -> JsonValue:
        def value_of(name: str) -> JsonValue:
            if name not in values:
                remedy = suggestion(name, values, "declare it under `params`")
                faults.append(Fault(place, f"there is no parameter `{name}`", remedy))
            # One with no value is reported by admission.
            value = "0" if values.get(name) is None else values[name]
            # A group's texts are filled in again for each item, and a value must not be read then.
            again = place[:2] in groups and str(place[2]).lower() != "each" and slot not in ("url", "pattern")
            return _escaped(value) if again else value

        if slot not in ("command", "fixed"):
            return templates.fill(text, slot, templates.PARAM, value_of)
        if found := templates.PARAM.search(text):
            variable = variables.variable_name("PARAM", found[1])
            remedy = f'write "${variable}", so that the value stays text' if slot == "command" else "write the value"
            faults.append(Fault(place, f"`{found[0]}` is not replaced here", remedy))
        return text

    filled: dict[str, Any] = templates.rewrite(data, change) if values else data
    return filled
