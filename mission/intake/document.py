"""Loads a YAML or JSON file as plain data, and remembers the line of each value."""

import json
import re
import warnings
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError, YAMLWarning
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from mission.domain.values import DEEPEST_NESTING, YamlScalar, pasted_space
from mission.errors import Fault, Invalid, Place
from mission.intake import misreadings

LARGEST_FILE_BYTES = 64 * 2**20
MOST_VALUES = 5_000_000
MOST_VALUES_PER_CHARACTER = 100
TAG = "tag:yaml.org,2002:"
PLAIN_TAGS = ("map", "seq", "str", "null", "bool", "int", "float", "timestamp", "value", "merge")


@dataclass
class Document:
    data: Any
    path: Path | None = None
    lines: dict[Place, int] = field(default_factory=dict)
    # Faults that didn't stop it from being read.
    faults: list[Fault] = field(default_factory=list)
    # Values that may not be what was meant.
    warnings: list[Fault] = field(default_factory=list)
    # JSON is read by a fast parser that knows no lines. This is read again as YAML only when there is a fault to place.
    json_text: str | None = None

    def locate(self, fault: Fault) -> Fault:
        if self.path is None or fault.file:
            return fault
        if self.json_text:
            with suppress(YAMLError, RecursionError, Invalid):
                self.lines = _from_yaml(self.path, self.json_text).lines
            self.json_text = None
        place, line = (), min(self.lines.values(), default=1)  # type: Place, int
        for part in fault.place:
            # The models lower the case of keys, and the file may not have.
            spellings = [part] if isinstance(part, int) else [part, part.capitalize(), part.upper()]
            found = next(((*place, word) for word in spellings if (*place, word) in self.lines), None)
            if found:
                place, line = found, self.lines[found]
            elif part != 0:  # A single value stands for a list of one.
                break
        return replace(fault, file=str(self.path), line=fault.line or line)


def load(path: Path) -> Document:
    def invalid(problem: str, remedy: str, line: int | None = None) -> Invalid:
        return Invalid([Fault((), problem, remedy, str(path), line)])

    try:
        with path.open("rb") as file:
            content = file.read(LARGEST_FILE_BYTES + 1)
        if len(content) > LARGEST_FILE_BYTES:
            raise invalid(f"it is over {LARGEST_FILE_BYTES // 2**20} MB", "move data out to `inputs`")
        text = content.decode("utf-8-sig")
        return _from_json(path, text) if path.suffix.lower() == ".json" else _from_yaml(path, text)
    except OSError as error:
        raise invalid(f"it can't be read ({error.strerror})", "give the path of a mission file") from None
    except UnicodeDecodeError as error:
        raise invalid("it is not UTF-8", "save it as UTF-8", error.object.count(b"\n", 0, error.start) + 1) from None
    except json.JSONDecodeError as error:
        remedy = "look for a missing or extra comma or quote"
        raise invalid(f"it is not JSON: {error.msg}", remedy, error.lineno) from None
    except MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        remedy = "indent with spaces, and put quotes around text that holds `: ` or starts with a symbol"
        remedy = pasted_space(text) or _unquoted_placeholder(text, mark.line if mark else 0) or remedy
        problem = ", ".join(filter(None, [error.context, error.problem]))
        raise invalid(f"it is not YAML: {problem}", remedy, mark.line + 1 if mark else None) from None
    except (YAMLError, ValueError) as error:
        raise invalid(f"it is not YAML: {str(error).splitlines()[0]}", "take that out") from None
    except RecursionError:
        raise invalid(f"it nests more than {DEEPEST_NESTING} deep", "flatten it") from None


def _unquoted_placeholder(text: str, line_index: int) -> str | None:
    line = "".join(text.split("\n")[line_index : line_index + 1])[:2000]
    if found := re.search(r"[^\s,\[{]*\{\{.*?\}\}[^\s,\]}]*", re.sub("\"[^\"]*\"|'[^']*'", "", line)):
        return f'YAML takes `{{{{` for its own syntax, so put quotes around the whole text, as in "{found[0][:100]}"'
    return None


