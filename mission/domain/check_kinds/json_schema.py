import json
import math
from collections.abc import Iterator
from itertools import islice

from mission.domain.check_kinds.check_kind import CheckContext, Placement, TextCheck
from mission.domain.values import Data
from mission.errors import Fault

MOST_PROBLEMS = 10


class JsonSchema(TextCheck[Data]):
    """`json_schema: SCHEMA` passes if the file is JSON that the schema allows."""

    key = "json_schema"
    guide = "a schema."

    def faults(self, where: Placement) -> Iterator[Fault]:
        # Every command loads every kind, and this library is slow to import.
        from jsonschema import Draft202012Validator, SchemaError, validators

        try:
            if not isinstance(self.value.get("$schema", ""), str):
                raise SchemaError("`$schema` has to be text")
            validators.validator_for(self.value, Draft202012Validator).check_schema(self.value)
        except SchemaError as error:
            place = (*where.place, self.key, *error.path)
            yield Fault(place, f"this is not a JSON Schema: {error.message}", "mend the schema")

    def problem(self, text: str, context: CheckContext) -> str | None:
        from jsonschema import Draft202012Validator, validators
        from referencing import Registry

        try:
            document = json.loads(text, parse_constant=_finite, parse_float=_finite)
        except (ValueError, RecursionError) as error:
            return f"it is not JSON: {error}"
        # With an empty registry, a `$ref` never makes the verifier fetch anything.
        validator = validators.validator_for(self.value, Draft202012Validator)(self.value, registry=Registry())
        errors = islice(validator.iter_errors(document), MOST_PROBLEMS)
        return "\n".join(f"{error.json_path}: {error.message[-300:]}" for error in errors) or None


def _finite(number: str) -> float:
    # NaN would pass every `minimum` and `maximum`.
    if not math.isfinite(float(number)):
        raise ValueError(f"{number} is not a finite number")
    return float(number)
