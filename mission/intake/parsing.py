"""Validates plain data against the mission file's models, and explains each fault of shape."""

import copy
from collections.abc import Iterator, Mapping
from typing import Any, cast, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from mission.domain.check_kinds import CHECK_KINDS
from mission.domain.mission_file import Budget, Mission, Task
from mission.domain.model_options import OPTION_KEYS
from mission.domain.task_kinds import TASK_KINDS
from mission.domain.text import closest, suggestion
from mission.domain.values import READ_ONLY, error_message, jsonable
from mission.errors import Fault, Place, Refused

SYNONYMS = {"depends_on": "needs", "depends": "needs", "after": "needs", "command": "run", "cmd": "run"}
SYNONYMS |= {"script": "run", "retries": "attempts", "params": "with", "path": "file", "goal": "objective"}
SYNONYMS |= {"body": "json", "dependencies": "needs", "deps": "needs", "upstream": "needs", "shell": "run"}
SYNONYMS |= {"parameters": "params", "vars": "params", "config": "params", "variables": "env", "envs": "env"}
SYNONYMS |= dict.fromkeys(["foreach", "for_each", "for", "loop", "map", "scatter", "with_items", "withitems"], "each")
SYNONYMS |= dict.fromkeys(["continue_on_error", "continue-on-error", "allow_failure", "keep_going"], "tolerate")
SYNONYMS |= {"matrix": "each", "strategy": "each", "glob": "files", "from_file": "from"}
SYNONYMS |= dict.fromkeys(["conda", "pip", "packages", "requirements"], "environment")
SYNONYMS |= {"outs": "outputs", "steps": "tasks", "jobs": "tasks", "stages": "tasks", "rules": "tasks"}
EXPECTED = {
    "string_type": "text, in quotes if it holds `: ` or starts with a symbol",
    **dict.fromkeys(["dict_type", "model_type"], "keys and values (`name: value`)"),
    **dict.fromkeys(["bool_parsing", "bool_type"], "`true` or `false`"),
    **dict.fromkeys(["int_parsing", "int_type", "int_from_float"], "a whole number"),
}
MOST_PASSES = 4


def parse(data: Mapping[str, Any]) -> tuple[Mission | None, list[Fault], list[Place]]:
    """Return the mission, its faults of shape, and the places that had to be dropped to read the rest.

    Reading on past a fault is what lets admission report its own in the same pass.
    """
    faults: list[Fault] = []
    dropped: list[Place] = []
    for first in [True, *[False] * MOST_PASSES]:
        try:
            return Mission.model_validate(data, by_name=False, context=READ_ONLY), faults, dropped
        except ValidationError as error:
            problems = error.errors()
        try:
            data = copy.deepcopy(dict(data))
        except RecursionError:
            return None, [_explain(problem)[0] for problem in problems], dropped
        misspelt = {(*problem["loc"][:-1], _explain(problem)[1]) for problem in problems}
        for problem in problems:
            place = problem["loc"]
            fault, meant = _explain(problem)
            if problem["type"] == "missing" and place in misspelt:
                continue
            # Later passes meet only what the dropping itself broke.
            if first:
                faults.append(fault)
            if not _drop_or_rename(data, place, meant):
                dropped.append(place)
    return None, faults, dropped


def caused_by_dropped(fault: Fault, dropped: list[Place]) -> bool:
    """Tell whether a fault may only be a consequence of a value that parsing had to drop."""
    for place in dropped:
        owner = place if len(place) <= 2 or isinstance(place[-1], int) else place[:-1]
        if fault.place[: len(place)] == place or fault.place == owner or fault.place[:2] == place:
            return True
        # A kind's value is left out whole if part of it is wrong, and its task or check then seems to have no kind.
        keys = place[2:] if place[0] in ("tasks", "deliverables") else place[1:]
        if any(key in CHECK_KINDS or key in TASK_KINDS for key in keys) and place[: len(fault.place)] == fault.place:
            return True
        affects_delivery = place[0] == "tasks" and (len(place) <= 2 or place[2] in ("outputs", "delivers", "each"))
        if place == ("repository",) and (fault.place[-1] in ("edits", "checks", "file")):
            return True
        if fault.place[:1] == ("deliverables",) and "checks" not in fault.place and affects_delivery:
            return True
    return False


