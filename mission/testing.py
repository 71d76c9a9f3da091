"""Calls an adapter or a check as the runtime would, in a test and with no server."""

import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mission.domain.values import jsonable
from mission.plugins import Subject, Work, invoke

__all__ = ["Done", "call_adapter", "call_check"]


@dataclass(frozen=True)
class Done:
    # Every file in its folder afterwards, by its relative path.
    files: dict[str, bytes]
    returned: object
    # What it asked the operator, if anything.
    question: str | None


def call_adapter(
    function: Callable[[Work], object],
    params: Mapping[str, Any] = {},
    *,
    files: Mapping[str, str | bytes] = {},
    attempt: int = 1,
    feedback: str = "",
    secrets: Mapping[str, str] = {},
) -> Done:
    """Run an adapter in a folder that holds `files`. An exception, which would fail the attempt, is passed on."""
    with _folder(files) as folder:
        blocked = folder.with_name("blocked")
        returned = invoke(function, Work(folder, jsonable(dict(params)), attempt, feedback, "task", blocked, secrets))
        left = {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
        return Done(left, returned, (blocked.read_text().strip() or None) if blocked.exists() else None)


def call_check(
    function: Callable[[Subject], object],
    params: Mapping[str, Any] = {},
    *,
    files: Mapping[str, str | bytes] = {},
    file: str | None = None,
) -> bool:
    """Run a check and return whether it passes. An exception fails it. `file` defaults to the only one of `files`."""
    file = file or (next(iter(files)) if len(files) == 1 else None)
    with _folder(files) as folder:
        try:
            return invoke(function, Subject(folder, jsonable(dict(params)), folder / file if file else None)) is True
        except Exception:
            return False


@contextmanager
def _folder(files: Mapping[str, str | bytes]) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="mission-") as root:
        (folder := Path(root, "work")).mkdir()
        for path, content in files.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_bytes(content.encode() if isinstance(content, str) else content)
        yield folder
