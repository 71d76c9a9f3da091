from collections.abc import Iterator

from mission.domain import json_schemas
from mission.domain.check_kinds.check_kind import CheckContext, Placement, TextCheck
from mission.domain.values import Data
from mission.errors import Fault


class JsonSchema(TextCheck[Data]):
    """`json_schema: SCHEMA` passes if the file is JSON that the schema allows."""

    key = "json_schema"
    guide = "a schema."

    def faults(self, where: Placement) -> Iterator[Fault]:
        if where.rules_version == 1 or json_schemas.is_draft_3(self.value):
            return self._first_faults(where)
        return json_schemas.faults(self.value, (*where.place, self.key))

    def _first_faults(self, where: Placement) -> Iterator[Fault]:
        """Admit what the first version of the rules did, so that its missions pass their audit."""
        from jsonschema import Draft202012Validator, SchemaError, validators

        try:
            if not isinstance(self.value.get("$schema", ""), str):
                raise SchemaError("`$schema` has to be text")
            validators.validator_for(self.value, Draft202012Validator).check_schema(self.value)
        except SchemaError as error:
            place = (*where.place, self.key, *error.path)
            yield Fault(place, f"this is not a JSON Schema: {error.message}", "mend the schema")

    def problem(self, text: str, context: CheckContext) -> str | None:
        return json_schemas.problem(self.value, text)
