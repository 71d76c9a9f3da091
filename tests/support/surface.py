"""Everything that users' programs may depend on, a line for each. Run it to print them."""

import dataclasses
import inspect
from types import SimpleNamespace

import typer

import mission
import mission.testing
from mission.cli.main import application
from mission.config.operator_file import Config
from mission.config.settings import Settings
from mission.domain import events
from mission.mcp.tools import TOOLS
from mission.views.status import Status
from mission.web import app


def signature(name, function):
    yield name
    for position, (word, each) in enumerate(inspect.signature(function).parameters.items()):
        place = "by name" if each.kind is each.KEYWORD_ONLY else f"at {position}"
        yield f"{name}: {word}, {place}" + (", required" if each.default is each.empty else "")


def python():
    for module in (mission, mission.testing):
        for word in module.__all__:
            name, value = f"python {module.__name__}.{word}", getattr(module, word)
            yield from signature(name, value) if inspect.isfunction(value) else [name]
            if dataclasses.is_dataclass(value):
                yield from (f"{name}.{field.name}" for field in dataclasses.fields(value))
    for word, method in vars(mission.Client).items():
        if not word.startswith("_"):
            yield from signature(f"python mission.Client.{word}", method)


def commands(group=None, prefix=""):
    for word, command in (group or typer.main.get_command(application())).commands.items():
        yield f"command {(name := prefix + word)}"
        yield from commands(command, f"{name} ") if hasattr(command, "commands") else ()
        for each in command.params:
            yield from (f"command {name}: {word}" + ", required" * each.required for word in each.opts)


def keys(label, schema, definitions=None):
    """Each key at each depth, and each word that one may hold."""
    definitions = schema.get("$defs", {}) if definitions is None else definitions
    if (name := schema.get("$ref", "").rpartition("/")[2]) not in ("", "JsonValue"):
        yield from keys(label, definitions[name], definitions)
    yield from (f"{label} = {word}" for word in schema.get("enum", []))
    for name, inner in schema.get("properties", {}).items():
        yield f"{label}.{name}"
        yield from keys(f"{label}.{name}", inner, definitions)
    for inner in (*schema.get("anyOf", []), schema.get("items"), schema.get("additionalProperties")):
        yield from keys(label, inner, definitions) if isinstance(inner, dict) else ()


def routes():
    document = app.application(SimpleNamespace(), "").openapi()
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            yield (name := f"route {method.upper()} {path}")
            yield from (f"{name}: {each['name']}" for each in operation.get("parameters", []))
            for body in operation.get("requestBody", {}).get("content", {}).values():
                yield from keys(f"{name}: body", body["schema"], document["components"]["schemas"])


def lines():
    found = [*python(), *commands(), *routes(), *(f"event {name}" for name in events.TYPES)]
    found += [f"setting MISSION_{name.upper()}" for name in Settings.model_fields]
    found += [f"tool {name}" for name in TOOLS]
    for label, model in (("file", mission.Mission), ("toml", Config), ("status", Status)):
        found += keys(label, model.model_json_schema())
    return sorted(set(found))


if __name__ == "__main__":
    print("\n".join(lines()))
