"""Reads Rust with tree-sitter, as elements that each have their attributes and doc comments."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import tree_sitter_rust
from tree_sitter import Language, Node, Parser

RUST = Language(tree_sitter_rust.language())
COMMENTS = ("line_comment", "block_comment")
TEST_ATTRIBUTES = (b"test", b"bench", b"rstest", b"test_case", b"quickcheck", b"proptest", b"wasm_bindgen_test")
# The grammar puts the attributes of these inside them, and all others before what they belong to.
HOLD_THEIR_ATTRIBUTES = ("match_arm", "field_initializer", "shorthand_field_initializer")


@dataclass(frozen=True)
class Element:
    """An item, a statement, a field or the like."""

    node: Node
    attributes: list[Node]
    docs: list[Node]

    @property
    def start(self) -> int:
        return min(node.start_byte for node in [self.node, *self.attributes, *self.docs])

    @property
    def end(self) -> int:
        after = self.node.next_sibling
        return after.end_byte if after and after.type == "," else self.node.end_byte

    @property
    def is_test(self) -> bool:
        body = self.node.child_by_field_name("body")
        return any(map(_marks_a_test, self.attributes)) or (body is not None and is_all_tests(body))


def parse(source: bytes) -> Node:
    return Parser(RUST).parse(source).root_node


def text(node: Node | None) -> bytes:
    return (node.text if node else None) or b""


def elements(parent: Node) -> Iterator[Element]:
    attributes: list[Node] = []
    docs: list[Node] = []
    for node in parent.named_children:
        if node.type == "attribute_item":
            (docs if re.match(rb"#\[doc\s*=", text(node)) else attributes).append(node)
        elif node.type in COMMENTS:
            docs += [node] if node.child_by_field_name("outer") else []
        elif node.type != "inner_attribute_item":
            if node.type in HOLD_THEIR_ATTRIBUTES:
                attributes += [child for child in node.named_children if child.type == "attribute_item"]
            yield Element(node, attributes, docs)
            attributes, docs = [], []


def inner_docs(parent: Node) -> list[Node]:
    return [
        node
        for node in parent.named_children
        if (node.type in COMMENTS and node.child_by_field_name("inner"))
        or (node.type == "inner_attribute_item" and re.match(rb"#!\[doc\s*=", text(node)))
    ]


def is_all_tests(body: Node) -> bool:
    """Whether a file or a module says `#![cfg(test)]`."""
    return any(node.type == "inner_attribute_item" and _marks_a_test(node) for node in body.named_children)


def _marks_a_test(item: Node) -> bool:
    attribute = next((node for node in item.named_children if node.type == "attribute"), None)
    if attribute is None or not attribute.named_children:
        return False
    name, arguments = text(attribute.named_children[0]), attribute.child_by_field_name("arguments")
    if name == b"cfg" and arguments:
        return any(_need_test(arguments))
    return name.rpartition(b"::")[2] in TEST_ATTRIBUTES


def _need_test(predicates: Node) -> Iterator[bool]:
    """Say of each predicate in a `cfg` list whether it holds only in a build for tests."""
    for node in predicates.named_children:
        if node.type == "identifier":
            inner = node.next_sibling
            if inner and inner.type == "token_tree":
                needs = list(_need_test(inner))
                yield {b"all": any(needs), b"any": bool(needs) and all(needs)}.get(text(node), False)
            else:
                yield text(node) in (b"test", b"doctest")
