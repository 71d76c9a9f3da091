"""Warnings about a mission that is valid, and probably not what was meant."""

import logging
import os
import posixpath
import re
from collections.abc import Callable
from pathlib import Path

from mission.domain.mission_file import Mission
from mission.domain.paths import escapes, with_parents, without_slash
from mission.domain.plans import BaseCommit, PlannedTask, Request
from mission.errors import Fault
from mission.intake import base_commit
from mission.intake.file_collector import FileCollector

MOST_WARNINGS = 10
PATH_LIKE = r"(?<![\w./$-])[\w./-]{1,200}\.\w{1,8}\b"

log = logging.getLogger(__name__)


def warn_of_uncommitted_work(base: BaseCommit, collector: FileCollector) -> None:
    if paths := base_commit.uncommitted_paths(base, {*collector.blobs, *collector.excluded}):
        listed = ", ".join(paths[:5]) + (f" and {len(paths) - 5} more" if len(paths) > 5 else "")
        log.warning("the mission starts from %s and won't see the uncommitted work in %s", base.commit[:12], listed)


def warn_of_unlisted_files(
    mission: Mission, request: Request, plan: dict[str, PlannedTask], folder: Path, locate: Callable[[Fault], Fault]
) -> None:
    """Warn of files beside the mission that a command seems to name, and that won't be in its folder."""
    commands = [(("tasks", name), each.task.run, each.files, "its `files`") for name, each in plan.items()]
    planned = {path: blob for each in plan.values() for path, blob in each.files.items()}
    checks = [(place, check.run, planned, "`fixtures`") for place, check in mission.placed_checks() if check.run]
    made = {without_slash(path) for task in mission.tasks.values() for path in task.outputs}
    given, warned = {*request.inputs, *request.fixtures}, 0
    for place, command, own, key in (*commands, *checks):
        for path in dict.fromkeys(map(posixpath.normpath, re.findall(PATH_LIKE, command or ""))):
            listed = path in own or path in given or made.intersection(with_parents(path))
            if not listed and not escapes(path) and os.path.isfile(folder / path):  # noqa: PTH113
                remedy = f"if it is needed, add it to {key}"
                log.warning("%s", locate(Fault((*place, "run"), f"`{path}` won't be in its folder", remedy)))
                if (warned := warned + 1) == MOST_WARNINGS:
                    return
