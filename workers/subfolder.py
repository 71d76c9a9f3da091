"""Relates the tree of a mission on one folder of a repository to the trees around it."""

from collections.abc import Iterator
from fnmatch import fnmatchcase

from mission.system.git import Git, nul_terminated


def nested(git: Git, tree: str, subfolder: str, among: str | None = None) -> str:
    """Return a tree that has `tree` at the path `subfolder`, and whatever else the tree `among` has."""
    if not subfolder:
        return tree
    name, _, rest = subfolder.partition("/")
    others = {line.partition("\t")[2]: line for line in git.fields("ls-tree", "-z", among)} if among else {}
    inner = nested(git, tree, rest, others.pop(name).split()[2] if among else None)
    # Git keeps no empty folder.
    own = [f"040000 tree {inner}\t{name}"] if git("ls-tree", inner) else []
    return git.line("mktree", "-z", "--missing", stdin=nul_terminated([*others.values(), *own]))


def inherited_lines(git: Git, commit: str, subfolder: str, name: str) -> Iterator[str]:
    """Yield what each `.gitignore` or `.gitattributes` above the folder says of it, as if written in the folder."""
    folders = subfolder.split("/")[:-1]
    for depth in range(len(folders)):
        text = git.line("cat-file", "blob", f"{commit}:{'/'.join([*folders[:depth], name])}", ok_codes=(0, 128))
        for line in (line for line in text.splitlines() if line.strip() and not line.startswith("#")):
            sign, pattern = ("!", line[1:]) if line.startswith("!") else ("", line)
            # Only a slash before its end ties a pattern to its own folder.
            glob = pattern.rstrip() if name == ".gitignore" else pattern.strip().split()[0]
            if "/" not in glob.rstrip("/"):
                yield line
            else:
                yield from (f"{sign}/{rest}" for rest in _below(pattern.removeprefix("/"), folders[depth:]))


def _below(pattern: str, folders: list[str]) -> Iterator[str]:
    """Yield what is left of a pattern after each way in which its start matches these folders."""
    first, _, rest = pattern.partition("/")
    if not folders:
        yield pattern
    elif first == "**":
        yield from _below(pattern, folders[1:])
        yield from _below(rest, folders)
    elif rest and fnmatchcase(folders[0], first):
        yield from _below(rest, folders[1:])
