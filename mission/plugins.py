"""The API for plugins. The decorators only label a function, so it can still be called directly."""

import asyncio
import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from mission.domain.fleet import Offer
from mission.domain.task_kinds import BUILT_IN_ADAPTERS
from mission.domain.values import LEVELS, NAME, NAME_REMEDY

F = TypeVar("F", bound=Callable[..., Any])
LABELS = "__mission_plugins__"


@dataclass(frozen=True)
class Work:
    """What an adapter is given. It writes the task's outputs under `folder`."""

    folder: Path
    params: dict[str, Any] = field(default_factory=dict)
    attempt: int = 1
    feedback: str = ""
    id: str = ""
    # What it writes here becomes a question to the operator.
    blocked: Path = Path("/dev/null")
    secrets: Mapping[str, str] = field(default_factory=dict, repr=False)


@dataclass(frozen=True)
class Subject:
    """What a check is given."""

    folder: Path
    params: dict[str, Any] = field(default_factory=dict)
    # The check's `file`, or else the only file of its deliverable or task.
    file: Path | None = None


def adapter(name: str, *, authority: str, capabilities: Iterable[str] = ()) -> Callable[[F], F]:
    """Offer a function to tasks as `uses: NAME`, in pools that have `authority` and declare `capabilities`."""
    level = next((level for level in LEVELS if level == authority.lower()), None)
    if level is None:
        raise ValueError(f"`{authority}` is not an authority; use one of {', '.join(LEVELS)}")
    if name in BUILT_IN_ADAPTERS:
        raise ValueError(f"`{name}` is kept for a built-in adapter; choose another name")
    needed = [capabilities] if isinstance(capabilities, str) else capabilities
    return _label_decorator(name, Offer(authority=level, capabilities=tuple(sorted({each.lower() for each in needed}))))


def check(name: str) -> Callable[[F], F]:
    """Offer a function to checks as `plugin: NAME`. It passes only by returning True."""
    return _label_decorator(name, None)


def invoke(function: Callable[[Any], object], argument: Work | Subject) -> object:
    result = function(argument)
    return asyncio.run(result) if inspect.iscoroutine(result) else result


def _label_decorator(name: str, offer: Offer | None) -> Callable[[F], F]:
    if not isinstance(name, str) or not NAME.fullmatch(name):
        raise ValueError(f'a plugin needs a name, as in @check("is_square"); {NAME_REMEDY}')

    def label(function: F) -> F:
        setattr(function, LABELS, [*getattr(function, LABELS, []), (name, offer)])
        return function

    return label
