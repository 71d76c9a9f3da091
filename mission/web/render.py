"""Renders the pages. Every value is escaped, and cleared of characters that could hide or reorder text."""

import base64
import hashlib
import json
from contextlib import suppress
from datetime import UTC
from pathlib import Path, PurePosixPath
from typing import Literal, NamedTuple
from urllib.parse import quote

import jinja2
from markdown_it import MarkdownIt
from markupsafe import Markup
from mdit_py_plugins.footnote import footnote_plugin

from mission.artifacts import CorruptArtifact, Store
from mission.domain.records import Blob, Files
from mission.domain.templates import as_text
from mission.domain.text import one_line, safe
from mission.domain.variables import describe
from mission.rules.verification.evaluation import STOPS
from mission.service import Service
from mission.service.dashboard import MOST_DRAWN, PageData, Search
from mission.views.status import AUTHORS
from mission.web import graph_layout

LARGEST_TEXT = 2**16
LARGEST_IMAGE = 2**21
MOST_ON_A_PAGE = 2**23
MOST_CELLS = 20_000
MOST_FILES = 50
MOST_PREVIEWS = 10
# A browser runs nothing in an SVG that it shows as an image.
IMAGES = {".png": "png", ".jpg": "jpeg", ".jpeg": "jpeg", ".gif": "gif", ".webp": "webp", ".svg": "svg+xml"}
STATIC = Path(__file__).with_name("static")
# Each tone has a sign of its own beside its colour.
SIGNS = {"good": "✓", "bad": "✕", "busy": "▸", "wait": "!", "idle": "○", "off": "-"}
TONES = {
    **dict.fromkeys(["verified", "completed", "done", "passed", "present"], "good"),
    **dict.fromkeys(["failed", "error", "missing", "lost", "absent", "objective_failed", "task_failed"], "bad"),
    **dict.fromkeys(["budget_exhausted", "timed_out", "faulty"], "bad"),
    **dict.fromkeys(["running", "claimed", "reported"], "busy"),
    **dict.fromkeys(["blocked", "held", "asked", "deferred", "stopping"], "wait"),
    **dict.fromkeys(["cancelled", "fenced", "released", "skipped"], "off"),
}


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
        """List the first files by path, and preview the first few of them."""
        return [
            (path, blob, self._preview(path, blob) if previewed and index < MOST_PREVIEWS else None)
            for index, (path, blob) in enumerate(sorted(files.items())[:MOST_FILES])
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


def page(template: str, data: PageData, **more: object) -> str:
    return TEMPLATES.get_template(f"{template}.html").render({"live": True} | data | more)


def mission_page(service: Service, mission_id: str, search: Search, limit: int, **more: object) -> str:
    data = service.dashboard.mission(mission_id, search, limit)
    drawing = graph_layout.draw(data["needs"]) if data["needs"] else None
    return page("mission", data, drawing=drawing, previews=Previews(service.read.store), **more)


def report(service: Service, mission_id: str) -> str:
    """Render a mission's page as one file, with its style inside it and no script."""
    style = (STATIC / "style.css").read_text("utf-8")
    allowed = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    return mission_page(service, mission_id, Search(), MOST_DRAWN, live=False, style=Markup(style), style_hash=allowed)


def _inline_code(message: str) -> Markup:
    """Show as code what a message puts in backticks."""
    parts = enumerate(message.split("`"))
    return Markup().join(Markup("<code>{}</code>").format(part) if index % 2 else part for index, part in parts)


def _sanitise(value: object) -> object:
    if isinstance(value, str):
        return Markup(safe(value)) if isinstance(value, Markup) else safe(value)
    return "" if value is None else value


def _duration(seconds: float) -> str:
    for unit, size in (("d", 86400), ("h", 3600), ("min", 60), ("s", 1)):
        if seconds >= size:
            return f"{seconds / size:.1f} {unit}"
    return f"{seconds * 1000:.0f} ms"


TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("mission.web"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    finalize=_sanitise,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.globals |= {"SIGNS": SIGNS, "STOPS": STOPS, "AUTHORS": AUTHORS}
TEMPLATES.filters |= {"duration": _duration, "one_line": one_line, "inline_code": _inline_code, "count": "{:,}".format}
TEMPLATES.filters |= {"params": describe, "as_text": as_text}
TEMPLATES.filters["tone"] = lambda state: TONES.get(state, "idle")
TEMPLATES.filters["utc"] = lambda at: f"{at.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"
TEMPLATES.filters["segment"] = lambda text: quote(safe(text), safe="")
