"""Checks on what one file says. Each returns what is wrong with it, or None."""

import json
import math
import unicodedata
from itertools import islice
from typing import Any

import re2
from jsonschema import Draft202012Validator, validators
from markdown_it import MarkdownIt
from markdown_it.token import Token
from referencing import Registry

MOST_SCHEMA_FAULTS = 10


def _start(text: str) -> str:
    return f"it starts: {text[:300]}" if text else "it is empty"


def contains(text: str, wanted: str) -> str | None:
    return None if wanted.replace("\r\n", "\n") in text else f"it does not contain {wanted!r}; {_start(text)}"


def matches(text: str, pattern: str) -> str | None:
    # RE2 takes time in line with the text, whatever a worker puts in it.
    return None if re2.search(f"(?m){pattern}", text) else f"nothing in it matches {pattern!r}; {_start(text)}"


def json_schema(text: str, schema: dict[str, Any]) -> str | None:
    def finite(number: str) -> float:
        # NaN would pass every `minimum` and `maximum`.
        if not math.isfinite(float(number)):
            raise ValueError(f"{number} is not a finite number")
        return float(number)

    try:
        value = json.loads(text, parse_constant=finite, parse_float=finite)
    except (ValueError, RecursionError) as error:
        return f"it is not JSON: {error}"
    # An empty registry, so that a `$ref` never makes the verifier fetch anything.
    validator = validators.validator_for(schema, Draft202012Validator)(schema, registry=Registry())
    faults = islice(validator.iter_errors(value), MOST_SCHEMA_FAULTS)
    return "\n".join(f"{fault.json_path}: {fault.message[-300:]}" for fault in faults) or None


def sections(text: str, wanted: list[str]) -> str | None:
    filled: dict[str, bool] = {}
    above: list[tuple[str, str]] = []
    tokens = iter(MarkdownIt().parse(text))
    for token in tokens:
        if token.type == "heading_open":
            title = _plain("".join(child.content for child in next(tokens).children or []))
            above = [*(heading for heading in above if heading[0] < token.tag), (token.tag, title)]
            filled.setdefault(title, False)
        elif _says_something(token):
            filled.update((title, True) for _, title in above)
    faults = [
        f"the section `{name}` is {'empty' if _plain(name) in filled else 'missing'}"
        for name in wanted
        if not filled.get(_plain(name))
    ]
    return "\n".join(faults) or None


def _plain(title: str) -> str:
    return " ".join(unicodedata.normalize("NFC", title).lstrip("# ").casefold().split())


def _says_something(token: Token) -> bool:
    if token.children is not None and token.type == "inline":
        return any(_says_something(child) for child in token.children)
    content = re2.sub(r"(?s)<!--.*?(-->|$)", "", token.content) if token.type.startswith("html") else token.content
    return token.type == "image" or bool(content.strip())
