"""Extracts the words that a reader of a page would see."""

import re
from email.message import Message

from bs4 import BeautifulSoup
from bs4.element import NavigableString, PageElement, PreformattedString, Tag
from turbohtml.detect import detect
from w3lib.encoding import html_to_unicode

# Parsing takes about thirty times a page's size in memory.
LARGEST_HTML_BYTES = 16 * 2**20
UNSEEN = {"script", "style", "template", "noscript", "iframe", "noembed", "noframes", "datalist", "desc", "metadata"}
HIDING = re.compile(r"display\s*:\s*none|visibility\s*:\s*(hidden|collapse)|(opacity|font-size)\s*:\s*0(?![.\d])", re.I)
INLINE = {"a", "abbr", "b", "bdi", "bdo", "cite", "code", "data", "del", "dfn", "em", "font", "i", "ins", "kbd", "mark"}
INLINE |= {"q", "s", "samp", "small", "span", "strong", "sub", "sup", "time", "tt", "u", "var", "wbr"}


def text(data: bytes, content_type: str) -> str:
    """Return a page's visible text, decoded as a browser would, or raise ValueError if it isn't text."""
    header = Message()
    header["Content-Type"] = content_type
    is_html = header.get_content_type() in ("text/html", "application/xhtml+xml")
    if is_html and len(data) > LARGEST_HTML_BYTES:
        raise ValueError(f"it is over {LARGEST_HTML_BYTES // 2**20} MB of HTML")
    _, decoded = html_to_unicode(content_type, data, auto_detect_fun=lambda body: detect(body).codec)
    if is_html:
        return _visible_text(decoded)
    if "\0" in decoded:
        raise ValueError("it is not text")
    return decoded


def type_of(path: str) -> str:
    """Guess the content type of a file from its name."""
    return "text/html" if path.lower().endswith((".html", ".htm", ".xhtml")) else "text/plain"


def _visible_text(html: str) -> str:
    pieces: list[str] = []
    pending: list[PageElement | str] = [BeautifulSoup(html, "html.parser")]
    while pending:
        node = pending.pop()
        if isinstance(node, Tag):
            if not (node.name in UNSEEN or node.has_attr("hidden") or HIDING.search(str(node.get("style", "")))):
                gap = "" if node.name in INLINE else "\n"
                pending += [gap, *reversed(node.contents), gap]
        elif isinstance(node, NavigableString | str) and not isinstance(node, PreformattedString):
            pieces.append(str(node))
    return "\n".join(" ".join(line.split()) for line in "".join(pieces).splitlines() if line.strip())
