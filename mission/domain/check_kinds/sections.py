import unicodedata
from typing import TYPE_CHECKING, Annotated

import re2
from pydantic import Field

from mission.domain.check_kinds.check_kind import CheckContext, TextCheck
from mission.domain.values import Many, Text

if TYPE_CHECKING:
    from markdown_it.token import Token

Headings = Annotated[Many[Text], Field(min_length=1)]


class Sections(TextCheck[Headings]):
    """`sections: [HEADING, ...]` passes if the Markdown file has each heading, with something under it."""

    key = "sections"
    guide = "a list of Markdown headings."

    @property
    def label(self) -> str:
        return f"sections: {', '.join(self.value)}"

    def problem(self, text: str, context: CheckContext) -> str | None:
        # Every command loads every kind, and this library is slow to import.
        from markdown_it import MarkdownIt

        filled: dict[str, bool] = {}
        above: list[tuple[str, str]] = []
        tokens = iter(MarkdownIt().parse(text))
        for token in tokens:
            if token.type == "heading_open":
                title = _normalized("".join(child.content for child in next(tokens).children or []))
                above = [*(heading for heading in above if heading[0] < token.tag), (token.tag, title)]
                filled.setdefault(title, False)
            elif _has_content(token):
                filled.update((title, True) for _, title in above)
        problems = [
            f"the section `{name}` is {'empty' if _normalized(name) in filled else 'missing'}"
            for name in self.value
            if not filled.get(_normalized(name))
        ]
        return "\n".join(problems) or None


def _normalized(title: str) -> str:
    return " ".join(unicodedata.normalize("NFC", title).lstrip("# ").casefold().split())


def _has_content(token: "Token") -> bool:
    if token.children is not None and token.type == "inline":
        return any(_has_content(child) for child in token.children)
    content = re2.sub(r"(?s)<!--.*?(-->|$)", "", token.content) if token.type.startswith("html") else token.content
    return token.type == "image" or bool(content.strip())
