"""Answers one question about the repository that this is run in, as JSON."""

import ast
import json
import sys
from pathlib import Path


def functions():
    trees = (ast.parse(path.read_text()) for path in sorted(Path("src").glob("*.py")))
    return [node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)]


def licences():
    return [path.name for path in Path().iterdir() if path.name.upper().startswith(("LICEN", "COPYING"))]


def untested():
    trees = (ast.parse(path.read_text()) for path in Path("tests").glob("*.py"))
    named = {node.id for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Name)}
    return [function.name for function in functions() if function.name not in named]


def undocumented():
    return [function.name for function in functions() if not ast.get_docstring(function)]


QUESTIONS = {"licences": licences, "untested": untested, "undocumented": undocumented}
print(json.dumps(sorted(QUESTIONS[sys.argv[1]]())))
