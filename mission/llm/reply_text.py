"""Takes off what a model puts around its answer: a leading thought, and a code fence around all of it."""

import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

THOUGHT_TAGS = ("<think>", "</think>")
# Each is judged by all the text before it, so the time has to be bounded.
MOST_TAGS_TRIED = 50
FENCE = re.compile(r" {0,3}(`{3,}(?!.*`)|~{3,})(.*)")
# A quotation that closes on its line, or else in group 1 the mark that opens one. An apostrophe opens none.
QUOTATION = re.compile(r""""(?:\\.|[^"\\])*"|`[^`]*`|(?<!\w)[rbf]{0,2}'(?:\\.|[^'\\])*'|(["`]|(?<!\w)[rbf]{0,2}')""")
# What comes before a closing tag that ends a thought: a line's start, a word, or a sentence's end.
THOUGHT_END = re.compile(r"(?:\A|\n|\w|(?<![*+.])[.!?] ?|\.\.\.|[\u3002\uff01\uff1f])\Z")
# What comes after one that is a part of a sentence or of code.
CONTINUATION = re.compile(r"[.,;:)|/\\]| +[a-z]")


def json_object(text: str) -> dict[str, Any]:
    """Parse a reply. Raises ValueError unless the whole of it is one JSON object."""
    try:
        found = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"the reply is not JSON: {error}") from None
    if not isinstance(found, dict):
        raise ValueError("the reply is not a JSON object")
    return found


def without_thought(text: str, tags: tuple[str, str], may_lack_opening: bool) -> str:
    """Drop a thought at the start. One that is never closed leaves no answer.

    A chat template may put the opening tag in the prompt, and then the reply has only the closing one.
    """
    opening, closing = tags
    if text.lstrip().startswith(opening):
        end = next(_unquoted(text, closing), text.find(closing))
        return "" if end < 0 else _after(text[end + len(closing) :])
    for end in _unquoted(text, closing) if may_lack_opening else ():
        thought, answer = text[:end], text[end + len(closing) :]
        if next(_unquoted(thought, opening), None) is not None:
            break
        if THOUGHT_END.search(thought[-4:]) and not CONTINUATION.match(answer) and not _ends_in_block(thought):
            return _after(answer) if answer.strip() else text
    return text


def _unquoted(text: str, tag: str) -> Iterator[int]:
    """Yield the places where a tag stands outside any quotation on its line."""
    for found in islice(re.finditer(re.escape(tag), text), MOST_TAGS_TRIED):
        line = text[text.rfind("\n", 0, found.start()) + 1 : found.start()]
        if not any(quotation[1] for quotation in QUOTATION.finditer(line)):
            yield found.start()


def _ends_in_block(text: str) -> bool:
    """Whether a code fence or a string of several lines is still open."""
    return any(text.count(mark) % 2 for mark in ("```", "~~~\n", '"""', "'''"))


def _after(answer: str) -> str:
    """Drop the space between a thought and its answer, but not the indent of the answer's first line."""
    return re.sub(r"\A(?:\s*\n| *)", "", answer)


def without_fence(text: str) -> str:
    """Unwrap a reply that is one code block. Models seldom lengthen the outer fence when they nest another in it."""
    first, _, rest = text.strip().partition("\n")
    body, newline, last = rest.rpartition("\n")
    if not (newline and (outer := FENCE.fullmatch(first)) and _closes(FENCE.fullmatch(last), outer[1])):
        return text
    in_markdown = outer[2].strip().lower() in ("markdown", "md")
    inner: str | None = None
    for fence in filter(None, map(FENCE.fullmatch, body.split("\n"))):
        if inner:
            if _closes(fence, inner):
                inner = None
            elif fence[1].startswith(inner):
                # What was taken for the start of an inner block was the end of the first of several.
                return text
        elif fence[1].startswith(outer[1]):
            if not (fence[2].strip() or in_markdown):
                return text
            inner = fence[1]
    return text if inner else body + newline


def _closes(fence: re.Match[str] | None, opening: str) -> bool:
    return fence is not None and fence[1].startswith(opening) and not fence[2].strip()
