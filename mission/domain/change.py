"""The names that a change to a repository uses. It travels as patches, under paths that no plan may use."""

from mission.domain.paths import within
from mission.domain.plans import Request
from mission.domain.records import Files

# The ids of the two tasks that close a change.
REVIEW, APPLY = "combined-review", "apply"
PATCHES, COMBINED = "mission-patches/", "change.patch"


def is_reserved(path: str) -> bool:
    return within(path, COMBINED) or within(path, PATCHES)


def without_patches(files: Files) -> Files:
    return {path: blob for path, blob in files.items() if not is_reserved(path)}


def branch(request: Request, mission_id: str) -> str:
    """Name the branch that a change is applied to."""
    base, repository = request.base, request.specification.repository
    merges = base and repository and repository.apply == "merge" and base.branch
    return merges.removeprefix("refs/heads/") if merges else f"mission/{mission_id}"
