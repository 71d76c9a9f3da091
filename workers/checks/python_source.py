"""What can be told of a check's own Python code without running it."""

import ast
import builtins
import re
import warnings
from functools import cached_property

# After any of these, a name may come from anywhere, such as from the work.
DYNAMIC = re.compile(r"import\s+\*|\b(exec|eval|globals|vars)\s*\(|builtins|__dict__")


class PythonSource:
    def __init__(self, name: str, text: str) -> None:
        self.name, self.text = name, text
        self.label = f"`{name}`" if name else "its Python code"

    @cached_property
    def nodes(self) -> list[ast.AST]:
        """Every node of its syntax tree, or none if it has a syntax error."""
        try:
            with warnings.catch_warnings(action="ignore"):
                return list(ast.walk(ast.parse(self.text)))
        except (SyntaxError, ValueError, RecursionError):
            return []

    @property
    def modules(self) -> set[str]:
        """The top-level modules that it imports."""
        plain = (alias.name for node in self.nodes if isinstance(node, ast.Import) for alias in node.names)
        sources = (node.module or "" for node in self.nodes if isinstance(node, ast.ImportFrom))
        return {name.partition(".")[0] for name in (*plain, *sources)}

    @property
    def undefined_names(self) -> set[str]:
        """The names that it uses and nowhere defines. One that is set only in a loop is defined."""
        if DYNAMIC.search(self.text):
            return set()
        used: set[str] = set()
        defined = set(dir(builtins))
        for node in self.nodes:
            if isinstance(node, ast.Name):
                (used if isinstance(node.ctx, ast.Load) else defined).add(node.id)
            else:
                names = (getattr(node, field, None) for field in ("name", "asname", "arg", "rest"))
                defined.update(name.partition(".")[0] for name in names if isinstance(name, str))
        return {name for name in used - defined if not name.startswith("__")}
