"""A group is a task with `each`. It has one member for each item, and every member is a task of its own."""

import re
from collections import Counter
from collections.abc import Container, Iterator, Mapping
from fractions import Fraction
from typing import Annotated, Any, NamedTuple

from pydantic import BeforeValidator, Field, JsonValue

from mission.domain.records import Files
from mission.domain.templates import as_text
from mission.domain.values import FileModel, Frozen, Many, RelativePath, Text
from mission.domain.variables import Plain, variable_name

MOST_MEMBERS = 1_000_000
MOST_COMPETITORS = 100
MOST_MEMBERS_OF_MISSION = 2_500_000
# A status lists the members that are done until their group has more than this many.
MOST_LISTED = 100_000
FORMS = "a list, `{matrix: {KEY: LIST}}`, `{files: GLOB}`, `{of: TASK}` or `{from: FILE}`"


class Each(FileModel):
    """Where a group's items come from. It has exactly one of these."""

    items: list[Plain] | None = None
    matrix: dict[str, Many[Plain]] | None = None
    files: Many[RelativePath] | None = None
    of: Text | None = None
    file: RelativePath | None = Field(default=None, alias="from")


def _each_from_list(given: Any) -> Any:
    if not (given is None or isinstance(given, list | tuple | dict | Each)):
        raise ValueError(f"write {FORMS}")
    matrix = given.get("matrix") if isinstance(given, dict) else None
    if isinstance(matrix, dict) and any(isinstance(each, dict) for each in matrix.values()):
        raise ValueError("give each key of a matrix a list. To combine files, have a task list them for `from`")
    return {"items": given} if isinstance(given, list | tuple) else given


def _number_or_share(given: object) -> object:
    text = str(given).replace(" ", "")
    if re.fullmatch(r"[0-9]{1,9}", text):
        return int(text)
    if given is not None and not (re.fullmatch(r"[0-9]{1,3}(\.[0-9]{1,6})?%", text) and float(text[:-1]) <= 100):
        raise ValueError("write a number of members, such as `6`, or a share of them, such as `5%`")
    return given and text


Items = Annotated[Each | None, BeforeValidator(_each_from_list, list[JsonValue] | Each | None)]
Tolerance = Annotated[int | str | None, BeforeValidator(_number_or_share)]


def allowed_failures(tolerate: int | str | None, size: int) -> int:
    """Count the members that may fail. A share is rounded down."""
    return int(Fraction(tolerate[:-1]) * size / 100) if isinstance(tolerate, str) else tolerate or 0


class Member(Frozen):
    """Which member of which group a task is."""

    group: str
    index: int
    item: JsonValue
    # Whether the item is a path that `files` matched.
    is_file: bool = False
    # The file that listed the items, if one did.
    listed_in: str | None = None

    @property
    def fields(self) -> Mapping[str, JsonValue]:
        """What `{{ item.KEY }}` can name."""
        if not self.is_file:
            return self.item if isinstance(self.item, dict) else {}
        folder, _, name = str(self.item).rpartition("/")
        return {"name": name, "stem": name.rpartition(".")[0] or name, "folder": folder or "."}

    @property
    def variables(self) -> dict[str, str]:
        """Its command's variables. Two keys that would share one get none."""
        named = [(variable_name("ITEM", key), as_text(value)) for key, value in self.fields.items()]
        counts = Counter(name for name, _ in named)
        own = {name: value for name, value in named if counts[name] == 1}
        return own | {"MISSION_ITEM": as_text(self.item), "MISSION_INDEX": str(self.index)}


class Part(Frozen):
    """Some of a group's items, whose members are added together."""

    group: str
    first_index: int
    items: list[JsonValue]
    # What follows the group's id and a dot in each member's.
    labels: list[str]
    is_file: bool = False
    listed_in: str | None = None

    @property
    def members(self) -> Iterator[tuple[str, Member]]:
        shared: dict[str, Any] = {"group": self.group, "is_file": self.is_file, "listed_in": self.listed_in}
        made = (Member(index=index, item=item, **shared) for index, item in enumerate(self.items, self.first_index))
        return zip(self.labels, made, strict=True)


class MemberResult(NamedTuple):
    """The few columns of a member's row that its group's own attempt needs."""

    position: int
    id: str
    status: str
    passed_token: str | None
    outputs: Files
    reused_from: str | None
    must_run: bool


class Tally(Frozen):
    """How a group's members stand, kept so that no rule has to read them all."""

    # None until its items are known.
    size: int | None = None
    # How many members have been given their rows. A large group gets them a part at a time.
    added: int = 0
    # How many may fail.
    allowed: int = 0
    keeps_first: bool = False
    done: int = 0
    failed: int = 0
    # Members that never ran, as the same item failed in the group that this one is `of`.
    skipped: int = 0
    # Members that another beat, or that were still open when the revision ended.
    stopped: int = 0
    # Why it has no members, if its items were refused.
    problem: str | None = None

    @property
    def ended(self) -> int:
        return self.done + self.failed + self.skipped + self.stopped

    @property
    def unadded(self) -> int:
        return (self.size or 0) - self.added

    @property
    def tolerated(self) -> int:
        return self.failed if self.failed <= self.allowed and not self.keeps_first else 0

    def __str__(self) -> str:
        if self.size is None:
            return "its items were refused" if self.problem else "its items are not known yet"
        counts = {"tolerated" if self.tolerated else "failed": self.failed}
        counts |= {"skipped": self.skipped, "stopped": self.stopped}
        return ", ".join(
            [f"{self.done:,} of {self.size:,} done", *(f"{n:,} {word}" for word, n in counts.items() if n)]
        )


def group_of(task: str, groups: Container[str]) -> str | None:
    """Name the group that a task is a member of. Admission keeps the ids that start with a group's for its members."""
    return next((task[:at] for at, sign in enumerate(task) if sign == "." and task[:at] in groups), None)


def member_patch(path: str, group: str, member: str) -> str:
    """Name a member's patch after its group's."""
    return f"{path.removesuffix('.patch')}{member.removeprefix(group)}.patch"