def _from_yaml(path: Path, text: str) -> Document:
    yaml = YAML(typ="safe", pure=True)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", YAMLWarning)
        root = yaml.compose(text)
    document = Document(None, path)
    left = min(MOST_VALUES, MOST_VALUES_PER_CHARACTER * (len(text) + 1000))

    def invalid(node: Node, problem: str, remedy: str) -> Invalid:
        return Invalid([Fault((), problem, remedy, str(path), node.start_mark.line + 1)])

    def convert(node: Node, place: Place, depth: int) -> Any:
        nonlocal left
        left -= 1
        if left < 0:
            raise invalid(node, "its aliases expand to too many values", "repeat less through aliases")
        if depth > DEEPEST_NESTING:
            raise RecursionError
        if (kind := str(node.tag).removeprefix(TAG)) not in PLAIN_TAGS:
            raise invalid(node, f"`{node.tag}` reads as a YAML tag", "put quotes around text that starts with `!`")
        if isinstance(node, SequenceNode):
            document.lines.update({(*place, index): item.start_mark.line + 1 for index, item in enumerate(node.value)})
            return [convert(item, (*place, index), depth + 1) for index, item in enumerate(node.value)]
        if isinstance(node, MappingNode):
            return mapping(node, place, depth)
        assert isinstance(node, ScalarNode)
        if text.startswith(("! ", "!\t"), node.start_mark.index):
            raise invalid(node, "`!` reads as a YAML tag", "put quotes around text that starts with `!`")
        value = scalar(node, kind)
        warn(node, place, misreadings.of_scalar(text, node, place, value))
        return value

    def warn(node: Node, place: Place, found: Iterable[misreadings.Misreading]) -> None:
        for problem, remedy, below in found:
            document.warnings.append(Fault(place, problem, remedy, str(path), node.start_mark.line + 1 + below))

    def scalar(node: ScalarNode, kind: str) -> Any:
        if kind not in ("bool", "int", "float"):
            # YAML reads JSON's `\ud83d\ude00` as two halves of a character.
            return None if kind == "null" else node.value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        typed = YamlScalar(node.value)
        typed.value = yaml.constructor.construct_object(node)
        return typed

    def mapping(node: MappingNode, place: Place, depth: int) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        lines: dict[str, int] = {}
        for key_node, value_node in node.value:
            key, line = key_node.value, key_node.start_mark.line + 1
            if not isinstance(key, str):
                if remedy := _unquoted_placeholder(text, line - 1):
                    raise invalid(key_node, "this reads as a mapping, and not as text", remedy)
                raise invalid(key_node, "this key is not text", "put quotes around text that starts with `{` or `[`")
            if key_node.tag == f"{TAG}merge":
                for source in value_node.value if isinstance(value_node, SequenceNode) else [value_node]:
                    if not isinstance(source, MappingNode):
                        raise invalid(source, "`<<` merges keys, and this has none", "point it at a mapping")
                    merged = convert(source, place, depth + 1) | merged
            elif key in own:
                remedy = f"rename or remove this one, or the one on line {lines[key]}"
                document.faults.append(Fault((*place, key), f"`{key}` is a duplicate key", remedy, line=line))
            else:
                own[key], lines[key] = convert(value_node, (*place, key), depth + 1), line
                warn(key_node, (*place, key), misreadings.of_key((*place, key)))
                if own[key] is None and not value_node.value:
                    warn(key_node, (*place, key), misreadings.of_missing_value(text, key_node, (*place, key)))
        document.lines.update({(*place, key): line for key, line in lines.items()})
        return merged | own

    document.data = root and convert(root, (), 0)
    return document


def _from_json(path: Path, text: str) -> Document:
    has_duplicates = False

    def keep_first(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        nonlocal has_duplicates
        found: dict[str, Any] = {}
        for key, value in pairs:
            found.setdefault(key, value)
        has_duplicates |= len(found) < len(pairs)
        return found

    data = json.loads(text, object_pairs_hook=keep_first)
    # A tab can stand in JSON only between values, where YAML forbids it.
    text = text.replace("\t", " ")
    document = Document(data, path, faults=_from_yaml(path, text).faults if has_duplicates else [], json_text=text)
    for number in re.finditer(r'(?<!\\)"(?:contains|matches)"\s*:\s*(-?\d+(?:\.\d+)?(?:[eE][+-]?\d+)?)', text):
        if (read := str(json.loads(number[1]))) != number[1]:
            line = text.count("\n", 0, number.start()) + 1
            document.warnings.append(Fault((), f"`{number[1]}` is read as {read}", "put it in quotes", str(path), line))
    return document
