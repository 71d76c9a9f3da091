"""The small values that the other models are built from."""

import hashlib
import json
import posixpath
import re
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from functools import cache, lru_cache
from typing import Annotated, Any, Literal, TypeVar, get_args

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, JsonValue, model_validator
from pydantic_core import ErrorDetails, PydanticUndefined, to_jsonable_python

K = TypeVar("K")
T = TypeVar("T")
V = TypeVar("V", bound="Value")

Level = Literal["observe", "analyze", "propose", "create", "modify", "communicate", "deploy", "destroy"]
LEVELS: tuple[Level, ...] = get_args(Level)

NAME = re.compile(r"\w[\w.\-]{0,199}")
NAME_REMEDY = "use up to 200 letters, digits, `_`, `-` and `.`, starting with a letter or digit"

DEEPEST_NESTING = 64
UNIT_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1, "ms": 0.001}
LONGEST_SECONDS = 3650 * 86400
CANONICAL_JSON = json.JSONEncoder(sort_keys=True, separators=(",", ":"), check_circular=False)


class Value(BaseModel):
    # A command pays for building only the models that it uses.
    model_config = ConfigDict(defer_build=True)

    @classmethod
    def __pydantic_init_subclass__(cls, **_: Any) -> None:
        """Turn `[]` and `{}` defaults into factories. Deep-copying them is most of the time taken to read a task."""
        for field in cls.__pydantic_fields__.values():
            if field.default in ([], {}):
                field.default_factory, field.default = type(field.default), PydanticUndefined


# The context of a validation whose result no user's code gets, and so may share its empty values.
READ_ONLY = "read-only"
_EMPTY: dict[type, object] = {list: [], dict: {}, set: set()}


def share_empty_values(value: V) -> V:
    """Share a model's empty lists and dicts with all others, and drop pydantic's record of which fields were given.

    It saves a third of the memory. Use it for what a plan has one of for each task, and nothing changes in place.
    """
    object.__setattr__(value, "__pydantic_fields_set__", _EMPTY[set])
    value.__dict__.update({name: _EMPTY.get(type(each), each) for name, each in value.__dict__.items() if not each})
    return value


class Frozen(Value):
    model_config = ConfigDict(frozen=True, extra="forbid")


