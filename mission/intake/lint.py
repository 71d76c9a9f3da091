"""Warnings about a mission that is valid, and probably not what was meant."""

import logging
import os
import posixpath
import re
from collections.abc import Iterator
from itertools import islice

from mission.domain.mission_file import Mission
from mission.domain.paths import escapes, with_parents, without_slash
from mission.domain.plans import BaseCommit, PlannedTask, Request
from mission.errors import Fault
from mission.intake import base_commit
from mission.intake.document import Document
from mission.intake.file_collector import Gatherer

MOST_WARNINGS = 10
PATH_LIKE = r"(?<![\w./$-])[\w./-]{1,200}\.\w{1,8}\b"

log = logging.getLogger(__name__)


def of_unseen_work(base: BaseCommit, gatherer: Gatherer) -> None:
    if paths := base_commit.unseen_work(base, gatherer.gathered | gatherer.never):
        listed = ", ".join(paths[:5]) + (f" and {len(paths) - 5} more" if len(paths) > 5 else "")
        log.warning("the mission starts from %s and won't see the uncommitted work in %s", base.commit[:12], listed)


def of_unlisted_files(
    mission: Mission, request: Request, plan: dict[str, PlannedTask], gatherer: Gatherer, source: Document
) -> None:
    for fault in islice(_unlisted(mission, request, plan, gatherer), MOST_WARNINGS):
        log.warning("%s", source.locate(fault))


def _unlisted(mission: Mission, request: Request, plan: dict[str, PlannedTask], gatherer: Gatherer) -> Iterator[Fault]:
    """Files beside the mission that a command seems to name, and that won't be in its folder."""
    commands = [(("tasks", name), each.task.run, each.files, "its `files`") for name, each in plan.items()]
    planned = {path: blob for each in plan.values() for path, blob in each.files.items()}
    checks = [(place, check.run, planned, "`fixtures`") for place, check in mission.placed_checks() if check.run]
    made = {without_slash(path) for task in mission.tasks.values() for path in task.outputs}
    for place, command, own, key in (*commands, *checks):
        for path in dict.fromkeys(map(posixpath.normpath, re.findall(PATH_LIKE, command or ""))):
            listed = (
                path in own
                or path in request.inputs
                or path in request.fixtures
                or made.intersection(with_parents(path))
            )
            if not listed and not escapes(path) and os.path.isfile(gatherer.folder / path):  # noqa: PTH113
                yield Fault((*place, "run"), f"`{path}` won't be in its folder", f"if it is needed, add it to {key}")
