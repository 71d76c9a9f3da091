"""Renders a worker's Markdown. Its HTML is escaped, and opening the page fetches nothing that it names."""

import posixpath
import re
from collections.abc import Iterator
from typing import Protocol
from urllib.parse import unquote

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup, escape
from mdit_py_plugins.anchors.index import slugify, unique_slug
from mdit_py_plugins.footnote import footnote_plugin

from mission.domain.text import safe

MOST_CELLS = 20_000
OUTSIDE = re.compile(r"https?://|mailto:", re.IGNORECASE)
# A link by reference repeats its address and title at each use. So all links together get this many characters, and
# as many more as the document has.
LINK_CHARACTERS = 2**15
PARSER = MarkdownIt("js-default").use(footnote_plugin)


class Stored(Protocol):
    """The stored files that a document may refer to, by their paths."""

    def address(self, path: str) -> str | None: ...

    def image(self, path: str) -> str | None:
        """Return a data URL."""


def has_few_cells(text: str) -> bool:
    # Each row of a table is filled out to the width of its widest, so a few bytes could make a great many cells.
    blocks = (block.splitlines() for block in re.split(r"\n[ \t\r]*\n", text))
    return sum(len(lines) * max((line.count("|") for line in lines), default=0) for lines in blocks) <= MOST_CELLS


def render(text: str, path: str, name: str, stored: Stored) -> Markup:
    """Render the document at `path`. `name` sets its ids apart from those of others on the page."""
    environment = {"docId": name}
    tokens = PARSER.parse(safe(text), environment)
    links = _Links(path, name, stored, LINK_CHARACTERS + len(text))
    slugs: set[str] = set()
    suffixes: dict[str, int] = {}
    for index, token in enumerate(tokens):
        if style := token.attrs.pop("style", None):
            token.attrs["class"] = str(style).replace("text-align:", "align-")
        if token.type in ("heading_open", "heading_close"):
            # Below the page's own headings.
            token.attrs["class"], token.tag = f"level-{token.tag[1]}", f"h{min(int(token.tag[1]) + 3, 6)}"
        if token.type == "heading_open":
            token.attrs["id"] = f"md-{name}-{unique_slug(slugify(_words(tokens[index + 1])), slugs, suffixes)}"
        elif token.nesting < 0:
            token.attrs.clear()
        if token.children:
            token.children = list(links.resolve(token.children))
    return Markup(PARSER.renderer.render(tokens, PARSER.options, environment))


class _Links:
    def __init__(self, path: str, name: str, stored: Stored, room: int) -> None:
        self._folder, self._name, self._stored, self._room = posixpath.dirname(path), name, stored, room

    def resolve(self, tokens: list[Token]) -> Iterator[Token]:
        """Point each link and image at the stored file that it names. One that leads nowhere becomes text."""
        closing: list[str] = []
        for token in tokens:
            if token.type == "image":
                yield _html(self._image(str(token.attrs["src"]), _words(token), in_link=bool(closing)))
            elif token.type == "link_open":
                start, end = self._link(str(token.attrs["href"]))
                closing.append(end)
                yield _html(start)
            elif token.type == "link_close":
                yield _html(closing.pop())
            else:
                yield token

    def _link(self, target: str) -> tuple[str, str]:
        if not self._has_room(target):
            return "", ""
        if OUTSIDE.match(target):
            address: str | None = target
        elif target.startswith("#"):
            address = f"#md-{self._name}-{target[1:].lower()}"
        else:
            address = self._stored.address(self._path(target))
        if address and self._has_room(address):
            return f'<a href="{escape(address)}" rel="noreferrer">', "</a>"
        return (
            "",
            f' <span class="quiet">[{escape(unquote(target))}{"" if address else " is not among these files"}]</span>',
        )

    def _image(self, target: str, words: str, in_link: bool) -> str:
        if self._has_room(target):
            is_inline = target.startswith("data:image/")
            if source := target if is_inline else not OUTSIDE.match(target) and self._stored.image(self._path(target)):
                return f'<img src="{escape(source)}" alt="{escape(words or "An image with no description")}">'
        start, end = ("", "") if in_link else self._link(target)
        return f"{start}<em>[image: {escape(words)}]</em>{end}"

    def _path(self, target: str) -> str:
        return posixpath.normpath(posixpath.join(self._folder, unquote(re.split("[?#]", target)[0]))).lstrip("/")

    def _has_room(self, address: str) -> bool:
        self._room -= len(address)
        return self._room >= 0


def _words(token: Token) -> str:
    return "".join(child.content for child in token.children or [])


def _html(content: str) -> Token:
    return Token("html_inline", "", 0, content=content)