class FileModel(Frozen):
    """The base of each mapping in a mission file."""

    model_config = ConfigDict(validate_by_name=True, coerce_numbers_to_str=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _normalize_keys(cls, given: Any) -> Any:
        """Read `Needs:` as `needs:`, and give a key with nothing after it its default."""
        if not isinstance(given, dict):
            return given
        known = _keys(cls)
        tidy = {}
        for key, value in given.items():
            lower = str(key).lower()
            if lower not in known:
                tidy[key] = value
            elif value is not None:
                tidy[key if lower in given or lower in tidy else lower] = value
        return tidy


@cache
def _keys(model: type[FileModel]) -> set[str]:
    return {key for name, field in model.__pydantic_fields__.items() for key in (name, field.alias or name)}


class YamlScalar(str):
    """A YAML scalar as it was typed, so that `1.10` and `true` stay text wherever text is expected."""

    value: JsonValue


def grouped(pairs: Iterable[tuple[K, T]]) -> dict[K, list[T]]:
    groups: dict[K, list[T]] = {}
    for key, value in pairs:
        groups.setdefault(key, []).append(value)
    return groups


def rank(level: Level) -> int:
    return LEVELS.index(level)


def highest(*levels: Level) -> Level:
    return max(levels, key=rank)


def has_side_effects(level: Level) -> bool:
    """Whether running a task twice could do harm."""
    return rank(level) >= rank("modify")


def canonical(value: object) -> str:
    """Write a value as canonical JSON. Defaults are left out, so adding an optional field changes no stored hash."""
    return CANONICAL_JSON.encode(jsonable(value))


def jsonable(value: object) -> Any:
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json", by_alias=True, exclude_defaults=True)
    if isinstance(value, dict):
        return {key: jsonable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [jsonable(item) for item in value]
    return value if value is None or isinstance(value, str | int) else to_jsonable_python(value)


@lru_cache(64)
def format_timestamp(at: datetime) -> str:
    """Write a time in UTC. It is cached, as one transaction writes the same few times over and over."""
    return at.astimezone(UTC).isoformat(timespec="microseconds")


def digest(value: object) -> str:
    return hashlib.sha256(canonical(value).encode()).hexdigest()


def seconds(value: object) -> object:
    """Read a duration such as `1h30m`."""
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, int | float) and not isinstance(value, bool):
        return value
    text = value.lower().replace(" ", "") if isinstance(value, str) else ""
    if re.fullmatch(r"-?\d+(\.\d+)?", text):
        return float(text)
    if not re.fullmatch(r"(\d+(\.\d+)?(ms|[dhms]))+", text):
        raise ValueError("write a time such as `90s`, `10m`, `1h30m` or `3d`")
    return sum(float(count) * UNIT_SECONDS[unit] for count, unit in re.findall(r"([\d.]+)(ms|[dhms])", text))


def format_duration(duration_seconds: float) -> str:
    """Write a duration as a mission file would give it."""
    for unit in "dhm":
        if duration_seconds and duration_seconds % UNIT_SECONDS[unit] == 0:
            return f"{duration_seconds / UNIT_SECONDS[unit]:g}{unit}"
    return f"{duration_seconds:g}s"


def pasted_space(text: str) -> str | None:
    """Describe a no-break space where a file's syntax wants a plain one, which no one can see."""
    if found := re.search(r"(^|[:=-]) *\xa0|\xa0 *=", text, re.MULTILINE):
        line = text.count("\n", 0, found.start()) + 1
        return f"line {line} has a no-break space, as in text copied from a web page; type a plain one"
    return None


def error_message(error: ErrorDetails) -> str:
    """Return pydantic's message, or a validator's own without the prefix that pydantic gives it."""
    return error["msg"].removeprefix("Value error, ")


def valid_name(name: str) -> str:
    if not NAME.fullmatch(name):
        raise ValueError(NAME_REMEDY)
    return name


def lowered(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def _bool_as_text(value: object) -> object:
    """Keep `true` from passing for the number 1."""
    return str(value).lower() if isinstance(value, bool) else value


def _listed(value: object) -> object:
    return value if isinstance(value, list | tuple) else [value]


def resolved(value: object, *, depth: int = 0) -> object:
    """Replace each `YamlScalar` in free-form data with its typed value."""
    if depth > DEEPEST_NESTING:
        raise ValueError(f"it nests more than {DEEPEST_NESTING} deep, so flatten it")
    if isinstance(value, dict):
        return {str(key): resolved(item, depth=depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [resolved(item, depth=depth + 1) for item in value]
    return value.value if isinstance(value, YamlScalar) else value


def _storable(text: str) -> str:
    if "\0" in text:
        raise ValueError("take the NUL character out")
    return text


def _normalized_path(path: str) -> str:
    tidy = posixpath.normpath(path)
    return tidy + "/" if path.endswith("/") or tidy == "." else tidy


def _path_text(value: object) -> object:
    return value.__fspath__() if hasattr(value, "__fspath__") else value


Text = Annotated[str, Field(min_length=1), AfterValidator(_storable)]
RelativePath = Annotated[Text, BeforeValidator(_path_text), AfterValidator(_normalized_path)]
Authority = Annotated[Level, BeforeValidator(lowered)]
Seconds = Annotated[float, Field(gt=0, le=LONGEST_SECONDS), BeforeValidator(seconds, str | float)]
Count = Annotated[int, Field(ge=1, le=10**9), BeforeValidator(_bool_as_text)]
Data = Annotated[dict[str, JsonValue], BeforeValidator(resolved)]
Many = Annotated[list[T], BeforeValidator(_listed)]
