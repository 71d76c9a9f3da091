"""Indexes that find whose path another would overlap."""

from collections.abc import Iterable, Iterator, Mapping

from mission.domain.paths import with_parents, without_slash
from mission.domain.plans import PlannedTask
from mission.errors import Fault


class PathOwners:
    """An index of paths. It finds the owner of one that equals, holds or lies inside a given path."""

    def __init__(self, inputs: Iterable[str], fixtures: Iterable[str]) -> None:
        self._exact: dict[str, str] = {}
        self._above: dict[str, str] = {}
        for path in inputs:
            self.add(path, f"the input `{path}`")
        for path in fixtures:
            self.add(path, f"the fixture `{path}`")

    def add(self, path: str, owner: str) -> None:
        self._exact.setdefault(without_slash(path), owner)
        for folder in with_parents(path):
            self._above.setdefault(folder, owner)

    def clash(self, path: str) -> str | None:
        holders = (self._exact[each] for each in with_parents(path) if each in self._exact)
        return self._above.get(without_slash(path)) or next(holders, None)


class MemberPaths:
    """The paths of the members that have been admitted, which is all that is kept of them for the next part."""

    def __init__(self) -> None:
        self._given, self._made = PathOwners((), ()), PathOwners((), ())

    def add(self, part: Mapping[str, PlannedTask]) -> None:
        for name, member in part.items():
            for path in (*member.task.files, *member.files):
                self._given.add(path, f"`{path}`, one of the `files` of `{name}`")
            for path in member.task.outputs:
                self._made.add(path, f"the output `{path}` of `{name}`")

    def clashes(self, part: Mapping[str, PlannedTask]) -> Iterator[Fault]:
        remedy = "one path has one producer, so write it elsewhere"
        for name, member in part.items():
            for path in member.task.outputs:
                if owner := self._made.clash(path) or self._given.clash(path):
                    yield Fault(("tasks", name, "outputs"), f"`{path}` overlaps {owner}", remedy)
            for path in (*member.task.files, *member.files):
                if owner := self._made.clash(path):
                    yield Fault(("tasks", name, "files"), f"`{path}` overlaps {owner}", remedy)
