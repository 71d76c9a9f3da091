"""Finds words in a column, whatever their case and accents.

Postgres folds case by the database's locale, which may know only ASCII, and its `unaccent` is an extension. So each
word becomes a regular expression that lists the forms of its letters.
"""

import re
import unicodedata
from functools import cache
from typing import Any

from sqlalchemy import ColumnElement, and_, true

MOST_WORDS = 20
LONGEST_WORD = 80
# Python and Postgres both read this.
ACCENT = r"[\u0300-\u036f]"
# The accented letters of the Latin, Greek and Cyrillic scripts all come before this.
END_OF_ACCENTED = 0x2000


def has_words(column: Any, text: str) -> ColumnElement[bool]:
    """Match a row that has each of the text's words, in any order, whole or as a part of another."""
    words = list(dict.fromkeys(_folded(text).split()))[:MOST_WORDS]
    return and_(true(), *(column.regexp_match(_pattern(word[:LONGEST_WORD])) for word in words))


def _folded(text: str) -> str:
    return unicodedata.normalize("NFC", re.sub(ACCENT, "", unicodedata.normalize("NFD", text.casefold())))


def _pattern(word: str) -> str:
    return "".join(
        rf"(?:[sS]{ACCENT}*[sS]|[\u00df\u1e9e])" if part == "ss" else f"{_any_form(part)}{ACCENT}*"
        for part in re.findall("ss|.", word)
    )


def _any_form(letter: str) -> str:
    forms = {letter, letter.upper(), *_forms().get(letter, ())}
    return "[{}]".format("".join(rf"\U{ord(form):08x}" for form in sorted(forms) if len(form) == 1))


@cache
def _forms() -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for letter in map(chr, range(END_OF_ACCENTED)):
        found.setdefault(_folded(letter), []).append(letter)
    return found
