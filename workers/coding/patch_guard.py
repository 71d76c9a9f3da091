"""The guard: checks what a patch touches and holds, whatever the tests say."""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from itertools import dropwhile, islice

from mission.domain.change import MOST_BYTES, MOST_FILES
from mission.domain.check_kinds.check_kind import evidence
from mission.domain.mission_file import Task
from mission.domain.paths import globs
from mission.domain.plans import Patch, Step
from mission.domain.records import Evidence
from mission.system.git import ABSENT, LINK
from mission.system.merging import CONFLICT_MARKER
from workers.coding import exceptions
from workers.coding.linked_files import linked_file_faults
from workers.coding.protection import Protection
from workers.coding.setup import cached_setup
from workers.context import BaseJobContext
from workers.patched_repo import Edit, PatchedRepo

# Only detect-secrets' known formats. Its detectors that go by entropy or a nearby word would refuse honest patches.
DETECTORS = (
    *("AWS Access Key", "Azure Storage Account access key", "GitHub Token", "GitLab Token", "NPM tokens"),
    *("OpenAI Token", "Private Key", "PyPI Token", "SendGrid API Key", "Slack Token", "Stripe Access Key"),
)
# Some patterns take quadratic time, so text is searched in overlapping windows.
WINDOW, STRIDE = 2000, 1500


def check_patch(context: BaseJobContext) -> Evidence:
    """Check a task's own patch, or else the combined one, which has to equal the sum of the tasks' patches."""
    step, files = context.step, context.files
    assert step and step.patch
    if files[step.patch].size > MOST_BYTES:
        return evidence("failed", f"the patch is over {MOST_BYTES // 2**20} MB")
    with context.repo({patch: files[patch.path] for patch in step.patches}) as upstream:
        before = upstream.tree
        if not step.combines:
            upstream.apply(context.worker.scratch, {Patch(step.id, step.patch): files[step.patch]})
            return _judge(context, step, upstream, before)
    with context.repo() as combined:
        if combined.tree != before:
            return evidence("failed", "this is not what the tasks' own patches add up to")
        return _judge(context, step, combined, combined.base_tree)


def _judge(context: BaseJobContext, step: Step, repo: PatchedRepo, before: str) -> Evidence:
    edits = repo.edits(before)
    # A task with checks of its own, such as a formatter, may rightly find nothing to do.
    predecessor = context.mission.request.predecessor
    earlier = predecessor.work.get(step.id) if predecessor else None
    # So may one whose part of the change the base has gained since it was made.
    has_landed = earlier and earlier.landed and (step.patches or not step.complete)
    if not (edits or has_landed or any(check.kind.counts for check in step.task.checks)):
        return evidence("failed", "the patch is empty: no file was changed, or only ignored ones")
    if len(edits) > MOST_FILES:
        return evidence("failed", f"it changes over {MOST_FILES:,} files")
    with cached_setup(context) as setup:
        protection = Protection(context.mission.request, repo, before, setup)
        if _growth_bytes(repo, edits) > MOST_BYTES:
            return evidence("failed", f"it adds over {MOST_BYTES // 2**20} MB to the repository")
        of_edit = _edit_faults(step.task, repo, protection, context.worker.known_secrets)
        may_conflict = step.task.resume or predecessor

        def faults() -> Iterator[str]:
            yield from linked_file_faults(repo, edits)
            for edit in edits:
                yield from of_edit(edit)
                if may_conflict and CONFLICT_MARKER.search(repo.added(edit)):
                    yield f"`{edit.path}` still has the markers of a conflict"

        listed = [each for edit in edits for each in protection.exceptions(edit)]
        found = exceptions.conclude(context, list(islice(faults(), exceptions.MOST_NAMED)), others=listed)
    if found.against:
        return found
    if not step.combines:
        return found.model_copy(update={"output": f"files changed: {len(edits)}"})
    return found.model_copy(update={"output": _diff(repo, before), "changed": repo.changed(before)})


def _edit_faults(
    task: Task, repo: PatchedRepo, protection: Protection, secrets: Mapping[str, str]
) -> Callable[[Edit], Iterator[str]]:
    scope = globs(task.edits or ["./"])

    def faults(edit: Edit) -> Iterator[str]:
        outside = (path for path in sorted(edit.paths) if not scope.match_file(path))
        yield from (f"`{path}` is outside `edits` ({', '.join(task.edits)})" for path in outside)
        yield from protection.faults(edit)
        yield from _content_faults(repo, edit, secrets)

    return faults


