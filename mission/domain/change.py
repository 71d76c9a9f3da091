"""How a change to a repository travels: as patches among the tasks' outputs, under names that no plan may use."""

from collections.abc import Iterable

from pathspec import GitIgnoreSpec

from mission.domain.paths import under, within
from mission.domain.records import Files, Request

REVIEW, APPLY = "combined-review", "apply"
COMBINE_ADAPTER, APPLY_ADAPTER = "git-combine", "git-apply"
PATCHES, COMBINED = "mission-patches/", "change.patch"


def patch_path(task: str, editors_upstream: int) -> str:
    """A task has more editors upstream than any of them has, so sorting these gives an order in which they apply."""
    return f"{PATCHES}{editors_upstream:06}-{task}.patch"


def patch_author(path: str) -> str:
    return path.removeprefix(PATCHES).partition("-")[2].removesuffix(".patch")


def is_patch(path: str) -> bool:
    return within(path, COMBINED) or within(path, PATCHES)


def patches(files: Files) -> Files:
    """Those that lead from the base to a folder's tree, in order."""
    return under(files, COMBINED) or dict(sorted(under(files, PATCHES).items()))


def plain(files: Files) -> Files:
    return {path: blob for path, blob in files.items() if not is_patch(path)}


def branch(request: Request, mission_id: str) -> str:
    """The branch that a change is applied to."""
    base, repository = request.base, request.specification.repository
    merges = base and repository and repository.apply == "merge" and base.branch
    return merges.removeprefix("refs/heads/") if merges else f"mission/{mission_id}"


def globs(patterns: Iterable[str]) -> GitIgnoreSpec:
    """As in .gitignore, but always from the repository's top, so that `src/` doesn't also mean `vendor/src/`."""
    return GitIgnoreSpec.from_lines("**" if pattern == "./" else f"/{pattern}" for pattern in patterns)
