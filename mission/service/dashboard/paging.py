"""Cuts a page's long lists. Each has a page number of its own in the address, as in `?page.failures=2`."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from math import ceil
from typing import NamedTuple, TypeVar
from urllib.parse import urlencode

T = TypeVar("T")

# A report has no next page to lead to, so it shows this many at once.
REPORT_PAGES = 50


class Cut(NamedTuple):
    """The part of a list that is shown. `name` is also the id of the element that holds the list."""

    name: str
    total: int
    size: int
    page: int

    @property
    def start(self) -> int:
        return (self.page - 1) * self.size

    @property
    def stop(self) -> int:
        return min(self.start + self.size, self.total)

    def of(self, items: Iterable[T]) -> list[T]:
        return list(items)[self.start : self.stop]


@dataclass(frozen=True)
class Paging:
    query: Mapping[str, str] = field(default_factory=dict)
    pages_at_once: int = 1

    def cut(self, name: str, total: int, size: int) -> Cut:
        """Choose the part of a list that the address asks for. A list that has since shrunk shows its last page."""
        asked, size = self.query.get(f"page.{name}", ""), size * self.pages_at_once
        page = int(asked) if asked.isdecimal() and len(asked) < 10 else 1
        return Cut(name, total, size, max(1, min(page, ceil(total / size))))

    def link(self, cut: Cut, page: int) -> str:
        """Return the address that turns one list to a page, and leaves the others as they are."""
        return f"?{urlencode({**self.query, f'page.{cut.name}': page})}#{cut.name}"
