"""Finds the files that a shell command names, without running it. It knows common habits, and not all of the shell."""

import json
import posixpath
import re
import shlex
from collections.abc import Collection, Iterator
from itertools import dropwhile

MAKEFILES = ("Makefile", "makefile", "GNUmakefile")
# What may stand before the program that a command really runs.
LAUNCHER = re.compile(
    r"\w+=.*|-.*|[\d.]+[smh]?|[!{]|if|then|do|env|exec|time|timeout|nice|uv|poetry|pipenv|bundle|run|npx|source|\."
    r"|(.*/)?((ba|da|z)?sh|python[\d.]*|node|tsx|deno|bun|ruby|perl|php|Rscript|go|java)",
    re.DOTALL,
)
COMPARERS = ("diff", "cmp")
# These judge by the files that they are given.
FILE_RUNNERS = ("doctest", "pytest", "bats", "cram")
PACKAGE_SCRIPT = re.compile(r"\b(?:npm|pnpm|yarn|bun)\s+(?:(?:-\S+|run|run-script)\s+)*([\w:.-]+)")


def named_paths(command: str) -> set[str]:
    """List each path that a command may name."""
    words = [*re.findall(r"[\w./+@-]+", command), *map("".join, re.findall(r"\"([^\"]+)\"|'([^']+)'", command))]
    modules = re.findall(r"(?:-m\s*(?:unittest\s+)?|\b(?:import|from)\s+)([\w.]+)", command)
    return {
        *map(posixpath.normpath, words),
        *(path for module in modules for path in _module_paths(module)),
        *(MAKEFILES if re.search(r"\bmake\b", command) else ()),
    }


def deciding_paths(command: str) -> set[str]:
    """List the files that decide a command's exit code."""
    return program_paths(command).union(*(_selected_paths(words) for words, _ in _simple_commands(command)))


def program_paths(command: str) -> set[str]:
    """List the programs whose own exit code may be the command's, and the files that it compares output with."""
    found: set[str] = set()
    for words, is_read in _simple_commands(command):
        program, *arguments = [*dropwhile(LAUNCHER.fullmatch, words), ""]
        if program in COMPARERS:
            found.update(map(posixpath.normpath, arguments))
        elif program and not is_read and not _selected_paths(words):
            is_module = "-m" in words[: words.index(program)]
            found.update(MAKEFILES if program == "make" else _module_paths(program) if is_module else ())
            found.add(posixpath.normpath(program))
            found.update([posixpath.normpath(f"{program}/main.go")] if words[:2] == ["go", "run"] else ())
    return found


def package_scripts(command: str, manifest: bytes | None) -> list[str]:
    """Return the scripts of a `package.json` that a command starts."""
    try:
        scripts = json.loads(manifest or b"")["scripts"]
        names = (hook + name for name in PACKAGE_SCRIPT.findall(command) for hook in ("pre", "", "post"))
        return [str(scripts[name]) for name in names if name in scripts]
    except (ValueError, LookupError, TypeError, RecursionError):
        return []


def resolve(names: Collection[str], command: str, paths: Collection[str]) -> set[str]:
    """Select the paths that a command's names stand for, from the top or from a folder that it changes to."""
    folders = ["", *re.findall(r"(?:\bcd|\bmake\s+-C)\s+[\"']?([\w./+@-]+)", command)]
    return {path for folder in folders for name in names if (path := posixpath.normpath(f"./{folder}/{name}")) in paths}


def _selected_paths(words: list[str]) -> set[str]:
    """List what a simple command gives a test runner to run."""
    rest = list(dropwhile(LAUNCHER.fullmatch, words))
    if "--test" in words[: len(words) - len(rest)]:
        return set(map(posixpath.normpath, rest))
    return set(map(posixpath.normpath, rest[1:])) if rest and rest[0] in FILE_RUNNERS else set()


def _module_paths(module: str) -> list[str]:
    return [module.replace(".", "/") + ending for ending in (".py", "/__main__.py")]


def _simple_commands(command: str) -> Iterator[tuple[list[str], bool]]:
    """Yield each command's words, and whether its output goes on to be read by something else."""
    lexer = shlex.shlex(command.replace("\\\n", " ").replace("\n", "\n;"), posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    try:
        tokens = list(lexer)
    except ValueError:
        tokens = command.split()
    words: list[str] = []
    for token in [*tokens, ";"]:
        if token in (";", "&&", "||", "|", "&", "(", ")", "<(", ";;"):
            into_a_file = ">" in words[:-1] and words[words.index(">") + 1] != "/dev/null"
            yield words, token == "|" or into_a_file
            words = []
        else:
            words.append(token)
