"""Damages JSON and JSON Lines, and leaves them well-formed: a parser alone catches none of these."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from random import Random

from workers.damage.splices import Splice, at_some, in_turn, quoted, wrong_value

TOKEN = re.compile(r'"(?:[^"\\]|\\.)*+"|[][{}]|[^][{}\s,:]+')
OPPOSITES = {"true": "false", "false": "true", "null": "0"}


@dataclass(slots=True, eq=False)
class Node:
    """A value and its place in the text. A member of an object starts at its key, and its value at `value_start`."""

    parent: "Node | None"
    index: int
    key: str | None
    start: int
    value_start: int
    end: int
    children: list["Node"] = field(default_factory=list)


def _field(node: Node) -> str:
    """Join the keys that lead to a value, so that the items of a list share one field."""
    keys = []
    while node.parent:
        keys.append(node.key or "")
        node = node.parent
    return "".join(reversed(keys))


def is_json(text: str) -> bool:
    """Whether the text is one JSON value, or one on each line."""
    for values in ([text], [line for line in text.split("\n") if line.strip()]):
        try:
            return bool([json.loads(value) for value in values])
        except (ValueError, RecursionError):
            continue
    return False


class Document:
    def __init__(self, text: str, random: Random) -> None:
        """The text has to be such that `is_json`."""
        self.text, self.random, self.nodes = text, random, list[Node]()
        # The root holds the file's one value, or the value of each line.
        self.root = parent = Node(None, 0, None, 0, 0, len(text))
        key = None
        for token in TOKEN.finditer(text):
            if token[0] in "]}":
                parent.end, parent = token.end(), parent.parent or parent
            elif key is None and parent is not self.root and text[parent.value_start] == "{":
                key = token
            else:
                node = Node(parent, len(parent.children), key and key[0], (key or token).start(), *token.span())
                parent.children.append(node)
                self.nodes.append(node)
                parent, key = node if token[0] in "[{" else parent, None

    def damages(self) -> Iterator[Splice]:
        scalars = [node for node in self.nodes if self.text[node.value_start] not in "[{"]
        members = [node for node in self.nodes if node.parent is not self.root or len(self.root.children) > 1]
        containers = [node for node in self.nodes if self.text[node.value_start] in "[{"]
        return in_turn(
            at_some(scalars, self._altered, self.random),
            at_some(members, self._dropped, self.random),
            at_some(scalars, self._altered, self.random),
            at_some([node for node in members if node.key], self._swapped, self.random),
            at_some([node for node in members if not node.key], self._repeated, self.random),
            at_some(scalars, self._nulled, self.random),
            at_some(containers, self._emptied_or_filled, self.random),
        )

    def each_field(self) -> Iterator[Splice]:
        """Give one value under each path of keys a wrong one."""
        scalars = [node for node in self.nodes if self.text[node.value_start] not in "[{"]
        self.random.shuffle(scalars)
        fields = {_field(node): node for node in scalars}
        return (self._altered(fields[field]) for field in sorted(fields, key=len))

    def _value(self, node: Node) -> str:
        return self.text[node.value_start : node.end]

    def _place(self, node: Node) -> str:
        path = ""
        while node.parent and node.parent is not self.root:
            step = f".{json.loads(node.key)}" if node.key else f"[{node.index}]"
            path, node = step + path, node.parent
        if len(self.root.children) == 1:
            return quoted(path) if path else "the whole value"
        return f"{quoted(path)} of record {node.index + 1}" if path else f"record {node.index + 1}"

    def _replaced(self, node: Node, new: str) -> Splice:
        change = f"{quoted(self._value(node))} becomes {quoted(new)} at {self._place(node)}"
        return Splice(change, node.value_start, node.end, new)

    def _altered(self, node: Node) -> Splice:
        if (value := self._value(node)).startswith('"'):
            wrong = wrong_value(json.loads(value), self.random)
            new = json.dumps(wrong, ensure_ascii=value.isascii() or not wrong.isprintable())
        else:
            new = wrong_value(value, self.random) if value[-1].isdigit() else OPPOSITES.get(value, "0")
        return self._replaced(node, new)._replace(field=_field(node))

    def _nulled(self, node: Node) -> Splice:
        return self._replaced(node, "null")

    def _emptied_or_filled(self, node: Node) -> Splice:
        brackets = self.text[node.value_start] + self.text[node.end - 1]
        if node.children:
            return Splice(f"{self._place(node)} is left empty", node.value_start, node.end, brackets)
        return self._replaced(node, '["extra"]' if brackets == "[]" else '{"extra": 1}')

    def _dropped(self, node: Node) -> Splice:
        siblings, start, end = node.parent.children if node.parent else [], node.start, node.end
        if node.index + 1 < len(siblings):
            end = siblings[node.index + 1].start
        elif node.index:
            start = siblings[node.index - 1].end
        return Splice(f"{self._place(node)} is dropped", start, end)

    def _repeated(self, node: Node) -> Splice:
        copy = self._value(node) + ("\n" if node.parent is self.root else ", ")
        return Splice(f"{self._place(node)} is there twice", node.start, node.start, copy)

    def _swapped(self, node: Node) -> Splice | None:
        if not (node.parent and node.index):
            return None
        other = node.parent.children[node.index - 1]
        if json.loads(self._value(other)) == json.loads(self._value(node)):
            return None
        new = self._value(node) + self.text[other.end : node.value_start] + self._value(other)
        return Splice(f"{self._place(other)} and {self._place(node)} swap values", other.value_start, node.end, new)
