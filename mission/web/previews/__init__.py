"""Previews stored files for a page. These are workers' bytes, and are never taken as markup."""

import base64
import codecs
from collections import ChainMap
from pathlib import PurePosixPath
from typing import Literal, NamedTuple
from urllib.parse import urlencode

from mission.artifacts import CorruptArtifact, Store
from mission.domain.records import Blob, Files
from mission.domain.text import is_binary, storable
from mission.domain.values import digest
from mission.web.previews import json_text, markdown, tables

LARGEST_IMAGE = 2**21
MOST_ON_A_PAGE = 2**23
MOST_PREVIEWS = 10
# A document could otherwise name a tiny image thousands of times, and each would be read.
BYTES_A_QUERY_COUNTS_AS = 2**14
# A browser runs nothing in an SVG that it shows as an image.
IMAGES = {".png": "png", ".jpg": "jpeg", ".jpeg": "jpeg", ".gif": "gif", ".webp": "webp", ".svg": "svg+xml"}
MARKDOWN = (".md", ".markdown")
UTF_16 = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


class Size(NamedTuple):
    bytes: int
    rows: int


# In a list of files, and on a file's own page.
SMALL, LARGE = Size(2**16, 100), Size(2**18, 1000)


class Preview(NamedTuple):
    kind: Literal["image", "markdown", "table", "diff", "text", "none"]
    # A data URL, HTML, a table, text, or why there is none.
    content: str | tables.Table
    # Where the part that isn't shown starts in the file, if there is one.
    rest: int | None = None
    # Whether it is shown in another way than as its stored text.
    is_laid_out: bool = False

    @property
    def is_small(self) -> bool:
        """Whether it is sure to fit its box."""
        if isinstance(self.content, tables.Table) or self.kind in ("image", "markdown"):
            return False
        return len(self.content) < 400 and self.content.count("\n") < 8


class Previews:
    """Previews one page's files, up to a total size. A document may refer to its neighbours, and to `delivered`."""

    def __init__(self, store: Store, mission_id: str, delivered: Files, live: bool = True) -> None:
        self._store, self._bytes_left = store, MOST_ON_A_PAGE
        self._mission_id, self._delivered, self._live = mission_id, delivered, live

    def listing(
        self, files: Files, previewed: bool, neighbours: Files, as_text: bool
    ) -> list[tuple[str, Blob, Preview | None]]:
        """List the files by path, and preview the first few of them."""
        most = MOST_PREVIEWS if previewed else 0
        return [
            (path, blob, self.preview(path, blob, neighbours, as_text=as_text) if index < most else None)
            for index, (path, blob) in enumerate(sorted(files.items()))
        ]

    def address(self, path: str, blob: Blob, **query: object) -> str:
        """Return the address of a file's own page, or in a report that of its place there."""
        if not self._live:
            return f"#file-{digest([storable(path), blob.sha256])[:16]}"
        return f"/missions/{self._mission_id}/files/{blob.sha256}?{urlencode({'path': storable(path), **query})}"

    def preview(
        self, path: str, blob: Blob, neighbours: Files, size: Size = SMALL, start: int = 0, as_text: bool = False
    ) -> Preview:
        """Preview the part of a file that starts at the byte `start`."""
        suffix = PurePosixPath(path).suffix.lower()
        if not blob.size:
            return Preview("none", "It is empty.")
        try:
            if suffix in IMAGES and not as_text:
                return Preview("image", self._image(suffix, blob), is_laid_out=suffix == ".svg")
            data = self._read(blob, start, size.bytes)
            is_cut = start + len(data) < blob.size
            if data.startswith(UTF_16) and len(data) == blob.size:
                # Its positions aren't those of the file, so it is shown at once.
                data, size = data.decode("utf-16", "backslashreplace").encode(), size._replace(rows=len(data))
            if is_binary(data) if as_text else b"\0" in data:
                return Preview("none", "It is not text in UTF-8.")
            data = _whole_lines(data) if is_cut else data
            rest = start + len(data) if is_cut else None
            if suffix in tables.SUFFIXES and not as_text:
                opening = self._read(blob, 0, SMALL.bytes) if start else None
                if table := tables.read(suffix, data, opening, size.rows, is_cut):
                    rest = start + table.end if table.end < len(data) else rest
                    return Preview("table", table, rest, is_laid_out=True)
            text = data.decode("utf-8" if start else "utf-8-sig", "backslashreplace")
            if suffix in MARKDOWN and not as_text and markdown.has_few_cells(text):
                stored = _Stored(self, ChainMap(neighbours, self._delivered))
                return Preview("markdown", markdown.render(text, path, blob.sha256[:8], stored), rest, is_laid_out=True)
        except (CorruptArtifact, _TooLarge) as error:
            return Preview("none", str(error))
        if (
            suffix == ".json"
            and not (as_text or start or is_cut)
            and (indented := json_text.indent(text, 4 * size.bytes))
        ):
            return Preview("text", indented, is_laid_out=True)
        return Preview("diff" if suffix in (".diff", ".patch") else "text", text, rest)

    def image(self, path: str, blob: Blob) -> str | None:
        """Return a stored image as a data URL, or None if it is none or can't be shown."""
        suffix = PurePosixPath(path).suffix.lower()
        self._bytes_left -= BYTES_A_QUERY_COUNTS_AS
        try:
            return self._image(suffix, blob) if suffix in IMAGES else None
        except (CorruptArtifact, _TooLarge):
            return None

    def _image(self, suffix: str, blob: Blob) -> str:
        if blob.size > LARGEST_IMAGE:
            raise _TooLarge("It is too large to show here.")
        return f"data:image/{IMAGES[suffix]};base64,{base64.b64encode(self._read(blob, 0, blob.size)).decode()}"

    def _read(self, blob: Blob, start: int, size: int) -> bytes:
        if (size := min(size, blob.size - start)) > self._bytes_left:
            raise _TooLarge("This page has no room left to show it.")
        self._bytes_left -= max(size, 0)
        found, position = b"", 0
        for piece in self._store.read(blob):
            found += piece[max(start - position, 0) :]
            position += len(piece)
            # A part that ends the file is read to the very end, where its hash is checked.
            if start + size <= position < blob.size:
                break
        return found[:size]


class _TooLarge(Exception):
    pass


class _Stored(NamedTuple):
    """The files that a document may refer to."""

    previews: Previews
    files: ChainMap[str, Blob]

    def address(self, path: str) -> str | None:
        return self.previews.address(path, self.files[path]) if path in self.files else None

    def image(self, path: str) -> str | None:
        return self.previews.image(path, self.files[path]) if path in self.files else None


def _whole_lines(data: bytes) -> bytes:
    """Drop a last line that was cut, or if that is most of the data, only a last character that was."""
    if (end := data.rfind(b"\n") + 1) > len(data) // 2:
        return data[:end]
    return data[: codecs.utf_8_decode(data, "ignore", False)[1]]
