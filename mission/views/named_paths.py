"""Guesses from the text of commands which files they name."""

import posixpath
import re
from collections.abc import Iterable

WORD = re.compile(r"""[^\s"'`;|&<>()=]+""")
QUOTED = re.compile(r""""([^"\n]+)"|'([^'\n]+)'""")
# Programs that run what a file says without naming it.
IMPLIED = {
    "make": ("GNUmakefile", "makefile", "Makefile"),
    "just": ("justfile", "Justfile"),
    **dict.fromkeys(["npm", "pnpm", "yarn"], ("package.json",)),
}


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
