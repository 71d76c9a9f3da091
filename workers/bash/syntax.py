"""Finds the pipelines and programs of a bash script."""

import posixpath
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

BASH = Language(tree_sitter_bash.language())
# The grammar nests these in another order than bash does, so they are flattened and grouped again.
CHAINS = ("list", "pipeline", "redirected_statement", "negated_command", "heredoc_redirect")
REDIRECTS = ("file_redirect", "herestring_redirect", "file_descriptor", "<<", "<<-", "heredoc_start")
# A command of such a name shows that the grammar has lost its place.
RESERVED = re.compile(r"[{}]|do|done|if|then|elif|else|fi|case|esac|while|until|for|coproc")


@dataclass
class Stage:
    """One command of a pipeline."""

    node: Node
    # With its redirections, as offsets in the script's bytes.
    start: int
    end: int
    # The `|` or `|&` after it.
    pipe: Node | None = None

    @property
    def words(self) -> list[str]:
        """Its program and arguments as they were typed. A compound command has none."""
        name = self.node.child_by_field_name("name") if self.node.type == "command" else None
        return [text(each) for each in (name, *self.node.children_by_field_name("argument"))] if name else []

    @property
    def program(self) -> str:
        return posixpath.basename(self.words[0]) if self.words else ""


@dataclass
class Pipeline:
    stages: list[Stage] = field(default_factory=list)
    negation: Node | None = None
    # The `&&`, `||` or `&` after it, and the pipeline after that.
    operator: str = ""
    following: "Pipeline | None" = None
    # Whether it stands between an `if` and its `then`.
    is_condition: bool = False

    @property
    def alternative(self) -> str | None:
        """The program after its `||`, if it has one."""
        return self.following.stages[0].program if self.operator == "||" and self.following else None


class Script:
    def __init__(self, source: str) -> None:
        self.source = source.encode(errors="surrogateescape")
        self._nodes = list(_walk(Parser(BASH).parse(self.source).root_node))
        faults = [node.start_byte for node in self._nodes if _is_fault(node)]
        self.is_understood = not faults
        # After a fault, the grammar may take quoted text for commands.
        tops = (node for node in self._nodes if _is_top(node) and node.end_byte < min(faults, default=2**62))
        self.pipelines = [pipeline for node in tops for pipeline in _pipelines(node)]

    @property
    def inline_python(self) -> Iterator[str]:
        """Yield each program that Python is given with `-c` or in a here-document, unless the shell expands it."""
        for stage in (stage for pipeline in self.pipelines for stage in pipeline.stages):
            words = stage.words
            if stage.program.startswith("python") and "-c" in words[:-1]:
                word = words[words.index("-c") + 1]
                if word.startswith("'") or "$" not in word:
                    with suppress(ValueError):
                        yield from shlex.split(word)
            elif stage.program.startswith("python") and {*words[1:2]} <= {"-"}:
                for body in (node for node in self._nodes if node.type == "heredoc_body"):
                    if body.parent and stage.start < body.parent.start_byte < stage.end and not body.named_child_count:
                        yield text(body)


def text(node: Node) -> str:
    return (node.text or b"").decode(errors="surrogateescape")


def _walk(root: Node) -> Iterator[Node]:
    waiting = [root]
    while waiting:
        yield (node := waiting.pop())
        waiting += reversed(node.children)


def _is_fault(node: Node) -> bool:
    return node.is_error or node.is_missing or (node.type == "command_name" and bool(RESERVED.fullmatch(text(node))))


def _is_top(node: Node) -> bool:
    return node.type in (*CHAINS[:-1], "command") and node.parent is not None and node.parent.type not in CHAINS


def _flattened(top: Node) -> Iterator[Node]:
    waiting = [top]
    while waiting:
        node = waiting.pop()
        if node.type in CHAINS:
            waiting += reversed(node.children)
        elif node.type not in ("comment", "heredoc_body", "heredoc_end"):
            yield node


def _pipelines(top: Node) -> list[Pipeline]:
    found = [Pipeline(is_condition=_is_condition(top))]
    for node in _flattened(top):
        last = found[-1]
        if node.type in ("&&", "||"):
            last.operator, last.following = node.type, Pipeline(is_condition=last.is_condition)
            found.append(last.following)
        elif node.type == "!":
            last.negation = node
        elif node.type in ("|", "|&"):
            last.stages[-1].pipe = node
        elif node.type in REDIRECTS and last.stages and not last.stages[-1].pipe:
            last.stages[-1].end = node.end_byte
        else:
            last.stages.append(Stage(node, node.start_byte, node.end_byte))
    if top.next_sibling and top.next_sibling.type == "&":
        found[-1].operator = "&"
    return found


def _is_condition(top: Node) -> bool:
    if top.parent is None or top.parent.type not in ("if_statement", "elif_clause"):
        return False
    return any(each.type == "then" and each.start_byte > top.start_byte for each in top.parent.children)
