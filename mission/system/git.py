"""Runs git. No hook or file monitor is ever run, and nothing that the caller's shell says of a repository counts."""

import os
import subprocess
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import IO, NamedTuple

from mission.errors import MissionError

# The modes of a tree's entries. A diff gives the last to the side that lacks the file.
LINK, SUBMODULE, ABSENT = "120000", "160000", "000000"
TIMEOUT_SECONDS = 600
OPTIONS = ("--no-replace-objects", "--literal-pathspecs", "-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=")

# Settings, and how a partial clone reaches its remote.
USER_VARIABLES = ("GIT_CONFIG", "GIT_SSH", "GIT_SSL", "GIT_ASKPASS")


class GitError(MissionError):
    """Git failed. The message is git's own."""


class Entry(NamedTuple):
    path: str
    mode: str
    oid: str
    size: int


class Git:
    def __init__(self, folder: Path, environment: Mapping[str, str]) -> None:
        self.folder = folder
        self.environment = {**environment, "LC_ALL": "C", "GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0"}

    @classmethod
    def with_user_config(cls, folder: Path) -> "Git":
        """Run in a user's own repository, with their settings."""
        ordinary = (name for name in os.environ if not name.startswith("GIT_") or name.startswith(USER_VARIABLES))
        return cls(folder, {name: os.environ[name] for name in ordinary})

    @classmethod
    def isolated(cls, git_folder: Path, work: Path) -> "Git":
        """Run with a git folder that Mission made, and no one's settings."""
        places = {"GIT_DIR": str(git_folder), "GIT_WORK_TREE": str(work), "PATH": os.environ.get("PATH", os.defpath)}
        return cls(work, places | {"GIT_CONFIG_NOSYSTEM": "1", "GIT_CONFIG_GLOBAL": "/dev/null"})

    def with_variables(self, **variables: str) -> "Git":
        return Git(self.folder, self.environment | variables)

    def without_fetching(self) -> "Git":
        """Keep a partial clone from asking its remote for each object that it lacks."""
        return self.with_variables(GIT_NO_LAZY_FETCH="1")

    def __call__(
        self,
        *arguments: str | Path,
        stdin: bytes | IO[bytes] = b"",
        stdout: IO[bytes] | None = None,
        ok_codes: tuple[int, ...] = (0,),
    ) -> bytes:
        try:
            done = subprocess.run(
                ["git", "-C", self.folder, *OPTIONS, *arguments],
                env=self.environment,
                input=stdin if isinstance(stdin, bytes) else None,
                stdin=None if isinstance(stdin, bytes) else stdin,
                stdout=stdout or subprocess.PIPE,
                stderr=subprocess.PIPE,
                timeout=TIMEOUT_SECONDS,
                # A signal to the caller's group must not stop it half way through a checkout.
                start_new_session=True,
            )
        except FileNotFoundError:
            raise GitError("git is not installed here; install git 2.32 or later") from None
        except subprocess.TimeoutExpired:
            raise GitError(f"git {arguments[0]} did not end in {TIMEOUT_SECONDS} s") from None
        if done.returncode not in ok_codes:
            raise GitError(done.stderr.decode(errors="replace").strip().removeprefix("fatal: "))
        return done.stdout or b""

    def line(self, *arguments: str | Path, stdin: bytes = b"", ok_codes: tuple[int, ...] = (0,)) -> str:
        return os.fsdecode(self(*arguments, stdin=stdin, ok_codes=ok_codes)).removesuffix("\n")

    def fields(self, *arguments: str | Path, stdin: bytes = b"", ok_codes: tuple[int, ...] = (0,)) -> list[str]:
        """Split the output of a command that has the flag `-z`."""
        return os.fsdecode(self(*arguments, stdin=stdin, ok_codes=ok_codes)).split("\0")[:-1]

    def path(self, name: str) -> Path:
        """Locate something in the git folder, such as `objects`."""
        return Path(self.line("rev-parse", "--path-format=absolute", "--git-path", name))

    def entries(self, tree: str, sizes: bool = True) -> list[Entry]:
        """List a tree's files, links and submodules, at any depth. Without `sizes` each is 0, and no file is opened."""
        if not sizes:
            found = (line.split("\t", 1) for line in self.fields("ls-tree", "-r", "-z", "--full-tree", tree))
            return [Entry(path, facts[:6], facts.rpartition(" ")[2], 0) for facts, path in found]
        found = (line.split("\t", 1) for line in self.fields("ls-tree", "-r", "-l", "-z", "--full-tree", tree))
        split = ((path, *facts.split()) for facts, path in found)
        return [Entry(path, mode, oid, int(size) if size.isdigit() else 0) for path, mode, _, oid, size in split]

    def stage(self, entries: Iterable[Entry]) -> None:
        """Put entries in the index, in place of whatever is in their way."""
        lines = nul_terminated(f"{entry.mode} {entry.oid}\t{entry.path}" for entry in entries)
        self("update-index", "-z", "--index-info", stdin=lines)

    def kept_in_lfs(self, paths: Iterable[str]) -> set[str]:
        """Select the paths that the index's `.gitattributes` give to Git LFS."""
        found = self.fields("check-attr", "--cached", "-z", "--stdin", "filter", stdin=nul_terminated(paths))
        return {path for path, value in zip(found[::3], found[2::3], strict=True) if value == "lfs"}

    def commit_at(self, ref: str) -> str | None:
        revision = f"{ref}^{{commit}}"
        return self.line("rev-parse", "--verify", "--quiet", "--end-of-options", revision, ok_codes=(0, 1)) or None

    def commit(self, tree: str, parents: list[str], message: str, author: tuple[str, str], at_seconds: int) -> str:
        identity = {"NAME": author[0], "EMAIL": author[1], "DATE": f"@{at_seconds} +0000"}
        who = {f"GIT_{role}_{key}": value for role in ("AUTHOR", "COMMITTER") for key, value in identity.items()}
        options = [word for parent in parents for word in ("-p", parent)]
        return self.with_variables(**who).line("commit-tree", *options, tree, stdin=message.encode())

    def contains(self, ref: str, commit: str) -> bool:
        """Tell whether a commit is a ref's tip or one of its ancestors."""
        tip = self.commit_at(ref)
        return bool(tip and self.commit_at(commit) and self.line("merge-base", tip, commit, ok_codes=(0, 1)) == commit)


def nul_terminated(paths: Iterable[str]) -> bytes:
    """Encode paths as `-z --stdin` reads them."""
    return b"".join(os.fsencode(path) + b"\0" for path in paths)


def add_alternate(git_folder: Path, objects: Path) -> None:
    """Let a repository read the objects in another's folder."""
    with (git_folder / "objects/info/alternates").open("ab") as alternates:
        alternates.write(bytes(objects) + b"\n")
