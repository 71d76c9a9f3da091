"""Separates the docstrings that hold doctests from the Python code around them."""

import ast
import re
import warnings
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Iterator
from itertools import accumulate
from textwrap import dedent

from workers.coding.inline_tests.replacements import Replacement, apply

Owner = ast.Module | ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef
# From a prompt to the next blank line, as doctest reads it.
EXAMPLES = re.compile(r"^[ \t]*>>>.*(?:\n[ \t]*\S.*)*", re.MULTILINE)
UNPARSED_EXAMPLES = re.compile(rb">>>.*(?:\n(?![ \t]*(?:\"\"\"|'''))[ \t]*\S.*)*")


class _File:
    def __init__(self, source: bytes) -> None:
        self.source = source
        # A docstring with a stray backslash is not this program's to warn of.
        with warnings.catch_warnings(action="ignore"):
            self.tree = ast.parse(source.decode("utf-8-sig"))
        self.owners = dict(_owners(self.tree, "", Counter()))
        text = source.removeprefix(BOM_UTF8)
        self.line_starts = list(accumulate(map(len, text.splitlines(keepends=True)), initial=len(source) - len(text)))

    def examples(self, name: str) -> list[str]:
        docstring = ast.get_docstring(self.owners[name]) if name in self.owners else None
        return [dedent(example) for example in EXAMPLES.findall(docstring or "")]

    def docstring(self, name: str) -> Replacement | None:
        if name not in self.owners or ast.get_docstring(self.owners[name]) is None:
            return None
        node = self.owners[name].body[0]
        assert node.end_lineno and node.end_col_offset is not None
        start = self.line_starts[node.lineno - 1] + node.col_offset
        end = self.line_starts[node.end_lineno - 1] + node.end_col_offset
        return Replacement(start, end, self.source[start:end])

    def set_docstring(self, name: str, literal: bytes) -> Replacement:
        if present := self.docstring(name):
            return present._replace(text=literal)
        if not (body := self.owners[name].body):
            return Replacement(len(self.source), len(self.source), b"\n" + literal + b"\n")
        line = self.line_starts[min(node.lineno for node in [body[0], *getattr(body[0], "decorator_list", [])]) - 1]
        start = line + body[0].col_offset
        indent = self.source[line:start]
        return Replacement(start, start, literal + (b"; " if indent.strip() else b"\n" + indent))

    def drop_docstring(self, name: str) -> None:
        if self.docstring(name):
            del self.owners[name].body[0]


def with_tests_of(source: bytes, other: bytes) -> bytes | None:
    if b">>>" not in source and b">>>" not in other:
        return source
    try:
        ours, theirs = _File(source), _File(other)
    except (SyntaxError, ValueError, MemoryError):
        return source if UNPARSED_EXAMPLES.findall(source) == UNPARSED_EXAMPLES.findall(other) else None
    differing = [name for name in ours.owners if ours.examples(name) != theirs.examples(name)]
    edits = [ours.set_docstring(name, (theirs.docstring(name) or Replacement(0, 0, b'""')).text) for name in differing]
    if not edits:
        return source
    for name in differing:
        ours.drop_docstring(name)
        theirs.drop_docstring(name)
    return other if ast.dump(ours.tree) == ast.dump(theirs.tree) else apply(source, edits)


def _owners(node: ast.AST, name: str, seen: Counter[str]) -> Iterator[tuple[str, Owner]]:
    """Yield all that may have a docstring, by a name that tells overloads and a property's setter apart."""
    if isinstance(node, Owner):
        name += "." + getattr(node, "name", "")
        seen[name] += 1
        yield f"{name}#{seen[name]}", node
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.expr):
            yield from _owners(child, name, seen)
