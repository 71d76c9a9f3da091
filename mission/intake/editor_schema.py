"""Describes the mission file as JSON Schema, for editors."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from mission.domain.mission_file import Mission


class _ShortFormSchema(GenerateJsonSchema):
    def list_schema(self, schema: Any) -> JsonSchemaValue:
        listed = super().list_schema(schema)
        return {"anyOf": [listed, listed["items"]]}

    def str_schema(self, schema: Any) -> JsonSchemaValue:
        return super().str_schema(schema) | {"type": ["string", "number", "boolean"]}

    def default_schema(self, schema: Any) -> JsonSchemaValue:
        """A key with nothing after it has its default."""
        return {"anyOf": [self.generate_inner(schema["schema"]), {"type": "null"}]}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def editor_schema() -> JsonSchemaValue:
    """Return the mission file's JSON Schema. It allows the short forms that people type."""
    return {"$schema": _ShortFormSchema.schema_dialect, **Mission.model_json_schema(schema_generator=_ShortFormSchema)}
