"""Guesses from the text of commands which files they name."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping
from string import Template

WORD = re.compile(r"""[^\s"'`;|&<>()=]+""")
QUOTED = re.compile(r""""([^"\n]+)"|'([^'\n]+)'""")
# A longer value is unlikely to be a path, and a command may repeat it thousands of times.
LONGEST_VALUE = 256
# Programs that run what a file says without naming it.
IMPLIED = {
    "make": ("GNUmakefile", "makefile", "Makefile"),
    "just": ("justfile", "Justfile"),
    **dict.fromkeys(["npm", "pnpm", "yarn"], ("package.json",)),
}


def with_variables(command: str, variables: Mapping[str, str]) -> Iterator[str]:
    """Yield a command with its variables' values put in, and each value, as a program may read that by itself."""
    short = {name: value for name, value in variables.items() if len(value) <= LONGEST_VALUE}
    yield Template(command).safe_substitute(short)
    yield from short.values()


class NamedPaths:
    """Has each path that is a word of the commands, or a word in a folder that is one, as in `cd tools; sh go.sh`."""

    def __init__(self, commands: Iterable[str]) -> None:
        self.words: set[str] = set()
        for command in commands:
            for word in (*WORD.findall(command), *map("".join, QUOTED.findall(command))):
                path = word.partition("/")[2] if word.startswith("$") else word
                self.words.update([posixpath.normpath(path), *IMPLIED.get(word, ())])

    def __contains__(self, path: str) -> bool:
        parts = path.split("/")
        splits = (("/".join(parts[:at]), "/".join(parts[at:])) for at in range(1, len(parts)))
        return path in self.words or any(self.words.issuperset(each) for each in splits)
