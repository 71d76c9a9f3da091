"""The plain variables that a command gets: parameters, and `env`."""

import json
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Annotated

from pydantic import BeforeValidator, JsonValue

from mission.domain.templates import as_text
from mission.domain.values import YamlScalar, resolved

# Linux takes 128 KB for one variable, and 2 MB for all of them and the command.
LONGEST_VALUE_BYTES = 100_000
MOST_BYTES = 400_000
# The sandbox sets these.
RESERVED = re.compile(r"MISSION_.*|PATH|HOME|TMPDIR", re.IGNORECASE)
# These choose where an agent sends its key, or load code into it.
AGENTS_OWN = re.compile(
    r"(ANTHROPIC|CLAUDE|OPENAI|CODEX|GEMINI|GOOGLE|VERTEX|AZURE|AWS|OPENCODE|OPENROUTER|AIDER|LITELLM|LD|XDG|SSL|BUN)_.*"
    r"|.*_(PROXY|API_KEY|API_BASE|BASE_URL|CA_BUNDLE)|NODE_(OPTIONS|PATH|EXTRA_CA_CERTS|TLS_.*)"
    r"|PYTHON(PATH|HOME|USERBASE)|BASH_ENV|IS_SANDBOX|DISABLE_AUTOUPDATER",
    re.IGNORECASE,
)


def typed(text: str) -> JsonValue:
    """Read a number or a boolean that is written as JSON would write it. So `007` and `1.10` stay text."""
    with suppress(ValueError):
        if re.fullmatch(r"true|false|-?[\d.]{1,30}", text) and json.dumps(value := json.loads(text)) == text:
            return value  # type: ignore[no-any-return]
    return text


def _as_typed(given: object) -> object:
    if isinstance(given, dict):
        return {str(key): _as_typed(each) for key, each in given.items()}
    if isinstance(given, list | tuple):
        return [_as_typed(each) for each in given]
    return typed(str(given)) if isinstance(given, YamlScalar) else given


def plain(given: object) -> object:
    """Turn data from a file into values whose text is what was typed."""
    # This refuses data that nests too deeply.
    resolved(given)
    return _as_typed(given)


def _variable_text(given: object) -> object:
    return as_text(given) if isinstance(given, bool | int | float) else "" if given is None else given


Plain = Annotated[JsonValue, BeforeValidator(plain)]
Env = dict[str, Annotated[str, BeforeValidator(_variable_text)]]


def variable_name(prefix: str, name: str) -> str:
    return f"MISSION_{prefix}_{re.sub(r'[^A-Z0-9_]', '_', name.upper())}"


def is_agents_own(name: str) -> bool:
    return bool(AGENTS_OWN.fullmatch(name)) and not RESERVED.fullmatch(name)


def of_params(params: Mapping[str, JsonValue], only: Collection[str] | None = None) -> dict[str, str]:
    return {variable_name("PARAM", name): as_text(params[name]) for name in params if only is None or name in only}


def unfit(text: str) -> str | None:
    """Say why a variable can't hold a text, if it can't."""
    if re.search("[\0\ud800-\udfff]", text):
        return "holds a NUL, or is not valid Unicode"
    return f"is over {LONGEST_VALUE_BYTES:,} bytes" if len(text.encode()) > LONGEST_VALUE_BYTES else None


def describe(params: Mapping[str, JsonValue]) -> str:
    return " ".join(f"{name}={as_text(value)}" for name, value in sorted(params.items()))
