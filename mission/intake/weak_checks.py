"""Finding the checks that would pass with no work done."""

import subprocess
from collections.abc import Iterator

from mission.config.settings import Settings
from mission.domain.records import Evidence
from mission.domain.values import canonical
from mission.errors import Fault, Invalid, Refused
from mission.intake.submission import Submission
from mission.system import role_processes

HURRIED_SECONDS = 45
REMEDY = "add a check that fails on an empty or a wrong result, such as `contains`, or a `run` that recomputes it"
FOR_AN_EFFECT = "check for something that is true only once the work is done"


def probe(given: Submission, settings: Settings, hurried: bool = False) -> dict[str, list[Evidence]]:
    """What each deliverable's checks make of an empty output."""
    sources = {sha256: str(path) for sha256, path in given.sources.items()}
    order = canonical({"request": given.request, "sources": sources, "hurried": hurried})
    try:
        found = role_processes.answer("probe", settings, order, HURRIED_SECONDS if hurried else None)
    except subprocess.TimeoutExpired:
        raise Refused(
            f"its checks were not shown to fail on an empty output in {HURRIED_SECONDS} s; {REMEDY}"
        ) from None
    by_deliverable: dict[str, list[Evidence]] = {}
    for evidence in map(Evidence.model_validate, found):
        by_deliverable.setdefault(evidence.deliverable or "", []).append(evidence)
    return by_deliverable


def unfailable_deliverables(given: Submission, found: dict[str, list[Evidence]]) -> Iterator[Fault]:
    """The deliverables none of whose checks was seen to fail. One that could not be run has not failed."""
    for name, tried in found.items():
        if not any(item.result == "failed" for item in tried):
            is_a_file = given.request.specification.deliverables[name].file
            how = "would pass with an empty output" if is_a_file else "passes already, with nothing done"
            vacuous = f"`{name}` {how} ({'; '.join(item.label for item in tried)})"
            unrun = [f"`{item.label}` could not be run ({item.output})" for item in tried if item.result == "error"]
            problem = f"no check of `{name}` is shown to fail, as {unrun[0]}" if unrun else None
            yield Fault(("deliverables", name, "checks"), problem or vacuous, REMEDY if is_a_file else FOR_AN_EFFECT)


def warnings(given: Submission, settings: Settings) -> Iterator[Fault]:
    found = probe(given, settings)
    yield from (faults := list(unfailable_deliverables(given, found)))
    for name in [name for name in found if all(fault.place[1] != name for fault in faults)]:
        for item in (item for item in found[name] if item.result != "failed"):
            problem = "passes on an empty output" if item.result == "passed" else f"could not be run ({item.output})"
            yield Fault(
                ("deliverables", name, "checks"), f"`{item.label}` {problem}", "another of its checks does fail"
            )


def require_failable_checks(given: Submission, settings: Settings) -> None:
    """A person may choose a weak check. Whoever will also do the work may not."""
    if given.request.author != "person" and (
        faults := list(unfailable_deliverables(given, probe(given, settings, hurried=True)))
    ):
        raise Invalid([given.locate(fault) for fault in faults])
