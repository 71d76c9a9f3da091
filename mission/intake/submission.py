"""Reads a mission with the files that it names, and either admits it or reports all of its faults."""

import logging
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from pathlib import Path
from typing import Any, Literal

from mission.domain.environments import Environment
from mission.domain.mission_file import Mission, Specification, Task
from mission.domain.paths import escapes, within
from mission.domain.plans import PlannedTask, Request
from mission.domain.records import Author, Blob
from mission.domain.templates import ITEM
from mission.domain.values import canonical, jsonable, share_empty_values
from mission.errors import Fault, Invalid
from mission.intake import base_commit, document, known_groups, parameters, parsing
from mission.intake.command_warnings import unlisted_files, unset_variables
from mission.intake.file_collector import FileCollector
from mission.intake.hash_cache import HashCache
from mission.rules import versions
from mission.rules.rule_set import RuleSet

MissionInput = str | os.PathLike[str] | Mapping[str, Any] | Mission

MOST_TASKS = 250_000
MOST_WARNINGS = 10

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Trust:
    """What a submitter may put in a mission. The defaults are the operator's."""

    # For anyone but the operator: the author that is recorded, whatever the file says.
    author: Author | None = None
    # The repositories on this machine that the file may name.
    repositories: Literal["any", "inside_folder", "none"] = "any"


@dataclass(frozen=True)
class Submission:
    request: Request
    # None for a file with no `tasks`, which is yet to be planned.
    plan: dict[str, PlannedTask] | None
    # Where on this machine the bytes of each hash are.
    sources: dict[str, Path]
    # Gives a fault its file and line.
    locate: Callable[[Fault], Fault]

    @property
    def tasks(self) -> list[Task] | None:
        return None if self.plan is None else [planned.task for planned in self.plan.values()]

    def reusing(self, reuse: bool, reuse_from: str | None, redo: Sequence[str]) -> "Submission":
        """Add the operator's `--reuse`, `--from` and `--redo`."""
        request = self.request.model_copy(update={"reuse": reuse, "reuse_from": reuse_from, "redo": list(redo)})
        asks = reuse or request.specification.reuse or any(task.reuse for task in self.tasks or ())
        if asks and request.author != "person":
            log.warning("`reuse` does nothing in a mission that no person wrote; the operator can use `--from ID`")
        return replace(self, request=request)

    def paths(self, others: Iterable[Blob] = ()) -> dict[Blob, Path]:
        """Map the plan's files, and `others`, to their paths on this machine."""
        planned = (blob for each in (self.plan or {}).values() for blob in each.files.values())
        return {blob: self.sources[blob.sha256] for blob in (*others, *planned)}


@dataclass(frozen=True)
class Intake:
    # MISSION_HOME, whose files are never taken.
    home: Path
    trust: Trust = field(default_factory=Trust)
    # For a replan, the stored request. A specification may then be left out, and otherwise has to equal this one.
    stored: Request | None = None
    rules: RuleSet = field(default_factory=versions.latest)
    # What paths are relative to if the mission is not in a file. By default, the working folder.
    folder: Path | None = None
    # Whether it is for `mission check`, which brings the uncommitted work along.
    existing_change: bool = False

    @contextmanager
    def read(self, given: MissionInput, params: parameters.Params | None = None) -> Iterator[Submission]:
        """Admit a mission, or raise Invalid. Its repository's pack is a temporary file, deleted on exit."""
        if isinstance(given, Mission | Mapping):
            source = document.Document(jsonable(given) if isinstance(given, Mission) else dict(given))
        else:
            source = document.load(Path(given))
        _warn_of_misreadings(source)
        with tempfile.TemporaryDirectory(prefix="mission-") as scratch:
            faults = list(_outline_faults(source.data))
            submission = None if faults else self._admit(source, params or {}, Path(scratch, "pack"), faults)
            if submission is None or faults or source.faults:
                raise Invalid(sorted(map(source.locate, source.faults + faults), key=lambda fault: fault.line or 0))
            yield submission

    def _admit(
        self, source: document.Document, params: parameters.Params, pack: Path, faults: list[Fault]
    ) -> Submission | None:
        """Build the submission as far as that is possible, and add to `faults` all that is wrong with it."""
        data, stored = source.data, self.stored
        reused = stored if all(map(_is_tasks, data)) else None
        if reused:
            data = parameters.fill(data, reused.specification.params, faults)
        else:
            data = parameters.resolve(data, stored.specification.params if stored else params, faults, bool(stored))
        mission, shape_faults, dropped = parsing.parse(jsonable(reused.specification) | data if reused else data)
        faults += shape_faults
        if mission is None:
            return None
        folder = source.path.absolute().parent if source.path else self.folder or Path.cwd()
        hashes = HashCache(self.home, source.path.absolute() if source.path else folder)
        collector = FileCollector(folder, {self.home, *([source.path.resolve()] if source.path else [])}, hashes)
        request = reused or self._new_request(mission.specification, collector)
        specification = request.specification
        fixtures, plan = collector.real_paths(request.fixtures), {}
        for name, task in mission.tasks.items():
            if (paths := collector.expand(task.files, fixtures)) != task.files:
                task = mission.tasks[name] = task.model_copy(update={"files": paths})
            if more := _environment_files(task.environment, chain(paths, specification.inputs), collector.folder):
                task = mission.tasks[name] = task.model_copy(update={"files": (paths := [*paths, *more])})
            # Each member gets its own share of these.
            paths = collector.expand([ITEM.sub("*", path) for path in paths], fixtures) if task.each else paths
            files = collector.collect(("tasks", name, "files"), paths, fixtures)
            plan[name] = share_empty_values(PlannedTask(task=task, files=files))
        hashes.save()
        if specification.repository and self.trust.repositories == "none":
            remedy = "submit this with `mission submit`, on a machine that has the repository"
            faults.append(Fault(("repository",), "an upload can't name a path on the server", remedy))
        elif specification.repository and not stored and not any(place[0] == "repository" for place in dropped):
            private, confined = fixtures | collector.excluded, self.trust.repositories == "inside_folder"
            try:
                base = base_commit.pin(specification.repository, folder, private, pack, confined, self.home)
                request, collector.sources[base.pack.sha256] = request.model_copy(update={"base": base}), pack
            except Invalid as error:
                faults += error.faults
        planned = stored is not None or "tasks" in mission.model_fields_set
        found = self.rules.faults(specification, mission.tasks if planned else None)
        found = [fault for fault in found if not parsing.caused_by_dropped(fault, dropped)]
        taken = {fault.place for fault in found}
        sealed = _sealed_file_faults(mission, request, collector)
        later = [*collector.faults, *self.rules.file_faults(request, plan), *sealed]
        faults += [*found, *(fault for fault in later if fault.place not in taken)]
        if stored and not shape_faults:
            faults += _differences(request, stored)
        if not (faults or source.faults):
            faults += known_groups.faults(stored or request, plan, self.rules, collector.sources)
        if not (faults or source.faults):
            if request.base and not (stored or self.existing_change):
                base_commit.warn_of_uncommitted_work(request.base, {*collector.blobs, *collector.excluded})
            if source.path and not specification.repository:
                for warning in islice(unlisted_files(mission, request, plan, collector.folder), MOST_WARNINGS):
                    log.warning("%s", source.locate(warning))
            for warning in islice(unset_variables(specification, mission.tasks), MOST_WARNINGS):
                log.warning("%s", source.locate(warning))
        return Submission(stored or request, plan if planned else None, collector.sources, source.locate)

    def _new_request(self, specification: Specification, collector: FileCollector) -> Request:
        """Collect the files that a specification names. It is stored with each glob replaced by its matches."""
        paths = {"fixtures": collector.expand(specification.fixtures)}
        fixtures = collector.collect(("fixtures",), paths["fixtures"])
        paths["inputs"] = collector.expand(specification.inputs, sealed := collector.real_paths(fixtures))
        paths["inputs"] = [
            *paths["inputs"],
            *_environment_files(specification.environment, paths["inputs"], collector.folder),
        ]
        inputs = collector.collect(("inputs",), paths["inputs"], sealed)
        specification = specification.model_copy(update=paths)
        author, origin = self.trust.author or specification.author, str(collector.folder)
        request = Request(specification=specification, inputs=inputs, fixtures=fixtures, author=author, origin=origin)
        return request.model_copy(update={"existing_change": True}) if self.existing_change else request


