"""Damages plain text and Markdown: its figures, its claims, its lines and its sections."""

import re
from collections.abc import Iterator
from random import Random

from workers.damage.splices import NUMBER, WORD, Splice, at_some, in_turn, quoted, wrong_number, wrong_value

PAIRS = (
    *(("true", "false"), ("yes", "no"), ("passed", "failed"), ("pass", "fail"), ("success", "failure")),
    *(("more", "less"), ("most", "least"), ("highest", "lowest"), ("higher", "lower"), ("largest", "smallest")),
    *(("above", "below"), ("before", "after"), ("first", "last"), ("best", "worst"), ("rose", "fell")),
    *(("increased", "decreased"), ("always", "never")),
)
OPPOSITES = {word: other for pair in PAIRS for word, other in (pair, pair[::-1])}
OPPOSITES |= {word: f"{word} not" for word in ("is", "are", "was", "were")} | {"ok": "not ok"}
CLAIM = re.compile(rf"\b(?:{'|'.join(OPPOSITES)})\b(?! not\b)", re.IGNORECASE | re.ASCII)
LINE = re.compile(r"^[^\S\n]*\S.*\n?", re.MULTILINE)
HEADING = re.compile(r"^#{1,6} +(\S.*)\n", re.MULTILINE)
STRAY_LINE = "Error: could not finish"


def damages(text: str, random: Random, markdown: bool = False) -> Iterator[Splice]:
    def line_of(match: re.Match[str]) -> str:
        return "line " + str(text.count("\n", 0, match.start()) + 1)

    def replaced(match: re.Match[str], new: str) -> Splice:
        return Splice(f"{quoted(match[0])} becomes {quoted(new)} on {line_of(match)}", *match.span(), new)

    def dropped(line: re.Match[str]) -> Splice:
        return Splice(f"{line_of(line)} is dropped ({quoted(line[0])})", *line.span())

    def repeated(line: re.Match[str]) -> Splice:
        copy = line[0] if line[0].endswith("\n") else f"{line[0]}\n"
        return Splice(f"{line_of(line)} is there twice ({quoted(line[0])})", line.start(), line.start(), copy)

    def negated(number: re.Match[str]) -> Splice | None:
        is_plain = not text[number.start() - 1 : number.start()].strip() and number[0].strip("0.")
        return replaced(number, f"-{number[0]}") if is_plain else None

    numbers, lines = list(NUMBER.finditer(text)), list(LINE.finditer(text))
    ending = "" if text.endswith("\n") or not text else "\n"
    return in_turn(
        at_some(numbers, lambda match: replaced(match, wrong_number(match[0], random)), random),
        at_some(lines, dropped, random),
        at_some(list(CLAIM.finditer(text)), lambda match: replaced(match, OPPOSITES[match[0].lower()]), random),
        at_some(_sections(text) if markdown else [], lambda splice: splice, random),
        at_some(numbers, lambda match: replaced(match, wrong_number(match[0], random)), random),
        at_some(list(WORD.finditer(text)), lambda match: replaced(match, wrong_value(match[0], random)), random),
        at_some(lines, repeated, random),
        at_some(numbers, negated, random),
        [Splice(f"a last line {quoted(STRAY_LINE)} is added", len(text), len(text), f"{ending}{STRAY_LINE}\n")],
        [Splice(f"a first line {quoted(STRAY_LINE)} is added", 0, 0, f"{STRAY_LINE}\n")],
    )


def _sections(text: str) -> list[Splice]:
    headings = list(HEADING.finditer(text))
    ends = [*(heading.start() for heading in headings[1:]), len(text)]
    return [
        Splice(f"the section {quoted(heading[1])} says only `TODO`", heading.end(), end, "\nTODO\n\n")
        for heading, end in zip(headings, ends, strict=False)
        if text[heading.end() : end].strip()
    ]
