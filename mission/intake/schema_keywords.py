"""Finds the keys of a JSON Schema that check nothing, although they seem to."""

from collections.abc import Iterator

from mission.domain.text import suggestion
from mission.errors import Place

# The keywords of drafts 3 to 2020-12, by what each holds.
NAMED_SCHEMAS = {"properties", "patternProperties", "$defs", "definitions", "dependentSchemas", "dependencies"}
SCHEMAS = {
    *("items", "prefixItems", "additionalItems", "unevaluatedItems", "contains", "additionalProperties", "extends"),
    *(
        "unevaluatedProperties",
        "propertyNames",
        "allOf",
        "anyOf",
        "oneOf",
        "not",
        "if",
        "then",
        "else",
        "contentSchema",
    ),
}
VALUES = {
    *("$schema", "$id", "id", "$ref", "$anchor", "$comment", "$vocabulary", "$dynamicRef", "$dynamicAnchor"),
    *("$recursiveRef", "$recursiveAnchor", "type", "enum", "const", "multipleOf", "divisibleBy", "disallow", "pattern"),
    *("maximum", "minimum", "exclusiveMaximum", "exclusiveMinimum", "maxLength", "minLength", "maxItems", "minItems"),
    *("uniqueItems", "maxContains", "minContains", "maxProperties", "minProperties", "required", "dependentRequired"),
    *("title", "description", "default", "deprecated", "readOnly", "writeOnly", "examples", "format"),
    *("contentEncoding", "contentMediaType"),
}
KEYWORDS = NAMED_SCHEMAS | SCHEMAS | VALUES


def doubts(place: Place) -> Iterator[tuple[str, str]]:
    """Yield a problem and its remedy, if the key at this place in a schema is an unchecked keyword."""
    *above, key = (part for part in place if isinstance(part, str))
    while above:
        keyword = above.pop(0)
        if keyword in NAMED_SCHEMAS and above:
            above.pop(0)
        elif keyword not in SCHEMAS:
            return
    if key == "format":
        yield "`format` is not checked", "use `pattern`"
    elif key not in KEYWORDS and not key.startswith("x-"):
        remedy = suggestion(key, KEYWORDS, "if it is a property, put it under `properties`")
        yield f"`{key}` is no keyword of JSON Schema, so it checks nothing", remedy
