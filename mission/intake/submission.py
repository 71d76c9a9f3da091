"""A mission that has passed admission, ready to be stored."""

import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from mission.domain.mission_file import Mission, Specification, Task
from mission.domain.paths import within
from mission.domain.plans import PlannedTask, Request
from mission.domain.records import Author, Blob
from mission.domain.values import canonical, jsonable, share_empty_values
from mission.errors import Fault, Invalid, Place
from mission.intake import base_commit, document, lint, parsing
from mission.intake.file_collector import Gatherer
from mission.rules import versions
from mission.rules.rule_set import RuleSet

MissionInput = str | os.PathLike[str] | Mapping[str, Any] | Mission

MOST_TASKS = 250_000


@dataclass(frozen=True)
class Trust:
    """What a submitter may put in a mission. The defaults are the operator's."""

    # For anyone but the operator: the author that is recorded, whatever the file says.
    author: Author | None = None
    # The repositories on this machine that the file may name.
    repositories: Literal["any", "inside_folder", "none"] = "any"


OPERATOR = Trust()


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

    def paths(self, others: Iterable[Blob] = ()) -> dict[Blob, Path]:
        """Map the plan's files, and `others`, to their paths on this machine."""
        planned = (blob for each in (self.plan or {}).values() for blob in each.files.values())
        return {blob: self.sources[blob.sha256] for blob in (*others, *planned)}


@dataclass(frozen=True)
class _Way:
    """How it came in."""

    home: Path
    stored: Request | None
    folder: Path | None
    trust: Trust
    pack: Path
    rules: RuleSet


@contextmanager
def read(
    given: MissionInput,
    home: Path,
    stored: Request | None = None,
    folder: Path | None = None,
    trust: Trust = OPERATOR,
    rules: RuleSet | None = None,
) -> Iterator[Submission]:
    """With `stored` it is a replan: a specification may be left out, and has to be the stored one if it isn't."""
    with tempfile.TemporaryDirectory(prefix="mission-") as scratch:
        yield _read(given, _Way(home, stored, folder, trust, Path(scratch, "pack"), rules or versions.latest()))


def _read(given: MissionInput, way: _Way) -> Submission:
    if isinstance(given, Mission | Mapping):
        source = document.Document(jsonable(given) if isinstance(given, Mission) else dict(given))
    else:
        source = document.load(Path(given))
    faults = list(source.faults)
    if not isinstance(source.data, dict):
        problem = "the file is empty" if source.data is None else "this is not a mission"
        faults.append(Fault((), problem, "write `objective:`, `deliverables:` and `tasks:` at the top level"))
    elif any(isinstance(each, dict) and len(each) > MOST_TASKS for key, each in source.data.items() if _is_tasks(key)):
        faults.append(Fault(("tasks",), f"there are over {MOST_TASKS:,} tasks", "split it into several missions"))
    else:
        submission = _admit(source, way, faults)
        if submission and not faults:
            return submission
    raise Invalid(sorted((source.locate(fault) for fault in faults), key=lambda fault: fault.line or 0))


def _is_tasks(key: object) -> bool:
    return str(key).lower() == "tasks"


def _admit(source: document.Document, way: _Way, faults: list[Fault]) -> Submission | None:
    data, stored, pack = source.data, way.stored, way.pack
    borrowed = stored if all(map(_is_tasks, data)) else None
    mission, misshapen, dropped = parsing.parse(jsonable(borrowed.specification) | data if borrowed else data)
    faults += misshapen
    if mission is None:
        return None
    specification = mission.specification
    folder = source.path.absolute().parent if source.path else way.folder or Path.cwd()
    gatherer = Gatherer(folder, never={way.home, *([source.path.resolve()] if source.path else [])})
    if borrowed:
        request, fixtures = borrowed, gatherer.real(borrowed.fixtures)
    else:
        fixture_files = gatherer.gather(("fixtures",), specification.fixtures)
        fixtures = gatherer.real(fixture_files)
        inputs = gatherer.gather(("inputs",), specification.inputs, fixtures)
        request = Request(
            specification=specification,
            inputs=inputs,
            fixtures=fixture_files,
            author=way.trust.author or specification.author,
            origin=str(gatherer.folder),
        )
    plan = {
        name: share_empty_values(
            PlannedTask(
                task=share_empty_values(task), files=gatherer.gather(("tasks", name, "files"), task.files, fixtures)
            )
        )
        for name, task in mission.tasks.items()
    }
    for _, check in mission.placed_checks():
        share_empty_values(check)
    if specification.repository and way.trust.repositories == "none":
        remedy = "submit this with `mission submit`, on a machine that has the repository"
        faults.append(Fault(("repository",), "an upload can't name a path on the server", remedy))
    elif specification.repository and not stored and not any(place[0] == "repository" for place in dropped):
        try:
            private, confined = fixtures | gatherer.never, way.trust.repositories == "inside_folder"
            base = base_commit.pin(specification.repository, folder, private, pack, confined)
        except base_commit.Unpinnable as error:
            faults.append(Fault(*error.args))
        else:
            request, gatherer.sources[base.pack.sha256] = request.model_copy(update={"base": base}), pack
    planned = stored is not None or "tasks" in mission.model_fields_set
    found = way.rules.faults(specification, mission.tasks if planned else None)
    found = [fault for fault in found if not _follows(fault, dropped)]
    taken = {fault.place for fault in found}
    later = [*gatherer.faults, *way.rules.file_faults(request, plan), *_sealed_file_faults(mission, request, gatherer)]
    faults += [*found, *(fault for fault in later if fault.place not in taken)]
    if stored and not misshapen:
        faults += _differences(request, stored)
    if request.base and not stored and not faults:
        lint.of_unseen_work(request.base, gatherer)
    if source.path and not (faults or specification.repository):
        lint.of_unlisted_files(mission, request, plan, gatherer, source)
    return Submission(stored or request, plan if planned else None, gatherer.sources, source.locate)


def _follows(fault: Fault, dropped: list[Place]) -> bool:
    """Whether a fault may only be the echo of something that couldn't be read."""
    for place in dropped:
        owner = place if len(place) <= 2 or isinstance(place[-1], int) else place[:-1]
        if fault.place[: len(place)] == place or fault.place == owner or fault.place[:2] == place:
            return True
        # Without its URL the whole request is left out, and its task or check then seems to have nothing to do.
        if "http" in place[1:] and place[: len(fault.place)] == fault.place:
            return True
        hides_cover = place[0] == "tasks" and (len(place) <= 2 or place[2] in ("outputs", "delivers"))
        if place == ("repository",) and (fault.place[-1] in ("edits", "checks", "file")):
            return True
        if fault.place[:1] == ("deliverables",) and "checks" not in fault.place and hides_cover:
            return True
    return False


def _sealed_file_faults(mission: Mission, request: Request, gatherer: Gatherer) -> Iterator[Fault]:
    for place, check in mission.placed_checks():
        if (path := check.kind.sealed_file) is None:
            continue
        if path not in request.fixtures:
            if any(within(path, fixture) for fixture in mission.fixtures):
                yield from check.kind.sealed_file_faults(place, None)
        elif source := gatherer.sources.get(request.fixtures[path].sha256):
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
