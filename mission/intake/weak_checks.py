"""Finds the checks that would pass with no work done."""

import re
import subprocess
from collections.abc import Iterator

from mission.config.settings import Settings
from mission.domain.check_kinds.check_kind import BROKEN
from mission.domain.records import Evidence
from mission.domain.values import canonical
from mission.errors import Fault, Invalid, Place, Refused
from mission.intake.submission import Submission
from mission.rules.diagnosis import SYMPTOM
from mission.rules.environments import ENVIRONMENT
from mission.rules.verification import required_checks
from mission.system import role_processes

PROBE_SECONDS = 45
REMEDY = "add a check that fails on an empty or a wrong result, such as `contains`, or a `run` that recomputes it"
MEND = "mend the check, as no work can pass it"
# Unlike a ValueError, or a None where a match was expected, these seldom come of an empty file.
ODD_CRASH = re.compile(r"^(Type|FileNotFound|ModuleNotFound|Syntax|Reference)Error: (?!.*NoneType).*", re.MULTILINE)
FOR_AN_EFFECT = "check for something that is true only once the work is done"


def _probe(given: Submission, settings: Settings, fail_fast: bool = False) -> dict[str, list[Evidence]]:
    """Run each deliverable's checks on an empty output."""
    sources = {sha256: str(path) for sha256, path in given.sources.items()}
    plan = {} if fail_fast else given.plan or {}
    job = canonical({"request": given.request, "plan": plan, "sources": sources, "fail_fast": fail_fast})
    try:
        found = role_processes.run_once("probe", settings.environment, job, PROBE_SECONDS if fail_fast else None)
    except subprocess.TimeoutExpired:
        raise Refused(f"its checks were not shown to fail on an empty output in {PROBE_SECONDS} s; {REMEDY}") from None
    by_deliverable: dict[str, list[Evidence]] = {}
    for evidence in map(Evidence.model_validate, found):
        by_deliverable.setdefault(evidence.deliverable or "", []).append(evidence)
    return by_deliverable


def try_checks(given: Submission, settings: Settings) -> list[Evidence]:
    """Run every deliverable's checks with no work done."""
    return [item for found in _probe(given, settings).values() for item in found]


def _weak_deliverables(given: Submission, found: dict[str, list[Evidence]]) -> Iterator[Fault]:
    """Report each deliverable none of whose checks failed. A check that could not be run has not failed."""
    for name, results in found.items():
        if not any(item.result == "failed" for item in results):
            is_a_file = given.request.specification.deliverables[name].file
            how = "would pass with an empty output" if is_a_file else "passes already, with nothing done"
            vacuous = f"`{name}` {how} ({'; '.join(item.label for item in results)})"
            unrun = [f"`{item.label}` could not be run ({_why(item)})" for item in results if item.result == "error"]
            problem = f"no check of `{name}` is shown to fail, as {unrun[0]}" if unrun else None
            remedy = MEND if any(item.broken for item in results) else REMEDY if is_a_file else FOR_AN_EFFECT
            yield Fault(("deliverables", name, "checks"), problem or vacuous, remedy)


def warnings(given: Submission, settings: Settings) -> Iterator[Fault]:
    found = _probe(given, settings)
    for item in found.pop("", []):
        if item.key == ENVIRONMENT:
            yield Fault(("environment",), f"`{item.label}`: {item.output.removesuffix('.')}", "no check ran in it")
            continue
        yield Fault(_place(given, item), f"`{item.label}` could not be run ({_why(item)})", MEND)
    yield from (faults := list(_weak_deliverables(given, found)))
    for name in [name for name in found if all(fault.place[1] != name for fault in faults)]:
        for item in (item for item in found[name] if item.result != "failed"):
            problem = "passes on an empty output" if item.result == "passed" else f"could not be run ({_why(item)})"
            place = ("deliverables", name, "checks")
            yield Fault(place, f"`{item.label}` {problem}", MEND if item.broken else "another of its checks does fail")
    for item in (item for results in found.values() for item in results if item.result == "failed"):
        if crash := ODD_CRASH.search(item.output):
            problem = f"`{item.label}` fails on an empty output only by crashing ({crash[0]})"
            yield Fault(_place(given, item), problem, "make sure that it passes on a right one")


def _why(item: Evidence) -> str:
    return " ".join(item.output.rpartition(BROKEN)[2].splitlines()) if item.broken else item.output


def _place(given: Submission, item: Evidence) -> Place:
    """Find where the check that gave this evidence stands."""
    if item.deliverable:
        return ("deliverables", item.deliverable, "checks")
    checks = ((name, index) for name, each in (given.plan or {}).items() for index in range(len(each.task.checks)))
    tasks = (name for name, index in checks if required_checks.task_check_key(name, index) == item.key)
    return next((("tasks", name, "checks") for name in tasks), ("symptom" if item.key == SYMPTOM else "checks",))


def require_failable_checks(given: Submission, settings: Settings) -> None:
    """Refuse weak checks from a model or an MCP client, which will also do the work. A person may choose them."""
    if given.request.author != "person":
        faults = _weak_deliverables(given, _probe(given, settings, fail_fast=True))
        if located := list(map(given.locate, faults)):
            raise Invalid(located)
