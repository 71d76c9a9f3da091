"""How an attempt records what it consumed: a few files one by one, and many as sets that its mission stores once."""

from mission.domain import file_sets
from mission.domain.plans import Step
from mission.domain.records import Files
from mission.rules.state import State
from mission.rules.verification import visibility

# The audit compares rows that follow from this, so a released value can't change.
MOST_LISTED = 100


def as_recorded(state: State, step: Step) -> tuple[Files, dict[str, Files]]:
    """Return what a step consumes now, either as files or as sets of them."""
    files = visibility.consumed(state, step)
    return (files, {}) if len(files) <= MOST_LISTED else ({}, file_sets.split(files))


def are_named(state: State, step: Step, files: Files, sets: list[str]) -> bool:
    """Whether a claim names just what its step consumes. Earlier releases listed any number of files."""
    due = visibility.consumed(state, step)
    return not files and sets == list(file_sets.split(due)) if sets else files == due
