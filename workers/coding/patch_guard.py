"""The guard: what a patch may touch and hold, whatever the tests say."""

import os
import re
from collections.abc import Iterator, Mapping
from functools import cache
from itertools import dropwhile, islice

from mission.domain.check_kinds.check_kind import evidence
from mission.domain.paths import globs
from mission.domain.plans import Patch, Step
from mission.domain.records import Evidence
from mission.system.git import ABSENT, LINK, SUBMODULE
from workers.coding import worktree
from workers.coding.patch_capture import MOST_BYTES, MOST_FILES
from workers.coding.protection import Protection
from workers.job_context import BaseJobContext
from workers.revision import Edit, Revision

MOST_NAMED = 20
# Those with a telling prefix. The guessers, which go by entropy or a nearby word, would refuse honest patches.
DETECTORS = (
    *("AWS Access Key", "Azure Storage Account access key", "GitHub Token", "GitLab Token", "NPM tokens"),
    *("OpenAI Token", "Private Key", "PyPI Token", "SendGrid API Key", "Slack Token", "Stripe Access Key"),
)
# Some patterns take quadratic time, so text is searched in overlapping windows.
WINDOW, STRIDE = 2000, 1500


def check_patch(context: BaseJobContext) -> Evidence:
    step, files = context.step, context.files
    assert step and step.patch
    if files[step.patch].size > MOST_BYTES:
        return evidence("failed", f"the patch is over {MOST_BYTES // 2**20} MB")
    with context.revision({patch: files[patch.path] for patch in step.patches}) as upstream:
        before = upstream.tree
        if not step.combines:
            upstream.apply(context.worker.scratch, {Patch(step.id, step.patch): files[step.patch]})
            return _judge(context, step, upstream, before)
    with context.revision() as combined:
        if combined.tree != before:
            return evidence("failed", "this is not what the tasks' own patches add up to")
        return _judge(context, step, combined, combined.base_tree)


def _judge(context: BaseJobContext, step: Step, at: Revision, before: str) -> Evidence:
    edits = at.edits(before)
    # A task with checks of its own, such as a formatter, may rightly find nothing to do.
    if not edits and not any(check.kind.counts for check in step.task.checks):
        return evidence("failed", "the patch is empty: no file was changed, or only ignored ones")
    if len(edits) > MOST_FILES:
        return evidence("failed", f"it changes over {MOST_FILES:,} files")
    with worktree.setup_products(context) as made:
        protection, scope = Protection(context.mission.request, at, before, made), globs(step.task.edits or ["./"])

        def faults(edit: Edit) -> Iterator[str]:
            for path in sorted(edit.paths):
                if not scope.match_file(path):
                    yield f"`{path}` is outside `edits` ({', '.join(step.task.edits)})"
            yield from protection.faults(edit)
            yield from _contents(at, edit, context.worker.known_secrets)

        found = _size(at, edits) or list(islice((fault for edit in edits for fault in faults(edit)), MOST_NAMED))
    if found:
        return evidence("failed", "\n".join(found))
    if not step.combines:
        return evidence("passed", f"files changed: {len(edits)}")
    diff = at.git("diff-tree", "--stat", "-p", "-M", before, at.tree).decode(errors="backslashreplace")
    return evidence("passed", diff, changed=at.changed(before))


def _size(at: Revision, edits: list[Edit]) -> list[str]:
    """Refuse a change that adds too much. A small patch can unpack into a great deal."""

    def total(blobs: Iterator[str]) -> int:
        asked = "".join(f"{blob}\n" for blob in blobs).encode()
        sizes = at.git("cat-file", "--batch-check=%(objectsize)", stdin=asked).splitlines()
        return sum(int(size) for size in sizes if size.isdigit())

    growth = total(edit.blob for edit in edits) - total(edit.old_blob for edit in edits)
    return [f"it adds over {MOST_BYTES // 2**20} MB to the repository"] if growth > MOST_BYTES else []


def _contents(at: Revision, edit: Edit, secrets: Mapping[str, str]) -> Iterator[str]:
    if edit.path != os.fsencode(edit.path).decode(errors="replace") or re.search(r"[\x00-\x1f\x7f]", edit.path):
        yield f"the name {edit.path!a} is not plain UTF-8 text"
    if edit.mode == SUBMODULE:
        yield f"`{edit.path}` is a submodule, and those are not supported"
    elif edit.mode == LINK and _leaves(edit.path, target := os.fsdecode(at.read(edit.blob))):
        yield f"`{edit.path}` is a link that may lead out of the tree, to {target}"
    elif edit.mode != ABSENT and (kind := _secret(os.fsdecode(at.added(edit)), secrets)):
        yield f"`{edit.path}` holds a secret ({kind})"


def _leaves(path: str, target: str) -> bool:
    """Whether a link may lead out of the tree. So may a `..` after a name, as that name may be a link too."""
    parts = [part for part in target.split("/") if part not in ("", ".")]
    names = list(dropwhile(lambda part: part == "..", parts))
    climbs = len(parts) - len(names)
    return target.startswith("/") or climbs > path.count("/") or not {"..", ".git"}.isdisjoint(map(str.lower, names))


def _secret(text: str, secrets: Mapping[str, str]) -> str | None:
    if name := next((name for name, value in secrets.items() if value in text), None):
        return name
    windows = (text[start : start + WINDOW] for start in range(0, len(text), STRIDE))
    return next((kind for window in windows for kind, pattern in _patterns() if pattern.search(window)), None)


@cache
def _patterns() -> list[tuple[str, re.Pattern[str]]]:
    # Slow to load, and most verifiers never see a patch.
    from detect_secrets.core.plugins.util import get_mapping_from_secret_type_to_class

    classes: Mapping[str, type] = get_mapping_from_secret_type_to_class()
    known = [(kind, pattern) for kind in DETECTORS for pattern in classes[kind]().denylist]
    return [*known, ("Anthropic API Key", re.compile(r"sk-ant-[a-z]+\d\d-[\w-]{40}"))]
