"""Separates a Rust file's test-only items, and the examples in its doc comments, from its code."""

import re
from collections import Counter
from collections.abc import Iterator
from textwrap import dedent
from typing import NamedTuple

from markdown_it import MarkdownIt
from tree_sitter import Node

from workers.coding.inline_tests.replacements import Replacement, apply
from workers.coding.inline_tests.rust_syntax import elements, inner_docs, is_all_tests, parse, text

# Where an element is: the name of each thing around it and its own, each with a count to tell namesakes apart.
Place = tuple[tuple[bytes, int], ...]

TEST_MARK = re.compile(rb"#!?\[\s*(?:cfg\s*\((?:\s*all\s*\([^\]]*?)?\s*\btest|(?:\w+::)*test)\b")
DOC_LINES = re.compile(rb"//[/!].*")
DOC_MARKERS = re.compile(r"^[ \t]*(?://[/!]|/\*[*!]|\*(?!/)|#!?\[doc\s*=\s*r?#*\")", re.MULTILINE)
# Macros and faulty syntax, in which the parser can't tell where a test ends.
UNPARSED = ("token_tree", "macro_definition", "ERROR")
ITEM_LISTS = ("source_file", "declaration_list")
MARKDOWN = MarkdownIt().disable("inline")


class _Test(NamedTuple):
    scope: Place
    text: bytes


class _Docs(NamedTuple):
    start: int
    nodes: list[Node]

    @property
    def text(self) -> bytes:
        return b"".join(text(node).rstrip(b"\r\n") + b"\n" for node in self.nodes)

    @property
    def examples(self) -> list[tuple[str, str]]:
        prose = dedent(DOC_MARKERS.sub("", self.text.decode(errors="replace")))
        if not any(mark in prose for mark in ("```", "~~~", "    ", "\t")):
            return []
        return [(each.info, each.content) for each in MARKDOWN.parse(prose) if each.type in ("fence", "code_block")]

    @property
    def cuts(self) -> list[Replacement]:
        return [Replacement(node.start_byte, node.end_byte) for node in self.nodes]


class _File:
    def __init__(self, source: bytes) -> None:
        self.source, self.root = source, parse(source)
        self.tests: list[tuple[_Test, Replacement]] = []
        self.unparsed_tests: list[bytes] = []
        self.scopes: dict[Place, Node] = {}
        self.starts: dict[Place, int] = {}
        # By an element's place and whether they are its inner docs.
        self.docs: dict[tuple[Place, bool], _Docs] = {}
        self._read(self.root, ())

    def _read(self, parent: Node, scope: Place) -> None:
        if parent.type in UNPARSED:
            mark, docs = TEST_MARK.search(text(parent)), b"".join(DOC_LINES.findall(text(parent)))
            self.unparsed_tests += [text(parent)[mark.start() :]] if mark else []
            self.unparsed_tests += [docs] if b"```" in docs else []
            return
        self.scopes[scope] = parent
        if parent.type in ITEM_LISTS:
            self.docs[scope, True] = _Docs(parent.start_byte + 1 if scope else 0, inner_docs(parent))
        seen: Counter[bytes] = Counter()
        for element in elements(parent):
            if element.is_test:
                whole = self.source[element.start : element.end]
                self.tests.append((_Test(scope, whole), Replacement(element.start, element.end)))
                if _is_unclosed(element.node):
                    self.unparsed_tests.append(whole)
                continue
            name = _name(element.node)
            seen[name] += 1
            place = (*scope, (name, seen[name]))
            self.starts[place] = element.start
            self.docs[place, False] = _Docs(element.start, element.docs)
            if element.node.type in ("mod_item", "impl_item", "trait_item", "declaration_list") or any(
                mark in text(element.node) for mark in (b"test", b"///", b"/**", b"#[")
            ):
                self._read(element.node, place)

    def code(self, docs: list[tuple[Place, bool]]) -> list[bytes]:
        """List the tokens that are left without the tests and these doc comments."""
        cuts = [cut for _, cut in self.tests] + [cut for key in docs if key in self.docs for cut in self.docs[key].cuts]
        return list(_tokens(parse(apply(self.source, cuts))))


def with_tests_of(source: bytes, other: bytes) -> bytes | None:
    ours, theirs = _File(source), _File(other)
    if is_all_tests(ours.root) or is_all_tests(theirs.root):
        return other if all(is_all_tests(file.root) or not file.source for file in (ours, theirs)) else None
    absent = _Docs(0, [])
    docs = [
        key
        for key, own in ours.docs.items()
        if own.text != (wanted := theirs.docs.get(key, absent)).text and own.examples != wanted.examples
    ]
    unwanted, missing = _lacking(ours, theirs), _lacking(theirs, ours)
    if ours.unparsed_tests != theirs.unparsed_tests:
        return None
    if not (docs or unwanted or missing):
        return source
    if ours.code(docs) == theirs.code(docs):
        return other
    edits = []
    for test, span in missing:
        if test.scope in ours.scopes:
            if (at := _position(test, span, ours, theirs)) is None:
                return None
            edits.append(Replacement(at, at, b"\n" + test.text + b"\n"))
        elif theirs.scopes[test.scope].type not in ITEM_LISTS and _owner(test.scope) in ours.starts:
            return None
    for key in docs:
        own, is_inner = ours.docs[key], key[1]
        # Some text stays, for a crate that denies `missing_docs`.
        wanted_text = theirs.docs.get(key, absent).text or (b"//! .\n" if is_inner else b"/// .\n")
        edits += [Replacement(own.start, own.start, wanted_text), *own.cuts]
    return apply(source, [*edits, *(cut for _, cut in unwanted)])


def _lacking(file: _File, other: _File) -> list[tuple[_Test, Replacement]]:
    """List the tests of a file that the other doesn't have in the same scope."""
    left = Counter(test for test, _ in other.tests)
    found = []
    for test, span in file.tests:
        left[test] -= 1
        if left[test] < 0:
            found.append((test, span))
    return found


def _position(test: _Test, span: Replacement, ours: _File, theirs: _File) -> int | None:
    """Find where a test of theirs belongs: before the code that followed it, since a macro's place matters."""
    scope = ours.scopes[test.scope]
    later = [place for place, start in theirs.starts.items() if start >= span.end and place[:-1] == test.scope]
    if scope.type not in ITEM_LISTS:
        # A statement or a field has no other place that is sure to mean the same.
        return ours.starts.get(later[0]) if later else None
    end = scope.end_byte - 1 if test.scope else len(ours.source)
    return next((ours.starts[place] for place in later if place in ours.starts), end)


def _owner(scope: Place) -> Place:
    """Return the place of the innermost item around a scope."""
    items = [depth for depth, (name, _) in enumerate(scope, 1) if name.partition(b" ")[0].endswith(b"_item")]
    return scope[: max(items, default=0)]


def _name(node: Node) -> bytes:
    fields = ("trait", "type") if node.type == "impl_item" else ("name", "argument", "macro")
    return b" ".join([node.type.encode(), *(text(node.child_by_field_name(field)) for field in fields)])


def _is_unclosed(node: Node) -> bool:
    """Whether a closing brace is missing, so that what follows was taken for part of it."""
    return node.is_missing or (bool(node.children) and _is_unclosed(node.children[-1]))


def _tokens(node: Node) -> Iterator[bytes]:
    if not node.children or node.type.endswith(("_literal", "_comment")) or node.is_error:
        yield text(node).rstrip()
    else:
        for child in node.children:
            yield from _tokens(child)
