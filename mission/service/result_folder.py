"""Writes stored files into a user's folder, which may hold an earlier result. It deletes nothing."""

import logging
import os
import time
from collections.abc import Iterator
from pathlib import Path

from mission import artifacts
from mission.domain.paths import with_parents, without_slash
from mission.domain.records import Files
from mission.domain.text import listed
from mission.errors import Refused
from mission.system.platforms import require_writable_name

MOST_NAMED = 10

log = logging.getLogger(__name__)


def write(store: artifacts.Store, files: Files, declared: list[str], out: Path, mission_id: str) -> list[Path]:
    """Write the files, all with one time, and warn of anything else that lies at the `declared` paths."""
    for path in files:
        require_writable_name(path)
    now_ns = time.time_ns()
    for path, blob in files.items():
        try:
            if path.endswith("/"):
                (out / path).mkdir(parents=True, exist_ok=True)
            else:
                artifacts.save(store, blob, out / path, now_ns)
        except OSError as error:
            again = f"mission result {mission_id} --out DIR"
            partly = "" if path == next(iter(files)) else ", so the folder holds only a part of this result"
            raise Refused(f"can't write {out / path}: {error.strerror}{partly}; try `{again}`") from None
    written = {parent for path in files for parent in with_parents(path)}
    if others := sorted({other for path in declared for other in _others(out, without_slash(path), written)}):
        named = listed([str(out / path) for path in others], MOST_NAMED)
        log.warning("already there, and not from this mission: %s; remove that, or use a new folder", named)
    return [out / path for path in files]


def _others(out: Path, top: str, written: set[str]) -> Iterator[str]:
    """Yield each file at or under `top` that was not written. A folder with nothing written in it stands for all."""
    pending = [top]
    while pending:
        path = pending.pop()
        if path not in written:
            if os.path.lexists(out / path):
                yield path
        elif (out / path).is_dir():
            pending += (f"{path}/{child.name}" for child in (out / path).iterdir())