def changed_budget(budget: Budget, changes: Mapping[str, object] | None) -> Budget | None:
    """Return the budget with a user's changes, or None if there are none."""
    try:
        lowered = {key.lower(): value for key, value in (changes or {}).items()}
        return Budget.model_validate(jsonable(budget) | lowered) if changes else None
    except ValidationError as error:
        problem, keys = error.errors()[0], ", ".join(Budget.model_fields)
        raise Refused(f"budget {problem['loc'][0]}: {problem['msg']}; the keys are {keys}") from None


def _model_at(place: Place) -> type[BaseModel]:
    """Find the model that the last key of a place is in."""
    model, parts = cast(type[BaseModel], Mission), iter(place[:-1])
    for part in parts:
        if isinstance(part, str):
            shape = next(each.annotation for name, each in model.model_fields.items() if part == (each.alias or name))
            if get_origin(shape) is dict:
                next(parts)
            model = next(_models_in(shape))
    return model


def _models_in(shape: Any) -> Iterator[type[BaseModel]]:
    if isinstance(shape, type) and issubclass(shape, BaseModel):
        yield shape
    for argument in get_args(shape):
        yield from _models_in(argument)


def _explain(problem: ErrorDetails) -> tuple[Fault, str | None]:
    place, kind = problem["loc"], problem["type"]
    key = str(place[-1])
    if kind == "extra_forbidden":
        owner = _model_at(place)
        known = [field.alias or name for name, field in owner.model_fields.items()]
        if key.lower() in known:
            return Fault(place, f"`{key}` is a duplicate of `{key.lower()}`", "keep one of them"), None
        if owner is Task and key.lower() in OPTION_KEYS:
            return Fault(place, f"unknown key `{key}`", f"for a model, write `with: {{{key.lower()}: ...}}`"), None
        word = SYNONYMS.get(key.lower(), key)
        remedy = suggestion(word, known, f"the keys here are {', '.join(known)}")
        return Fault(place, f"unknown key `{key}`", remedy), closest(word, known)
    if kind == "missing":
        return Fault(place, f"`{key}` is missing", "add it"), None
    given = problem["input"]
    shown = f"`{str(given)[:60]}`" if isinstance(given, str | int | float) and given != "" else "this"
    if kind in EXPECTED:
        return Fault(place, f"{shown} doesn't fit here", f"write {EXPECTED[kind]}"), None
    if kind in ("string_too_short", "too_short"):
        return Fault(place, "it is empty", "fill it in or take it out"), None
    remedy = error_message(problem).replace("Input should be", "it has to be")
    return Fault(place, f"{shown} can't be used", remedy), None


def _drop_or_rename(data: Any, place: Place, meant: str | None) -> bool:
    """Remove the value at fault. Return True if its key was only misspelt and is now renamed, so nothing is lost."""
    if place == ("objective",):
        data["objective"] = "?"
        return True
    holders: list[tuple[Any, Any]] = []
    for part in place:
        if isinstance(data, dict) and not isinstance(part, int):
            key = part if part in data else next((key for key in data if str(key).lower() == part), None)
            if key is None:
                break
            holders.append((data, key))
            data = data[key]
        elif isinstance(data, list) and isinstance(part, int) and part < len(data):
            holders.append((data, part))
            data = data[part]
    if not holders:
        return False
    holder, key = holders[-1]
    is_named_entry = len(holders) == 2 and place[0] in ("tasks", "deliverables")
    if is_named_entry or (isinstance(key, int) and "checks" in place[-2:]):
        # An empty stand-in keeps the ids and positions that other faults refer to.
        holder[key] = {}
        return False
    holder, key = next(pair for pair in reversed(holders) if isinstance(pair[0], dict))
    value = holder.pop(key)
    if meant and meant not in holder:
        holder[meant] = value
        return True
    return False
