"""Previews stored files for a page."""

import base64
import json
from contextlib import suppress
from pathlib import PurePosixPath
from typing import Literal, NamedTuple

from markdown_it import MarkdownIt
from markupsafe import Markup
from mdit_py_plugins.footnote import footnote_plugin

from mission.artifacts import CorruptArtifact, Store
from mission.domain.records import Blob, Files
from mission.domain.text import safe

LARGEST_TEXT = 2**16
LARGEST_IMAGE = 2**21
MOST_ON_A_PAGE = 2**23
MOST_CELLS = 20_000
MOST_PREVIEWS = 10
# A browser runs nothing in an SVG that it shows as an image.
IMAGES = {".png": "png", ".jpg": "jpeg", ".jpeg": "jpeg", ".gif": "gif", ".webp": "webp", ".svg": "svg+xml"}


class Preview(NamedTuple):
    kind: Literal["image", "markdown", "diff", "text", "none"]
    # A data URL, HTML, text, or why there is none.
    content: str
    cut: bool = False


class Previews:
    """Previews one page's files, up to a total size. These are workers' bytes, and are never taken as markup."""

    def __init__(self, store: Store) -> None:
        self._store, self._bytes_left = store, MOST_ON_A_PAGE

    def listing(self, files: Files, previewed: bool) -> list[tuple[str, Blob, Preview | None]]:
        """List the files by path, and preview the first few of them."""
        return [
            (path, blob, self._preview(path, blob) if previewed and index < MOST_PREVIEWS else None)
            for index, (path, blob) in enumerate(sorted(files.items()))
        ]

    def _preview(self, path: str, blob: Blob) -> Preview:
        suffix = PurePosixPath(path).suffix.lower()
        wanted = blob.size if suffix in IMAGES else min(blob.size, LARGEST_TEXT)
        if not blob.size or wanted > min(LARGEST_IMAGE, self._bytes_left):
            return Preview("none", "It is too large to show here." if blob.size else "It is empty.")
        self._bytes_left -= wanted
        try:
            start = self._read_start(blob, wanted)
        except CorruptArtifact as error:
            return Preview("none", str(error))
        if suffix in IMAGES:
            return Preview("image", f"data:image/{IMAGES[suffix]};base64,{base64.b64encode(start).decode()}")
        if b"\0" in start:
            return Preview("none", "It is not text.")
        text, cut = start.decode("utf-8-sig", "replace"), wanted < blob.size
        if suffix in (".md", ".markdown") and _has_few_cells(text):
            return Preview("markdown", _markdown(text, blob.sha256[:8]), cut)
        if suffix == ".json" and "\n" not in text.strip():
            with suppress(ValueError, RecursionError):
                text = json.dumps(json.loads(text), indent=2, ensure_ascii=False)
                text, cut = text[:LARGEST_TEXT], len(text) > LARGEST_TEXT
        return Preview("diff" if suffix in (".diff", ".patch") else "text", text, cut)

    def _read_start(self, blob: Blob, size: int) -> bytes:
        found = b""
        for piece in self._store.read(blob):
            found += piece
            # A file that is shown whole is read to its end, where its hash is checked.
            if size < blob.size and len(found) >= size:
                break
        return found[:size]


def _has_few_cells(text: str) -> bool:
    # Each row of a table is filled out to the width of its widest, so a few bytes could make a great many cells.
    lines = text.splitlines()
    return len(lines) * max((line.count("|") for line in lines), default=0) <= MOST_CELLS


def _markdown(text: str, name: str) -> Markup:
    # HTML is escaped, and an image is only named, so that opening a page fetches nothing.
    parser = MarkdownIt("js-default").use(footnote_plugin)
    # A link by reference would repeat its address, however long, at each use.
    parser.disable("reference")
    parser.add_render_rule(
        "image", lambda _, tokens, at, *rest: Markup("<em>[image: {}]</em>").format(tokens[at].content)
    )
    environment = {"docId": name}
    tokens = parser.parse(safe(text), environment)
    for token in tokens:
        token.attrs.pop("style", None)
        if token.type in ("heading_open", "heading_close"):
            # Below the page's own headings.
            token.tag = f"h{min(int(token.tag[1]) + 3, 6)}"
    return Markup(parser.renderer.render(tokens, parser.options, environment))