def _environment_files(environment: Environment | None, listed: Iterable[str], folder: Path) -> list[str]:
    """List the files that an environment names, so that the user needn't name them twice."""
    if not (environment and environment.paths):
        return []
    known = list(listed)
    paths = (path for path in environment.paths if not (escapes(path) or any(within(path, each) for each in known)))
    return [path for path in paths if os.path.isfile(folder / path)]  # noqa: PTH113


def _warn_of_misreadings(source: document.Document) -> None:
    # An alias repeats a value, and its warning with it.
    found = list({(each.line, each.problem): each for each in source.warnings}.values())
    for warning in found[:MOST_WARNINGS]:
        log.warning("%s", warning)
    if len(found) > MOST_WARNINGS:
        log.warning("%s: %d more values may be misread", source.path, len(found) - MOST_WARNINGS)


def _outline_faults(data: object) -> Iterator[Fault]:
    """Report what rules out reading any further."""
    if not isinstance(data, dict):
        problem = "the file is empty" if data is None else "this is not a mission"
        yield Fault((), problem, "write `objective:`, `deliverables:` and `tasks:` at the top level")
    elif any(isinstance(each, dict) and len(each) > MOST_TASKS for key, each in data.items() if _is_tasks(key)):
        yield Fault(("tasks",), f"there are over {MOST_TASKS:,} tasks", "split it into several missions")


def _is_tasks(key: object) -> bool:
    return str(key).lower() == "tasks"


def _sealed_file_faults(mission: Mission, request: Request, collector: FileCollector) -> Iterator[Fault]:
    for place, check in mission.placed_checks():
        if (path := check.kind.sealed_file) is None:
            continue
        if path not in request.fixtures:
            if any(within(path, fixture) for fixture in request.specification.fixtures):
                yield from check.kind.sealed_file_faults(place, None)
        elif source := collector.sources.get(request.fixtures[path].sha256):
            with source.open(encoding="utf-8-sig") as lines:
                yield from check.kind.sealed_file_faults(place, lines)


def _differences(request: Request, stored: Request) -> Iterator[Fault]:
    remedy = "a specification never changes, so put it back, keep only `tasks` in this file, or submit a new mission"
    for key in Specification.model_fields:
        if canonical(getattr(request.specification, key)) != canonical(getattr(stored.specification, key)):
            yield Fault((key,), "this differs from the stored specification", remedy)
        elif key in ("inputs", "fixtures") and (now := getattr(request, key)) != (then := getattr(stored, key)):
            changed = sorted(path for path in now.keys() | then.keys() if now.get(path) != then.get(path))
            yield Fault((key,), f"{', '.join(f'`{path}`' for path in changed[:5])} changed since intake", remedy)
