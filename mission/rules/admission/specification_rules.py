"""Admission rules for the specification by itself."""

from collections.abc import Iterator

from mission.domain.paths import escapes, with_parents, without_slash
from mission.domain.text import suggestion
from mission.domain.values import NAME, NAME_REMEDY
from mission.errors import Fault, Place
from mission.rules.rule_set import Draft

STAY_INSIDE = "use a path inside the mission file's folder, without `..` or a leading `/`"


def escaping(place: Place, paths: list[str]) -> Iterator[Fault]:
    for index, path in enumerate(paths):
        if escapes(path):
            yield Fault((*place, index), f"`{path}` leaves the mission's folder", STAY_INSIDE)


def paths(draft: Draft) -> Iterator[Fault]:
    """Inputs and fixtures stay inside the mission's folder, and no file is both."""
    specification = draft.specification
    yield from escaping(("inputs",), specification.inputs)
    yield from escaping(("fixtures",), specification.fixtures)
    fixtures = {without_slash(path) for path in specification.fixtures}
    for index, path in enumerate(specification.inputs):
        if "." in fixtures or fixtures.intersection(with_parents(path)):
            yield Fault(("inputs", index), f"`{path}` is also a fixture, which tasks never see", "list it only once")


def deliverables(draft: Draft) -> Iterator[Fault]:
    """Something is asked for, and each thing has a check that counts."""
    specification = draft.specification
    if not specification.deliverables:
        yield Fault(("deliverables",), "nothing is asked for", "add a deliverable with a `file` and `checks`")
    for name, deliverable in specification.deliverables.items():
        place = ("deliverables", name)
        if not NAME.fullmatch(name):
            yield Fault(place, f"`{name}` can't be an id", NAME_REMEDY)
        if deliverable.file and escapes(deliverable.file):
            yield Fault((*place, "file"), f"`{deliverable.file}` leaves the mission's folder", STAY_INSIDE)
        if not (specification.is_change(name) or any(check.kind.counts for check in deliverable.checks)):
            remedy = "add one such as `run` or `contains` to its `checks`"
            veto = " (`reproducible` and `review` can only veto)" if deliverable.checks else ""
            yield Fault((*place, "checks"), f"`{name}` has no check that counts{veto}", remedy)
        for index, other in enumerate(deliverable.reads):
            if other not in specification.deliverables:
                remedy = suggestion(other, specification.deliverables, "`reads` takes the ids of deliverables")
                yield Fault((*place, "reads", index), f"there is no deliverable `{other}`", remedy)
