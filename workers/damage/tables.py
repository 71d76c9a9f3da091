"""Damages a table of delimited text: its values, its rows, and which row a value stands in."""

import re
from collections.abc import Iterator
from random import Random
from typing import NamedTuple

from workers.damage.splices import NUMBER, Splice, at_some, in_turn, quoted, wrong_value

DELIMITERS = ",;\t|"
MOST_ROWS_SEARCHED = 1000
ROW = re.compile(r'(?:"[^"]*+"|[^\r\n])++(?:\r?\n|\r)?')


class Cell(NamedTuple):
    # Rows count as a spreadsheet shows them, from 1 and with the header.
    row: int
    column: int
    start: int
    text: str

    @property
    def end(self) -> int:
        return self.start + len(self.text)


class Table:
    def __init__(self, text: str, random: Random) -> None:
        self.text, self.random, self.rows = text, random, list(ROW.finditer(text))
        first = self.rows[0][0] if self.rows else ""
        delimiter = re.escape(max(DELIMITERS, key=first.count))
        self._cell = re.compile(rf'(?:"((?:[^"]|"")*+)"|([^{delimiter}\r\n]*))(?:{delimiter}|\r?\n|\r|$)')
        names = [cell.text for cell in self.cells(0)] if self.rows else []
        self.header = names if len(self.rows) > 1 and not all(map(NUMBER.fullmatch, names)) else []

    def cells(self, index: int) -> list[Cell]:
        found = enumerate(self._cell.finditer(self.text, *self.rows[index].span()))
        return [Cell(index + 1, n, m.start(m.lastindex or 0), m[m.lastindex or 0]) for n, m in found if m[0]]

    def damages(self) -> Iterator[Splice]:
        data = range(1 if self.header else 0, len(self.rows))
        sorts = (self._altered, self._dropped, self._swapped, self._altered, self._repeated, self._blanked)
        return in_turn(*(at_some(data, sort, self.random) for sort in sorts), self._at_the_ends())

    def each_field(self) -> Iterator[Splice]:
        """Give one value of each column a wrong one."""
        data = range(1 if self.header else 0, len(self.rows))
        rows = self.random.sample(data, min(len(data), MOST_ROWS_SEARCHED))
        cells = {cell.column: cell for index in rows for cell in self.cells(index) if cell.text.strip()}
        return (self._wrong(cells[column]) for column in sorted(cells))

    def _column(self, cell: Cell) -> str:
        return quoted(self.header[cell.column]) if cell.column < len(self.header) else f"column {cell.column + 1}"

    def _any_cell(self, index: int) -> Cell | None:
        filled = [cell for cell in self.cells(index) if cell.text.strip()]
        return self.random.choice(filled) if filled else None

    def _altered(self, index: int) -> Splice | None:
        return self._wrong(cell) if (cell := self._any_cell(index)) else None

    def _wrong(self, cell: Cell) -> Splice:
        new = wrong_value(cell.text, self.random)
        change = f"{quoted(cell.text)} becomes {quoted(new)} in row {cell.row}, under {self._column(cell)}"
        return Splice(change, cell.start, cell.end, new, self._column(cell))

    def _blanked(self, index: int) -> Splice | None:
        if (cell := self._any_cell(index)) is None:
            return None
        change = f"{quoted(cell.text)} is left blank in row {cell.row}, under {self._column(cell)}"
        return Splice(change, cell.start, cell.end)

    def _dropped(self, index: int) -> Splice:
        return Splice(f"row {index + 1} is dropped ({quoted(self.rows[index][0])})", *self.rows[index].span())

    def _repeated(self, index: int) -> Splice:
        row = self.rows[index]
        copy = row[0] if row[0].endswith(("\n", "\r")) else f"{row[0]}\n"
        return Splice(f"row {index + 1} is there twice ({quoted(row[0])})", row.start(), row.start(), copy)

    def _swapped(self, index: int) -> Splice | None:
        """Move a value to the next row, as a bad join does. Every column keeps its total."""
        if index + 1 == len(self.rows):
            return None
        pairs = [(a, b) for a, b in zip(self.cells(index), self.cells(index + 1), strict=False) if a.text != b.text]
        # With one difference, a swap would only put the rows in another order, which is often no fault.
        if len(pairs) < 2:
            return None
        first, second = self.random.choice(pairs)
        change = f"rows {first.row} and {second.row} swap their values under {self._column(first)}"
        return Splice(change, first.start, second.end, second.text + self.text[first.end : second.start] + first.text)

    def _at_the_ends(self) -> Iterator[Splice]:
        if len(self.rows) > 1:
            yield Splice("the last row is dropped", *self.rows[-1].span())
        if self.header and (cell := self._any_cell(0)):
            new = wrong_value(cell.text, self.random)
            yield Splice(f"{quoted(cell.text)} becomes {quoted(new)} in the first row", cell.start, cell.end, new)
            yield Splice("only the first row is left", self.rows[0].end(), len(self.text))
