"""Runs a check that has passed on a changed tree once more, with the tests and scripts that the base has."""

from collections.abc import Callable, Collection

from mission.domain.check_kinds.check_kind import evidence
from mission.domain.jobs import VerificationJob
from mission.domain.paths import globs, with_parents
from mission.domain.plans import RequiredCheck
from mission.domain.records import Evidence
from mission.domain.text import listed
from workers.coding import command_paths, exceptions
from workers.coding.split import Split, own_files, tool_settings
from workers.context import BaseJobContext
from workers.patched_repo import Overlay, PatchedRepo

# Runs the check on the patched tree under an overlay, or with None on the base.
RunOn = Callable[[Overlay | None], Evidence]
MOST_NAMED = 10


class CheckSplit:
    """A change as one check sees it: which of its files the check stands on."""

    def __init__(self, job: VerificationJob, required: RequiredCheck, repo: PatchedRepo) -> None:
        request, command = job.mission.request, required.check.kind.command
        self.scripts, doubtful = own_files(repo, command)
        # A person who names a file or its folder in `edits` means it to be changed.
        meant = globs(glob for glob in job.edits if not glob.startswith(("*", "./")))
        self.sure = Split(request, repo, self.scripts)
        doubtful = {path for path in doubtful if not meant.match_file(path)}
        self.whole = Split(request, repo, self.scripts | doubtful | tool_settings(self.sure.before) - {*job.edits})
        places = {place for path in self.whole.changed_tests for place in with_parents(path)}
        named = command_paths.resolve(command_paths.named_paths(command), command, places)
        absent = named.difference(place for path in repo.paths(repo.base_tree) for place in with_parents(path))
        # The tests that the check names and only the change has.
        self.supplied = {path for path in self.whole.changed_tests if not absent.isdisjoint(with_parents(path))}


def judge(context: BaseJobContext, split: CheckSplit, label: str, run_on: RunOn) -> Evidence:
    """A check has to pass without the change's help. If it can't, either the change fails or the operator decides."""
    overlay = _without(split.whole.base_tests, split.supplied)
    if not overlay or (found := run_on(overlay)).result == "passed":
        return evidence("passed")
    files = listed([f"`{path}`" for path in sorted(overlay)], MOST_NAMED)
    problem = f"{label} passes only with the change's own {files}"
    narrower = _without(split.sure.base_tests, split.supplied)
    may_be_honest = (
        split.supplied
        or _only_adds_tests(split, overlay)
        or (narrower != overlay and (not narrower or run_on(narrower).result == "passed"))
        or run_on(None).result == "passed"
    )
    if may_be_honest:
        concluded = exceptions.conclude(context, [], [problem])
    else:
        concluded = exceptions.conclude(context, [f"{problem}. Mend the source, or name the file in `allow`"])
    if not concluded.against:
        return concluded
    return evidence("failed", f"With the base's tests and scripts:\n{found.output}\n{concluded.output}")


def _without(overlay: Overlay, paths: Collection[str]) -> Overlay:
    return {path: entry for path, entry in overlay.items() if path not in paths}


def _only_adds_tests(split: CheckSplit, overlay: Overlay) -> bool:
    """Whether the change takes no line from a test, as when a check selects a test that the change has to write."""
    repo = split.whole.repo
    kept = (edit for edit in split.whole.edits if not edit.paths.isdisjoint(overlay))
    return split.scripts.isdisjoint(overlay) and all(
        edit.path == edit.old_path and {*repo.read(edit.old_blob).splitlines()} <= {*repo.read(edit.blob).splitlines()}
        for edit in kept
    )
