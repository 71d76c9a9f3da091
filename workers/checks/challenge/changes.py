"""Makes the damaged copies of a change: each hunk of its source taken back alone, then its changed lines altered."""

import re
from collections.abc import Iterator
from itertools import islice
from random import Random
from typing import NamedTuple

from pathspec import GitIgnoreSpec

from mission.domain.text import listed
from mission.system.git import ABSENT
from workers.coding import inline_tests
from workers.coding.split import Split
from workers.damage.source import Source
from workers.damage.splices import in_turn, quoted
from workers.patched_repo import Edit, Overlay, PatchedRepo, TreeEntry

MOST_HUNKS = 40
MOST_ALTERATIONS = 20
LARGEST_SOURCE_BYTES = 2**20
MOST_NAMED = 5
HUNK = re.compile(rb"^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@", re.MULTILINE)
PROSE = GitIgnoreSpec.from_lines(
    "*.md *.rst *.adoc changelog changelog.txt changes changes.txt news authors readme changelog.d/".split()  # noqa: SIM905
)


class DamagedTree(NamedTuple):
    change: str
    lines: str
    overlay: Overlay
    is_hunk: bool


class Hunk(NamedTuple):
    edit: Edit
    # The two versions of the file and the hunk's lines in each, which count from 0. Without them it is the whole edit.
    old: Source | None = None
    new: Source | None = None
    removed: range = range(0)
    added: range = range(0)

    @property
    def is_prose(self) -> bool:
        """Whether it changes only documents, comments or empty lines, which no test is meant to hold."""
        if PROSE.match_file(self.edit.path.lower()):
            return True
        old, new = self.old, self.new
        return bool(old and new and old.without_comments(self.removed) == new.without_comments(self.added))

    @property
    def lines(self) -> str:
        return _place(self.edit.path, self.added) if self.new else self.edit.path


class Selection(NamedTuple):
    trees: list[DamagedTree]
    # How many hunks are over the limit.
    untried: int
    left_out: list[str]


def damages(split: Split) -> Selection:
    """Choose the damaged trees. The same change always gets the same."""
    sources = [edit for edit in split.edits if split.changed_tests.isdisjoint(edit.paths)]
    found = [hunk for edit in sources for hunk in _hunks(split, edit)]
    random, prose = Random(0), [hunk.is_prose for hunk in found]
    # A change that is all prose is judged by checks on prose.
    hunks = [hunk for hunk, is_prose in zip(found, prose, strict=True) if not is_prose] or found
    skipped = [hunk.lines for hunk, is_prose in zip(found, prose, strict=True) if is_prose and not all(prose)]
    left_out = {"documents and comments": skipped, "the tests themselves": sorted(split.changed_tests)}
    chosen = [hunks[index] for index in sorted(random.sample(range(len(hunks)), min(len(hunks), MOST_HUNKS)))]
    trees = [_taken_back(split, hunk) for hunk in chosen]
    lines = [(hunk, number) for hunk in chosen for number in hunk.added]
    altered = in_turn(*(_altered(hunk, number, random) for hunk, number in random.sample(lines, len(lines))))
    trees += islice(_distinct(altered, trees), MOST_ALTERATIONS)
    notes = [f"{what} ({listed(places, MOST_NAMED)})" for what, places in left_out.items() if places]
    return Selection(trees, len(hunks) - len(chosen), notes)


def _place(path: str, lines: range) -> str:
    return f"{path}:{lines.start + 1}" + f"-{lines.stop}" * (len(lines) > 1)


def _hunks(split: Split, edit: Edit) -> Iterator[Hunk]:
    repo = split.repo
    if edit.mode == ABSENT or edit.blob == edit.old_blob or not edit.mode.startswith("100"):
        yield Hunk(edit)
        return
    # The tests inside a source file stay as the change has them.
    mixed = split.base_source.get(edit.old_path)
    old, new = mixed.content if mixed and mixed.content is not None else repo.read(edit.old_blob), repo.read(edit.blob)
    if max(len(old), len(new)) > LARGEST_SOURCE_BYTES or b"\0" in old + new:
        yield Hunk(edit)
        return
    versions = Source(edit.old_path, old), Source(edit.path, new)
    for removed, added in _differences(repo, old, edit.blob) if old or new else [(range(0), range(0))]:
        yield Hunk(edit, *versions, removed, added)


def _differences(repo: PatchedRepo, old: bytes, new_blob: str) -> Iterator[tuple[range, range]]:
    def lines(first: bytes, count: bytes) -> range:
        # An empty side is numbered by the line before it.
        start = int(first) - (count != b"0")
        return range(start, start + int(count or 1))

    old_blob = repo.git.line("hash-object", "-w", "--stdin", stdin=old)
    for numbers in HUNK.findall(repo.git("diff", "--text", "--unified=0", old_blob, new_blob)):
        yield lines(*numbers[:2]), lines(*numbers[2:])


def _with_lines(hunk: Hunk, lines: range, replacement: list[str]) -> Overlay:
    assert hunk.new
    text = "".join([*hunk.new.lines[: lines.start], *replacement, *hunk.new.lines[lines.stop :]])
    return {hunk.edit.path: TreeEntry(hunk.edit.mode, "", text.encode(errors="surrogateescape"))}


def _taken_back(split: Split, hunk: Hunk) -> DamagedTree:
    edit, old, new = hunk.edit, hunk.old, hunk.new
    if not (old and new) or (edit.old_mode == ABSENT and len(hunk.added) == len(new.lines)):
        overlay = {path: split.before[path] for path in sorted(edit.paths)}
        return DamagedTree(f"the change to {edit.path} is taken back", hunk.lines, overlay, is_hunk=True)
    restored = old.lines[hunk.removed.start : hunk.removed.stop]
    shown = new.lines[hunk.added.start : hunk.added.stop] or restored
    what = f"the {'hunk' if hunk.added else 'removal'} at {hunk.lines} is taken back ({quoted(' '.join(shown))})"
    return DamagedTree(what, hunk.lines, _with_lines(hunk, hunk.added, restored), is_hunk=True)


def _altered(hunk: Hunk, number: int, random: Random) -> Iterator[DamagedTree]:
    assert hunk.new
    line, versions = range(number, number + 1), list(islice(hunk.new.alterations(number), 100))
    path, before = hunk.edit.path, hunk.new.lines[number]
    place, original = _place(path, line), hunk.new.data
    for after in random.sample(versions, len(versions)):
        # A long line is shown from just before the alteration.
        same = next((index for index, (a, b) in enumerate(zip(before, after, strict=False)) if a != b), 0)
        start = max(same - 30, 0) if len(before.strip()) > 58 else 0
        what = f"{quoted(before[start:])} " + (f"becomes {quoted(after[start:])}" if after else "is dropped")
        overlay = _with_lines(hunk, line, [after])
        # To break a test that lies inside the source shows nothing.
        if inline_tests.with_tests_of(path, overlay[path].content or b"", original) != original:
            yield DamagedTree(f"{what} at {place}", place, overlay, is_hunk=False)


def _distinct(trees: Iterator[DamagedTree], earlier: list[DamagedTree]) -> Iterator[DamagedTree]:
    seen = {tuple(each.overlay.items()) for each in earlier}
    for each in trees:
        if (key := tuple(each.overlay.items())) not in seen:
            seen.add(key)
            yield each
