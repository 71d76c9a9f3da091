"""The names that a change to a repository uses. It travels as patches, under paths that no plan may use."""

from mission.domain.paths import within
from mission.domain.plans import Request
from mission.domain.records import Files

# The ids of the two tasks that close a change.
REVIEW, APPLY = "combined-review", "apply"
PATCHES, COMBINED = "mission-patches/", "change.patch"
# For `mission check`: the patch that its task is given, and the project's settings.
EXISTING, SETTINGS_FILE = "existing-change.patch", ".mission.yaml"

# Untracked files that are no part of a change.
CACHES = (
    *("__pycache__/", ".pytest_cache/", ".mypy_cache/", ".ruff_cache/", ".hypothesis/", ".tox/", ".nox/", ".venv/"),
    *("*.egg-info/", ".coverage", ".coverage.*", "node_modules/", ".nyc_output/", ".eslintcache", ".DS_Store"),
    ".aider*",
)
MOST_FILES = 2000
MOST_BYTES = 10 * 2**20


def is_reserved(path: str) -> bool:
    return within(path, COMBINED) or within(path, PATCHES)


def without_patches(files: Files) -> Files:
    return {path: blob for path, blob in files.items() if not is_reserved(path)}


def only_patches(files: Files) -> Files:
    """Select the patches, in an order in which they apply."""
    return {path: files[path] for path in sorted(files) if is_reserved(path)}


def is_cut(diff: str) -> bool:
    """Whether a check's output lacks the middle of its diff. No line of a diff starts with a bracket."""
    return "\n[...]\n" in diff


def branch(request: Request, mission_id: str) -> str:
    """Name the branch that a change is applied to."""
    base, repository = request.base, request.specification.repository
    merges = base and repository and repository.apply == "merge" and base.branch
    if merges:
        return merges.removeprefix("refs/heads/")
    return f"mission/{request.names.branch}-{mission_id[:8]}" if request.names else f"mission/{mission_id}"


def commit_message(request: Request, mission_id: str) -> str:
    text = request.names.message if request.names else request.specification.objective.strip()
    return f"{text}\n\nMission: {mission_id}\n"
