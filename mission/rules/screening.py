"""Takes hidden checks and fixtures out of what the ledger holds, for anyone who is not an operator.

A hidden check leaves a blank in its place, so that keys, counts and results still agree.
"""

import dataclasses
from collections.abc import Iterable
from typing import Any, TypeVar, cast

from pydantic import BaseModel

from mission.domain.events import TYPES, StoredEvent, TaskBlocked
from mission.domain.mission_file import Check, Specification
from mission.domain.plans import BaseCommit, Planning, Request, RequiredCheck, Step
from mission.domain.records import Blob, Blocker, Demand, Evidence
from mission.domain.rows import MissionRow, TaskRow
from mission.domain.values import canonical

T = TypeVar("T")

HIDDEN = "a hidden check"
QUESTION = "A question for an operator."
DETAIL = "Only an operator sees all that it covers."


def screened(value: T) -> T:
    """Return any value that was read from the ledger, with what is hidden taken out at every depth."""
    return cast(T, _screened(value))


def _screened(value: Any) -> Any:
    """Screen a value. One that holds nothing hidden is returned itself."""
    match value:
        case None | str() | int() | Blob() | Demand():
            return value
        case StoredEvent():
            return _entry(value)
        case Check(hidden=True):
            return Check(confirm=HIDDEN, hidden=True) if value.kind.question else Check(run=HIDDEN, hidden=True)
        case Evidence(hidden=True):
            return _evidence(value)
        case RequiredCheck() if value.check.hidden:
            return dataclasses.replace(value, check=_screened(value.check), file=None, label=HIDDEN)
        case BaseModel():
            fields = {name: getattr(value, name) for name in type(value).model_fields}
            shown = _screened(fields | _blanks(value))
            is_same = all(shown[name] is field for name, field in fields.items())
            return value if is_same else value.model_construct(value.model_fields_set, **shown)
        case dict():
            items = _each(value.values())
            return value if items is None else dict(zip(value, items, strict=True))
        case list() | tuple():
            items = _each(value)
            return value if items is None else getattr(type(value), "_make", type(value))(items)
    return value


def _each(values: Iterable[Any]) -> list[Any] | None:
    """Screen some values, or return None if that changes none of them."""
    shown = list(map(_screened, values))
    return None if all(new is old for new, old in zip(shown, values, strict=True)) else shown


def _blanks(value: BaseModel) -> dict[str, Any]:
    """Give new values to the fields that tell of hidden checks or fixtures without holding one."""
    match value:
        case Request():
            return {"fixtures": {}}
        case Specification():
            return {"fixtures": []}
        case BaseCommit():
            return {"private": [], "uncommitted_private": []}
        case Planning():
            return {"hosts": []}
        case MissionRow():
            failures = {str(index): count for index, count in enumerate(value.hidden_failures.values())}
            return {"sealed": [], "hidden_failures": failures}
        case Blocker(missing="approval"):
            return {"name": QUESTION, "detail": DETAIL}
    return {}


def _evidence(item: Evidence) -> Evidence:
    kept = {name: getattr(item, name) for name in ("result", "key", "deliverable", "hidden", "tree", "broken")}
    if item.challenge:
        return Evidence(kind=item.kind, label=item.label, challenge=item.challenge.counts_alone, **kept)
    return Evidence(kind="confirmation" if item.kind == "confirmation" else "check", label=HIDDEN, **kept)


def _entry(entry: StoredEvent) -> StoredEvent:
    try:
        event = entry.event()
    except (KeyError, ValueError):
        # What can't be read can't be screened. A body that was left out stays so.
        return entry._replace(body=entry.body and "{}")
    shown = _screened(event)
    if isinstance(event, TaskBlocked) and event.blocker.name == event.task:
        shown = shown.model_copy(update={"blocker": shown.blocker.model_copy(update={"name": event.task})})
    return entry if shown is event else entry._replace(body=canonical(shown), version=TYPES[entry.type].version)


def screened_mission(row: MissionRow, specification: Specification) -> MissionRow:
    """Screen a mission's row, and keep the question that it waits on if that can't be a hidden check's."""
    return screened(row).model_copy(update={"blocker": _question(row.blocker, specification.all_checks)})


def screened_task(row: TaskRow, specification: Specification, step: Step) -> TaskRow:
    """Screen the row of a task that waits, and keep as much of what it waits for as its step shows to be safe."""
    waiting = row.blocker
    if row.token:
        required = (each.check for each in step.required or ())
        waiting = _question(waiting, [*specification.all_checks, *step.task.checks, *required])
    elif waiting and waiting.missing == "approval" and step.summary:
        # Any other task that is yet to run is described by its work alone.
        waiting = waiting.model_copy(update={"detail": DETAIL})
    return screened(row).model_copy(update={"blocker": waiting})


def _question(waiting: Blocker | None, checks: Iterable[Check]) -> Blocker | None:
    if waiting is None or any(check.hidden and check.kind.question for check in checks):
        return screened(waiting)
    return screened(waiting).model_copy(update={"name": waiting.name})
