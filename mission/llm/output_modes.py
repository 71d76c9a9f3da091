"""The ways in which a provider is asked for JSON. The instructions ask for it too, as a server may have neither."""

import re
from typing import TYPE_CHECKING, Any, Literal

from mission.domain.values import Data

if TYPE_CHECKING:
    from pydantic_ai.models import ModelRequestParameters

# Held to a schema, held to being a JSON object, or not held.
Mode = Literal["schema", "json", "text"]

LOOSER: dict[Mode, Mode] = {"schema": "json", "json": "text"}
# How providers name a mode, or a schema, that they don't take.
ABOUT_THE_MODE = re.compile(r"response_format|text\.format|output_config|schema|grammar", re.IGNORECASE)


def strictest(as_json: bool, schema: Data | None, takes_schemas: bool) -> Mode:
    """Choose the strictest mode that allows every reply that is wanted. Both of JSON's take only an object."""
    if schema is None:
        return "json" if as_json else "text"
    if schema.get("type") != "object":
        return "text"
    return "schema" if takes_schemas and _lists_every_key(schema) else "json"


def _lists_every_key(part: Any) -> bool:
    """Whether each object in a schema lists its keys. Structured output would leave any other key out."""
    if not isinstance(part, dict):
        return not isinstance(part, list) or all(map(_lists_every_key, part))
    kind, listed = part.get("type"), part.get("properties")
    if kind == "object" or (isinstance(kind, list) and "object" in kind):
        has_others = part.get("additionalProperties", False) is not False or "patternProperties" in part
        if has_others or not listed or any(key not in listed for key in part.get("required") or ()):
            return False
    return all(map(_lists_every_key, part.values()))


def after_refusal(mode: Mode, problem: str) -> Mode | None:
    """Return the mode to try next, if it was the mode that the provider refused. LM Studio, for one, has no `json`."""
    return LOOSER.get(mode) if ABOUT_THE_MODE.search(problem) else None


def parameters(mode: Mode, schema: Data | None) -> "ModelRequestParameters | None":
    from pydantic_ai.models import ModelRequestParameters
    from pydantic_ai.output import OutputObjectDefinition

    if mode == "text":
        return None
    shape = OutputObjectDefinition(json_schema=schema if schema and mode == "schema" else {"type": "object"})
    return ModelRequestParameters(
        output_mode="native" if mode == "schema" else "prompted", output_object=shape, prompted_output_template=False
    )
