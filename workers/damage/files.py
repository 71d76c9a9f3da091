"""Damages a deliverable's file or folder. It tells each file's kind, and itself damages what is not text."""

import codecs
import posixpath
from collections.abc import Callable, Iterator
from itertools import islice
from random import Random
from typing import NamedTuple

from mission.domain.paths import without_folders
from mission.domain.records import EMPTY, Blob, Files
from workers.damage import json_values, tables, text
from workers.damage.splices import Splice, in_turn, quoted

MOST_COPIES = 20
MOST_FIELDS = 60
# Of a larger file, only this much of the start is read as text.
MOST_READ_BYTES = 2**22
TABLES = (".csv", ".tsv", ".tab", ".psv")
MARKDOWN = (".md", ".markdown")

# Reads up to a number of a file's bytes, from an offset.
Read = Callable[[Blob, int, int], bytes]


class Damage(NamedTuple):
    """Puts at `path` the bytes of `source`, with `new` in place of those from `start` to `end`."""

    change: str
    path: str
    # With None, the file is gone.
    source: Blob | None
    start: int = 0
    end: int = 0
    new: bytes = b""
    field: str | None = None


def damages(place: str, files: Files, read: Read) -> list[Damage]:
    """Choose the damaged copies of a deliverable. The same bytes at the same place always get the same."""
    random, files = Random(place), without_folders(files)
    if place in files:
        sample = list(islice(_of_file(place, files[place], read, random), MOST_COPIES))
        return _with_every_field(sample, _of_fields(place, files[place], read, random))
    if not files:
        stray = posixpath.join(place, "stray.txt")
        return [Damage(f"a stray {quoted(stray)} is there", stray, EMPTY, new=f"{text.STRAY_LINE}\n".encode())]
    paths = random.sample(sorted(files), min(len(files), MOST_COPIES))
    inside = in_turn(*(_named(_of_file(path, files[path], read, random)) for path in paths))
    sample = list(islice(in_turn(inside, _of_folder(paths, files), inside), MOST_COPIES))
    return _with_every_field(sample, in_turn(*(_named(_of_fields(path, files[path], read, random)) for path in paths)))


def _with_every_field(sample: list[Damage], by_field: Iterator[Damage]) -> list[Damage]:
    """Add a wrong value for each column or key that has none. Checks that ignore one may catch the whole sample."""
    covered, added = {each.field for each in sample}, list[Damage]()
    for each in by_field:
        if len(added) == MOST_FIELDS:
            break
        if each.field not in covered:
            covered.add(each.field)
            added.append(each)
    return [*sample, *added]


def _of_fields(path: str, blob: Blob, read: Read, random: Random) -> Iterator[Damage]:
    def splices(content: str) -> Iterator[Splice]:
        if path.lower().endswith(TABLES):
            yield from tables.Table(content, random).each_field()
        elif _is_json(content):
            yield from json_values.Document(content, random).each_field()

    if b"\0" not in (head := read(blob, 0, MOST_READ_BYTES)):
        yield from _of_text(path, blob, head, splices)


def _is_json(content: str) -> bool:
    return content.lstrip().startswith(("{", "[")) and json_values.is_json(content)


def _named(found: Iterator[Damage]) -> Iterator[Damage]:
    return (each._replace(change=f"in {quoted(each.path)}, {each.change}") for each in found)


def _of_folder(paths: list[str], files: Files) -> Iterator[Damage]:
    # An output that is missing as a whole never reaches a check.
    gone = (Damage(f"{quoted(path)} is missing", path, None) for path in paths[::-1] if len(files) > 1)
    mixed_up = (
        Damage(f"{quoted(path)} has the content of {quoted(other)}", path, files[other])
        for path, other in zip(paths, paths[1:] + paths[:1], strict=True)
        if files[path].sha256 != files[other].sha256
    )
    copies = {path: "-old".join(posixpath.splitext(path)) for path in paths[:1]}
    stale = (
        Damage(f"a stray {quoted(copy)} is there too", copy, files[path])
        for path, copy in copies.items()
        if copy not in files
    )
    return in_turn(gone, mixed_up, stale)


def _of_file(path: str, blob: Blob, read: Read, random: Random) -> Iterator[Damage]:
    head = read(blob, 0, MOST_READ_BYTES)
    whole = [
        Damage("the file is empty", path, blob, 0, blob.size),
        Damage("the file stops halfway", path, blob, _halfway(head, blob.size), blob.size),
    ]
    if b"\0" in head:
        found = in_turn(_of_bytes(path, blob, read, random), whole)
    else:
        own = _of_text(path, blob, head, lambda content: _splices(path.lower(), content, random))
        found = in_turn(own, own, whole)
    # Copies are told apart by their words, as many a check rightly ignores the white space between them.
    is_text, seen = b"\0" not in head, set[object]()

    def content(start: int, end: int, new: bytes) -> object:
        if blob.size > len(head):
            return start, end, new
        copy = head[:start] + new + head[end:]
        return hash(b" ".join(copy.removeprefix(codecs.BOM_UTF8).split()) if is_text else copy)

    seen.add(content(0, 0, b""))
    for each in found:
        differs = each.end - each.start != len(each.new) or read(blob, each.start, len(each.new)) != each.new
        if differs and (key := content(each.start, each.end, each.new)) not in seen:
            seen.add(key)
            yield each


def _halfway(head: bytes, size: int) -> int:
    """Find the start of a line near the middle, if there is one, as a writer that dies has mostly ended its line."""
    return (head.rfind(b"\n", 0, size // 2) + 1 if size // 2 < len(head) else 0) or size // 2


def _of_text(path: str, blob: Blob, head: bytes, splices: Callable[[str], Iterator[Splice]]) -> Iterator[Damage]:
    if blob.size > len(head):
        head = head[: head.rfind(b"\n") + 1] or head
    mark = len(codecs.BOM_UTF8) if head.startswith(codecs.BOM_UTF8) else 0
    # Bytes of another encoding come back as they were.
    content = head[mark:].decode(errors="surrogateescape")
    for change, start, end, new, field in splices(content):
        first, length = mark + len(_encoded(content[:start])), len(_encoded(content[start:end]))
        yield Damage(change, path, blob, first, first + length, _encoded(new), field)


def _encoded(content: str) -> bytes:
    return content.encode(errors="surrogateescape")


def _splices(name: str, content: str, random: Random) -> Iterator[Splice]:
    """Yield the damages of the file's own kind. A small file soon has no more, and then gets those of any text."""
    if name.endswith(TABLES):
        yield from tables.Table(content, random).damages()
    elif _is_json(content):
        yield from (found := list(islice(json_values.Document(content, random).damages(), 3 * MOST_COPIES)))
        if len(found) >= 5:
            return
    yield from text.damages(content, random, markdown=name.endswith(MARKDOWN))


def _of_bytes(path: str, blob: Blob, read: Read, random: Random) -> Iterator[Damage]:
    size, block = blob.size, max(1, min(blob.size // 8, 4096))
    yield Damage("its last byte is lost", path, blob, size - 1, size)
    for _ in range(MOST_COPIES):
        at = random.randrange(size)
        yield Damage(f"byte {at:,} is changed", path, blob, at, at + 1, bytes([read(blob, at, 1)[0] ^ 0xFF]))
        at = random.randrange(size - block + 1)
        stretch = f"bytes {at:,} to {at + block - 1:,}"
        yield Damage(f"{stretch} are zero", path, blob, at, at + block, bytes(block))
        yield Damage(f"{stretch} are dropped", path, blob, at, at + block)
        yield Damage(f"{stretch} are there twice", path, blob, at, at, read(blob, at, block))
