"""The lines of a `cases` file."""

import json
from collections.abc import Iterable, Iterator
from typing import NamedTuple


class Case(NamedTuple):
    line: int
    input: str
    output: str


def parse(lines: Iterable[str]) -> Iterator[Case]:
    """Raises ValueError at the first line that isn't a case, or if there are none."""
    found = False
    for number, line in enumerate(lines, 1):
        if not line.strip() or line.lstrip().startswith(("#", "//")):
            continue
        try:
            # A number is compared as it was typed: `1.50` is not `1.5`.
            case = json.loads(line, parse_int=str, parse_float=str)
        except (json.JSONDecodeError, RecursionError) as error:
            why = getattr(error, "msg", "it nests too deep")
            raise ValueError(f"line {number} is not JSON ({why}); give each case one line and no comma") from None
        if not isinstance(case, dict) or not all(isinstance(case.get(key), str) for key in ("input", "output")):
            raise ValueError(f"line {number} needs an `input` and an `output`, each text or a number")
        found = True
        yield Case(number, case["input"], case["output"])
    if not found:
        raise ValueError("it holds no cases")
