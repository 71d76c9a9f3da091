"""Reads CSV, TSV and JSON Lines as tables. A cell holds its stored text, and a file that is in doubt is no table."""

import codecs
import csv
import json
from collections.abc import Iterator
from typing import NamedTuple

from mission.web.previews import json_text

JSON_LINES = (".jsonl", ".ndjson")
SUFFIXES = (".csv", ".tsv", *JSON_LINES)
MOST_CELLS = 20_000


class Table(NamedTuple):
    heading: list[str]
    rows: list[list[str]]
    # How many bytes of the data it shows.
    end: int


class _Lines:
    """The lines of some data, and how many bytes those that were taken had."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self.taken = len(codecs.BOM_UTF8) * data.startswith(codecs.BOM_UTF8)

    def __iter__(self) -> Iterator[str]:
        for line in self._data[self.taken :].splitlines(keepends=True):
            self.taken += len(line)
            yield line.decode(errors="backslashreplace")


def read(suffix: str, data: bytes, opening: bytes | None, most_rows: int, is_cut: bool) -> Table | None:
    """Read the first rows of a part of a file. `opening` is the file's start, unless this part is that."""
    if is_cut and not data.endswith((b"\n", b"\r")):
        return None
    try:
        if suffix in JSON_LINES:
            table = _json_lines(_Lines(data), most_rows)
        else:
            table = _delimited(suffix, data, opening, most_rows, is_cut)
    except (csv.Error, StopIteration):
        return None
    if not (table and table.rows):
        return None
    return table if data[table.end :].strip() else table._replace(end=len(data))


def _delimited(suffix: str, data: bytes, opening: bytes | None, most_rows: int, is_cut: bool) -> Table:
    first = (opening or data).partition(b"\n")[0]
    # A spreadsheet writes semicolons where the decimal mark is a comma.
    delimiter = "\t" if suffix == ".tsv" else max(",;\t", key=lambda each: first.count(each.encode()))

    def records(lines: _Lines) -> Iterator[list[str]]:
        # TSV has no standard way to quote, so its quotes are shown.
        quote = None if suffix == ".tsv" else '"'
        return filter(None, csv.reader(lines, delimiter=delimiter, quotechar=quote, strict=True))

    source = records(lines := _Lines(data))
    heading = next(records(_Lines(opening)) if opening else source)
    rows: list[list[str]] = []
    end, width = lines.taken, len(heading)
    try:
        for row in source:
            width = max(width, len(row))
            if len(rows) == most_rows or width * (len(rows) + 1) > MOST_CELLS:
                break
            rows.append(row)
            end = lines.taken
    except csv.Error:
        # A quoted cell may go on in the next part.
        if not (is_cut and lines.taken == len(data)):
            raise
    return Table(heading + [""] * (max(map(len, rows), default=0) - len(heading)), rows, end)


def _json_lines(lines: _Lines, most_rows: int) -> Table | None:
    records: list[dict[str, str]] = []
    keys: dict[str, str] = {}
    end = 0
    for line in filter(str.strip, lines):
        if (record := json_text.members(line)) is None:
            return None
        if len(records) == most_rows or len(keys | record) * (len(records) + 1) > MOST_CELLS:
            break
        records.append(record)
        keys, end = keys | record, lines.taken
    return Table([*keys], [[_cell(each.get(key, "")) for key in keys] for each in records], end) if keys else None


def _cell(value: str) -> str:
    """Drop a string's quotes, unless it could then be taken for a number, a null, or no value at all."""
    text: str = json.loads(value) if value.startswith('"') else ""
    return text if text and text == text.strip() and not json_text.is_json(text) else value
