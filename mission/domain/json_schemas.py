"""Judges a JSON Schema, and a text by one."""

import json
import re
from collections.abc import Iterable, Iterator
from decimal import Decimal
from itertools import islice
from typing import Any, NoReturn

from mission.domain.values import Data
from mission.errors import Fault, Place

MOST_PROBLEMS = 10
# Exact arithmetic on a number takes time that grows with its exponent and its digits.
MOST_DIGITS = 1000
NEWEST = "https://json-schema.org/draft/2020-12/schema"
# Each draft's own address, by the part of it that no spelling changes.
DRAFTS = {
    **{f"draft-0{number}/": f"http://json-schema.org/draft-0{number}/schema#" for number in (4, 6, 7)},
    "draft/2019-09/": "https://json-schema.org/draft/2019-09/schema",
    "draft/2020-12/": NEWEST,
    "": NEWEST,
}
ADDRESS = re.compile(r"https?://json-schema\.org/(.*)schema#?")


def is_draft_3(schema: Data) -> bool:
    """Whether it names draft 3, which released mission files may, and only the older library knows."""
    return str(schema.get("$schema")).removesuffix("#") == "http://json-schema.org/draft-03/schema"


def faults(schema: Data, place: Place, must_resolve: bool = False) -> Iterator[Fault]:
    """Find why it is no schema. With `must_resolve`, a `$ref` that leads nowhere counts."""
    # Every command loads every kind, and this library is slow to import.
    from jsonschema_rs import ValidationError, ValidationErrorKind

    try:
        _validator(schema)
    except ValidationError as error:
        if must_resolve or not isinstance(error.kind, ValidationErrorKind.Referencing):
            problem = f"this is not a JSON Schema: {error.message[-300:]}"
            yield Fault((*place, *error.instance_path), problem, "mend the schema")
    except ValueError as error:
        yield Fault(place, str(error), f"name draft 4, 6, 7, 2019-09 or 2020-12, as in `{NEWEST}`")


def _validator(schema: Data) -> Any:
    from jsonschema_rs import validator_for

    named = schema.get("$schema", NEWEST)
    if not (address := ADDRESS.fullmatch(str(named))) or address[1] not in DRAFTS:
        raise ValueError(f"`$schema` is `{named}`, which is no draft that can be checked")
    return validator_for(schema | {"$schema": DRAFTS[address[1]]}, validate_formats=False, offline=True)


def problem(schema: Data, text: str) -> str | None:
    """Say why a text is not JSON that the schema allows."""
    validator = None if is_draft_3(schema) else _validator(schema)
    try:
        document = json.loads(text, parse_constant=_refuse, parse_float=_exact if validator else float)
    except (ValueError, RecursionError) as error:
        return f"it is not JSON: {error}"
    if validator is None:
        return _draft_3_problems(schema, document)
    try:
        errors = list(islice(validator.iter_errors(document), MOST_PROBLEMS))
    except ValueError as error:
        return f"it nests too deeply, or holds half of a surrogate pair: {error}"
    return "\n".join(f"{_json_path(error.instance_path)}: {error.message[-300:]}" for error in errors) or None


def _draft_3_problems(schema: Data, document: Any) -> str | None:
    from jsonschema import Draft3Validator
    from referencing import Registry

    errors = islice(Draft3Validator(schema, registry=Registry()).iter_errors(document), MOST_PROBLEMS)
    return "\n".join(f"{error.json_path}: {error.message[-300:]}" for error in errors) or None


def _refuse(constant: str) -> NoReturn:
    # NaN would pass every `minimum` and `maximum`.
    raise ValueError(f"{constant} is not a finite number")


def _exact(number: str) -> Decimal:
    if len(number) > MOST_DIGITS or abs(int(number.lower().partition("e")[2] or 0)) > MOST_DIGITS:
        raise ValueError(f"the number {number[:40]} takes over {MOST_DIGITS:,} digits")
    return Decimal(number)


def _json_path(parts: Iterable[str | int]) -> str:
    return "$" + "".join(f".{part}" if str(part).isidentifier() else f"[{part!r}]" for part in parts)
