"""A change to a repository, as its review found it."""

from typing import NamedTuple

from mission.domain.change import COMBINED, REVIEW, is_cut
from mission.domain.records import Evidence, Files
from mission.rules.coding.change_steps import EFFECT, GUARD, TESTS
from mission.rules.state import State
from mission.views.status import Status
from mission.views.status_builder import latest_judged_attempt


class Change(NamedTuple):
    """Each piece of evidence is of the same tree."""

    guard: Evidence
    tests: Evidence | None
    effect: Evidence | None
    patch: Files

    @property
    def is_cut(self) -> bool:
        return is_cut(self.guard.output)

    @property
    def keys(self) -> list[str | None]:
        """The checks whose outputs it stands for."""
        return [item.key for item in (self.guard, self.tests) if item]


def read(state: State, status: Status) -> Change | None:
    """Return None until all the edits have been reviewed together, and while they are back for repair."""
    reviews = [task for task in state.tasks([REVIEW]) if not task.unmet] if status.repository else []
    if not (attempt := reviews and latest_judged_attempt(state, reviews[0])):
        return None
    # The operator's answer has the key of the check that asked for it.
    found = {item.key: item for item in reversed(attempt.evidence)}
    if not ((guard := found.get(GUARD.key)) and guard.changed and attempt.report):
        return None
    patch = {path: blob for path, blob in attempt.report.outputs.items() if path == COMBINED}
    return Change(guard, found.get(TESTS.key), found.get(EFFECT.key), patch)
