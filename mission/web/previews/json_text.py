"""Lays JSON out without reading its values, which would round a number and drop a repeated key."""

import json
import re

TOKEN = re.compile(r'"(?:[^"\\]|\\.)*+"|[{}\[\],:]|[^\s{}\[\],:"]+')
OPENING, CLOSING = ("{", "["), ("}", "]")


def is_json(text: str) -> bool:
    try:
        json.loads(text, parse_int=len, parse_float=len)
    except (ValueError, RecursionError):
        return False
    return True


def indent(text: str, most: int) -> str | None:
    """Indent a document that is on one line, unless it would then have over `most` characters."""
    if "\n" in text.strip() or not is_json(text):
        return None
    parts, depth, size, previous = [], 0, 0, ""
    for token in TOKEN.findall(text):
        depth -= token in CLOSING
        on_new_line = previous == "," or (previous in OPENING) != (token in CLOSING)
        parts.append(("\n" + "  " * depth if on_new_line else " " * (previous == ":")) + token)
        depth += token in OPENING
        previous = token
        if (size := size + len(parts[-1])) > most:
            return None
    return "".join(parts)


def members(text: str) -> dict[str, str] | None:
    """Map an object's keys to the text of their values. Return None for any other text, or if a key is repeated."""
    if not (text.lstrip().startswith("{") and is_json(text)):
        return None
    found, depth, key, start, previous = {}, 0, None, 0, ""
    for token in TOKEN.finditer(text):
        if depth == 1 and token[0] == ":":
            key, start = json.loads(previous), token.end()
        elif depth == 1 and token[0] in (",", "}") and key is not None:
            if key in found:
                return None
            found[key] = text[start : token.start()].strip()
        depth += (token[0] in OPENING) - (token[0] in CLOSING)
        previous = token[0]
    return found
