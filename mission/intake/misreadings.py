"""Finds where YAML, bash or JSON Schema reads a value as something other than what was probably meant."""

import json
import re
from collections.abc import Iterator
from itertools import pairwise

from ruamel.yaml.nodes import ScalarNode

from mission.domain.values import YamlScalar
from mission.errors import Place
from mission.intake import schema_keywords

# A problem, its remedy, and how many lines below the value's start it is.
Misreading = tuple[str, str, int]

COMPARED_KEYS = ("contains", "matches", "sections")
COMMAND_KEYS = ("run", "setup", "tests")
DATA_KEYS = ("json", "with", "json_schema")
QUOTE = "if it is text, put it in single quotes"
LITERAL = "start the value with `|`, which keeps its lines"
# Up to the first `#` that the shell takes for a comment.
BEFORE_COMMENT = re.compile(r"""(?:[^'"\\#]|\\.|'[^']*'|"(?:[^"\\]|\\.)*"|(?<=[^\s;])#)*+(?=#)""", re.DOTALL)
STARTS_A_COMMAND = re.compile(r"(\[\[?|!|test|grep|diff|cmp|exit|echo|cat|cd|if|python3?|pytest|bash|sh|node|jq) ")
A_TEST = r"(?:\[\[?|!|test|[ef]?grep|diff|cmp) (?:(?!\|\||&&).)*"
TWO_TESTS = re.compile(rf"{A_TEST}(?:&& *{A_TEST})+(?<![\\|])")
AWAITS_A_COMMAND = re.compile(
    r"([;&|({!]|\b(if|then|do|else|run|exec|time)|\b(env|xargs|timeout)\b.*|(^|\s)(\w+=\S*|--?[\w-]*))$"
)


def of_scalar(text: str, node: ScalarNode, place: Place, value: object) -> Iterator[Misreading]:
    """Judge a scalar of the file `text`, which was read as `value`."""
    keys, typed = _keys(place), text[node.start_mark.index : node.end_mark.index]
    is_data = any(key in DATA_KEYS for key in keys)
    key = "" if is_data or not keys else keys[-1]
    if node.style is None and node.value:
        after = text[node.end_mark.index : node.end_mark.index + 200]
        yield from _cut_at_comment(node.value, after, key, typed.count("\n"))
    if isinstance(value, YamlScalar) and is_data and ("json_schema" not in keys or {"const", "enum"} & {*keys}):
        if (read := json.dumps(value.value)).lower() != value.lower():
            yield f"`{value}` is read as {read}", f"{QUOTE}, and otherwise write {read}", 0
    elif value is None and node.value and key in COMPARED_KEYS:
        yield f"`{node.value}` is read as no value", QUOTE, 0
    if node.style == '"' and (escape := re.search(r"(?<!\\)(?:\\\\)*(\\[0abfv_LNP])", typed)):
        yield f"in double quotes, `{escape[1]}` is one invisible character", "use single quotes", 0
    if node.anchor and f"*{node.anchor}" not in text:
        yield f"`&{node.anchor}` is read as an anchor, and left out of the value", QUOTE, 0
    if key in COMMAND_KEYS and node.style != "|" and "\n" in typed:
        yield from _joined_lines(typed, node)
    if key == "run" and "checks" in keys:
        yield from _ignored_tests(node)


def of_key(place: Place) -> Iterator[Misreading]:
    """Judge a key in a JSON Schema, where one that is unknown is passed over in silence."""
    keys = _keys(place)
    if place[0] == "tasks" and keys[:2] == ["with", "schema"] and keys[2:]:
        yield from ((problem, remedy, 0) for problem, remedy in schema_keywords.doubts(place[4:]))
    if "json_schema" not in keys[:-1] or "checks" not in keys[: keys.index("json_schema")]:
        return
    start = next(at for at, part in enumerate(place) if at > 1 and str(part).lower() == "json_schema")
    yield from ((problem, remedy, 0) for problem, remedy in schema_keywords.doubts(place[start + 1 :]))


def _ignored_tests(node: ScalarNode) -> Iterator[Misreading]:
    """Find `A && B` before a check's end. If A fails there, `bash -e` goes on."""
    lines = node.value.rstrip("; \n").split("\n")
    for number, line in enumerate(lines):
        commands = line.split(";")[: -1 if number == len(lines) - 1 else None]
        for command in (each.strip() for each in commands if TWO_TESTS.fullmatch(each.strip())):
            problem = f"`{command[:60]}` is not last, so bash goes on if its first part fails"
            yield problem, "put each part on a line of its own, or use `if`", number + 1 if node.style == "|" else 0


def of_missing_value(text: str, key: ScalarNode, place: Place) -> Iterator[Misreading]:
    """Judge a key that has nothing after it."""
    after = text[key.end_mark.index : key.end_mark.index + 200]
    if comment := re.match(r"[ \t]*:[ \t]+(#(?:\S| \d).*)", after):
        yield f"`{comment[1].strip()}` is read as a comment, so this has no value", QUOTE, 0
    elif re.match(r"\s*[,}]", after) and any(each in DATA_KEYS for each in _keys(place)):
        yield f"`{key.value}` is read as a key, as a comma ends the value before it", "put that value in quotes", 0


def _keys(place: Place) -> list[str]:
    """List a place's keys, without the id that a user chose for its task or deliverable."""
    keys = [part.lower() for part in place if isinstance(part, str)]
    return keys[2:] if keys[:1] in (["tasks"], ["deliverables"]) else keys


def _cut_at_comment(value: str, after: str, key: str, line: int) -> Iterator[Misreading]:
    if not (comment := re.match(r"([ \t]+)(#.*)", after)):
        return
    gap, dropped = comment[1], comment[2].strip()
    looks_like_text = re.match(r"#[^\s#]", dropped) or (gap == " " and re.match(r"# \d", dropped))
    if key in COMMAND_KEYS:
        # Outside quotes, the shell would drop it too.
        is_cut = not BEFORE_COMMENT.match(f"{value} #")
    else:
        is_cut = bool(looks_like_text or (gap == " " and key in COMPARED_KEYS))
    if is_cut:
        remedy = LITERAL if key in COMMAND_KEYS else f"{QUOTE}; a comment has two spaces before its `#`, and one after"
        yield f"`{dropped}` is read as a comment, so the value is only `{value[-60:]}`", remedy, line


def _joined_lines(typed: str, node: ScalarNode) -> Iterator[Misreading]:
    """Find the first line of a command that means something else once YAML has joined the next one to it."""
    lines = [(number, line.strip()) for number, line in enumerate(typed.split("\n"))][node.style == ">" :]
    if node.style in ("'", '"'):
        lines[0], lines[-1] = (0, lines[0][1][1:]), (lines[-1][0], lines[-1][1][:-1])
    for (number, line), (_, following) in pairwise(lines):
        if not (line and following and f"{line} {following}" in node.value):
            continue
        if BEFORE_COMMENT.match(line):
            yield f"YAML joins these lines, so the `#` comment takes in `{following[:60]}`", LITERAL, number
        elif line.endswith("\\"):
            yield "YAML joins these lines, so the `\\` escapes a space", f"take it out, or {LITERAL}", number
        elif STARTS_A_COMMAND.match(following) and not AWAITS_A_COMMAND.search(line):
            yield f"YAML joins these lines, so `{following[:60]}` is not a command of its own", LITERAL, number + 1
        else:
            continue
        return
