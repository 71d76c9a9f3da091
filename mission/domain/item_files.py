"""Reads the items of a group from a JSON array, JSON Lines, CSV with a header, or plain lines."""

import csv
import io
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any, NoReturn

from pydantic import JsonValue

from mission.domain.groups import MOST_MEMBERS
from mission.domain.text import one_line
from mission.domain.values import resolved
from mission.errors import UnplacedFault

LARGEST_BYTES = 64 * 2**20
SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
AS_UTF8 = "save it as UTF-8, which a spreadsheet calls `CSV UTF-8`"

# A line's number, with its cells.
Row = tuple[int, list[str]]


def read(path: str, data: bytes) -> list[JsonValue]:
    """Read a file's items in the format that its name gives, or else that its first line shows."""
    try:
        text = io.TextIOWrapper(io.BytesIO(data), "utf-8-sig").read()
    except UnicodeDecodeError:
        raise UnplacedFault("it is not UTF-8 text", AS_UTF8) from None
    if "\0" in text:
        raise UnplacedFault("it holds a NUL character, as UTF-16 does", f"take that out, or {AS_UTF8}")
    # A model often puts its reply in a Markdown code block. The lines keep their numbers.
    if (opening := re.match(r"\s*```\w*[ \t]*\n", text)) and text.rstrip().endswith("\n```"):
        text = "\n" * opening[0].count("\n") + text[opening.end() :].rstrip().removesuffix("```")
    suffix = path.lower().rpartition(".")[2]
    if suffix in ("csv", "tsv"):
        return _table(text)
    lines = ((number, line.strip()) for number, line in enumerate(io.StringIO(text), 1) if line.strip())
    filled = list(islice(lines, MOST_MEMBERS + 1))
    if filled and filled[0][1] == "[":
        return _array(text)
    if suffix in ("jsonl", "ndjson") or (filled and _is_object(filled[0][1]) and (filled[1:] or suffix != "json")):
        return [_json(line, number) for number, line in filled]
    if suffix == "json" or re.match(r'\s*\[\s*["{\]]', text):
        return _array(text)
    with suppress(UnplacedFault):
        return _array(text)
    return [line for _, line in filled]


def _is_object(line: str) -> bool:
    with suppress(UnplacedFault):
        return isinstance(_json(line), dict)
    return False


def _not_a_number(word: str) -> NoReturn:
    raise ValueError(f"`{word}` is not JSON")


def _finite(text: str) -> float:
    return number if abs(number := float(text)) != float("inf") else _not_a_number(text)


def _json(text: str, first_line: int = 1) -> Any:
    try:
        return resolved(json.loads(text, parse_constant=_not_a_number, parse_float=_finite))
    except json.JSONDecodeError as error:
        problem = f"line {first_line + error.lineno - 1} is not JSON: {error.msg}"
        raise UnplacedFault(problem, "take out any comment, and look for a missing or extra comma or quote") from None
    except (ValueError, RecursionError) as error:
        raise UnplacedFault(f"it can't be read as JSON: {one_line(str(error))}", "write that value as text") from None


def _array(text: str) -> list[JsonValue]:
    if not isinstance(found := _json(text), list):
        raise UnplacedFault("it is JSON, but not an array", "write the items inside `[ ]`, with nothing around it")
    return found


def _rows(text: str, separator: str, skipped_lines: int) -> Iterator[Row]:
    """Yield the rows that have anything in them."""
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    try:
        for cells in reader:
            if any(stripped := [cell.strip() for cell in cells]):
                yield reader.line_num + skipped_lines, stripped
    except csv.Error as error:
        problem = f"line {reader.line_num + skipped_lines} is not CSV: {error}"
        raise UnplacedFault(problem, 'close each quoted value, and write a quote inside one as `""`') from None


def _table(text: str) -> list[JsonValue]:
    # Excel reads a first line such as `sep=;` as the separator.
    if stated := re.match(r'(?i)"?sep=(.)"?[,;\t]*\n', text):
        return _records(_rows(text[stated.end() :], stated[1], 1))
    header = re.search(r"(?m)^.*[^\s,;|\"].*", text)
    bare = re.sub(r'"[^"]*"', "", header[0] if header else "")
    tables, faults = {}, []
    for separator in sorted((each for each in SEPARATORS if each in bare), key=bare.count, reverse=True) or [","]:
        try:
            tables[SEPARATORS[separator]] = _records(_rows(text, separator, 0))
        except UnplacedFault as fault:
            faults.append(fault)
    if len(tables) > 1:
        problem = f"its columns could be separated by {' or by '.join(tables)}"
        raise UnplacedFault(problem, "put quotes around the header's names, or start it with a line such as `sep=;`")
    if not tables:
        raise faults[0]
    (records,) = tables.values()
    if len(rows := [each for each in records if isinstance(each, dict)]) > 1 and len(rows[0]) == 1:
        _refuse_a_title(rows)
    return records


def _refuse_a_title(rows: list[dict[str, JsonValue]]) -> None:
    """Refuse one column whose every value could be a row, as its header is then likely to be a title."""
    for separator in ";\t":
        if all(separator in str(value) for row in rows[-3:] for value in row.values()):
            problem = f"its header has one column, and the lines below have {SEPARATORS[separator]}"
            raise UnplacedFault(problem, "take out any title above the header, or start it with the line `sep=,`")


def _records(rows: Iterator[Row]) -> list[JsonValue]:
    first, header = next(rows, (0, list[str]()))
    named = [name for name in header if name]
    if twice := next((name for index, name in enumerate(named[:2000]) if name in named[:index]), None):
        raise UnplacedFault(f"line {first}, the header, has `{one_line(twice)}` twice", "give each column its own name")
    width = max((index + 1 for index, name in enumerate(header) if name), default=0)
    records: list[JsonValue] = []
    for line, cells in islice(rows, MOST_MEMBERS + 1):
        if len(cells) < width or any(cells[len(header) :]):
            problem = f"line {line} has {len(cells)} columns, and the header on line {first} has {width}"
            raise UnplacedFault(problem, "take out any title or note, and quote a value that holds the separator")
        pairs = list(zip(header, cells, strict=False))
        if unnamed := next((index for index, (name, cell) in enumerate(pairs, 1) if cell and not name), None):
            problem = f"line {line} has a value in column {unnamed}, which has no name on line {first}"
            raise UnplacedFault(problem, "take out any title above the header, and name every column")
        if cells == header:
            raise UnplacedFault(f"line {line} repeats the header", "take it out")
        records.append({name: cell for name, cell in pairs if name})
    return records
