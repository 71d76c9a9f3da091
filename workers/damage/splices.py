"""One damage to a text, and the wrong values that every kind of file shares.

A damage replaces one stretch and leaves the rest as it was, so no check catches it for a change of layout alone.
"""

import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from random import Random
from typing import NamedTuple, TypeVar

from mission.domain.text import one_line

T = TypeVar("T")
# How many places each sort of damage is tried at, which is more than a challenge takes.
MOST_PLACES = 60
NUMBER = re.compile(r"(?<![\w.#])[0-9]+(?:\.[0-9]+)?(?![0-9])")
WORD = re.compile(r"[^\W\d_]{2,}")


class Splice(NamedTuple):
    # What happens, in words that follow "when".
    change: str
    start: int
    end: int
    new: str = ""
    # The column or the key that gets a wrong value, if that is the damage.
    field: str | None = None


def in_turn(*sorts: Iterable[T]) -> Iterator[T]:
    """Take one of each sort in turn, so that the first few are already of many sorts."""
    waiting = deque(map(iter, sorts))
    while waiting:
        for item in (sort := waiting.popleft()):
            yield item
            waiting.append(sort)
            break


def at_some(places: Sequence[T], damage: Callable[[T], Splice | None], random: Random) -> Iterator[Splice]:
    """Damage places that are chosen by chance."""
    return filter(None, map(damage, random.sample(places, min(len(places), MOST_PLACES))))


def quoted(text: str) -> str:
    return f"`{one_line(text, 60)}`"


def wrong_number(number: str, random: Random) -> str:
    """Change one of a number's first three digits. A later one may be within a check's honest tolerance."""
    start = len(number) - len(number.lstrip("0."))
    if not (places := [start + index for index, each in enumerate(number[start : start + 4]) if each != "."][:3]):
        return f"1{number[1:]}"
    digit = int(number[index := random.choice(places[:2])])
    options = [f"{number[:index]}{digit + 1 if digit < 9 else 8}{number[index + 1 :]}"]
    if len(places) > 1 and places[-1] == (index := places[-2]) + 1:
        first, second = number[index], number[index + 1]
        if first != second and (second != "0" or index):
            options.append(f"{number[:index]}{second}{first}{number[index + 2 :]}")
    return random.choice(options)


def wrong_value(value: str, random: Random) -> str:
    """Give a wrong value of the same form: another number in place of a number, or a misspelt word."""
    if found := list(NUMBER.finditer(value)) or list(re.finditer("[0-9]+", value)):
        # In `1.5e10` the rest is an exponent.
        match = found[0] if re.fullmatch(r"[-+]?[0-9.]+[eE].*", value) else random.choice(found)
        return f"{value[: match.start()]}{wrong_number(match[0], random)}{value[match.end() :]}"
    if words := list(WORD.finditer(value)):
        end = random.choice(words).end()
        return f"{value[: end - 1]}{'y' if value[end - 1] in 'xX' else 'x'}{value[end:]}"
    return f"{value}x"