def refused_edits(context: BaseJobContext, task: Task, repo: PatchedRepo, before: str, edits: list[Edit]) -> set[Edit]:
    """Select the edits that would each fail a patch, whatever else it holds."""
    request = context.mission.request
    assert request.specification.repository
    with cached_setup(context) as setup:
        protection = Protection(request, repo, before, setup)
        faults = _edit_faults(task, repo, protection, context.worker.known_secrets)
        refused = {edit for edit in edits if any(faults(edit))}
        if request.specification.repository.exceptions != "ask":
            refused |= {edit for edit in edits if any(protection.exceptions(edit))}
    has_linked = any(linked_file_faults(repo, edits))
    return refused | {edit for edit in edits if has_linked and any(linked_file_faults(repo, [edit]))}


def check_setup(context: BaseJobContext) -> Evidence:
    """Leave it to the operator whether `setup` may run on a change to the files of `again_if`."""
    if not (edits := context.setup_edits(context.patches)):
        return evidence("passed", "the change leaves the files of `again_if` as they are")
    if context.setup_patches:
        return evidence("passed", "the operator has allowed it for these files, as they are here")
    with context.repo() as repo:
        others = sorted(edit.path for edit in repo.edits(repo.base_tree) if edit not in edits)
        diff = _diff(repo, repo.base_tree, *(path for edit in edits for path in edit.paths))
    return evidence(None, diff + f"\n`setup` may also run the rest of the change: {', '.join(others)}" * bool(others))


def _diff(repo: PatchedRepo, before: str, *paths: str) -> str:
    diff = repo.git("diff-tree", "--stat", "-p", "-M", before, repo.tree, "--", *paths)
    return diff.decode(errors="backslashreplace")


def _growth_bytes(repo: PatchedRepo, edits: list[Edit]) -> int:
    """Measure how much a change adds. A small patch can unpack into a great deal."""

    def total(blobs: Iterator[str]) -> int:
        asked = "".join(f"{blob}\n" for blob in blobs).encode()
        sizes = repo.git("cat-file", "--batch-check=%(objectsize)", stdin=asked).splitlines()
        return sum(int(size) for size in sizes if size.isdigit())

    return total(edit.blob for edit in edits) - total(edit.old_blob for edit in edits)


def _content_faults(repo: PatchedRepo, edit: Edit, secrets: Mapping[str, str]) -> Iterator[str]:
    if edit.path != os.fsencode(edit.path).decode(errors="replace") or re.search(r"[\x00-\x1f\x7f]", edit.path):
        yield f"the name {edit.path!a} is not plain UTF-8 text"
    if edit.mode == LINK and _may_escape(edit.path, target := os.fsdecode(repo.read(edit.blob))):
        yield f"`{edit.path}` is a link that may lead out of the tree, to {target}"
    elif edit.mode != ABSENT and (kind := _find_secret(os.fsdecode(repo.added(edit)), secrets)):
        yield f"`{edit.path}` holds a secret ({kind})"


def _may_escape(path: str, target: str) -> bool:
    """Whether a link may lead out of the tree. So may a `..` after a name, as that name may be a link too."""
    parts = [part for part in target.split("/") if part not in ("", ".")]
    names = list(dropwhile(lambda part: part == "..", parts))
    climbs = len(parts) - len(names)
    return target.startswith("/") or climbs > path.count("/") or not {"..", ".git"}.isdisjoint(map(str.lower, names))


def _find_secret(text: str, secrets: Mapping[str, str]) -> str | None:
    if name := next((name for name, value in secrets.items() if value in text), None):
        return name
    windows = (text[start : start + WINDOW] for start in range(0, len(text), STRIDE))
    return next((kind for window in windows for kind, pattern in _secret_patterns() if pattern.search(window)), None)


@cache
def _secret_patterns() -> list[tuple[str, re.Pattern[str]]]:
    # Slow to load, and most verifiers never see a patch.
    from detect_secrets.core.plugins.util import get_mapping_from_secret_type_to_class

    classes: Mapping[str, type] = get_mapping_from_secret_type_to_class()
    known = [(kind, pattern) for kind in DETECTORS for pattern in classes[kind]().denylist]
    return [*known, ("Anthropic API Key", re.compile(r"sk-ant-[a-z]+\d\d-[\w-]{40}"))]
