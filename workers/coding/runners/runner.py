"""The base class of every test runner whose results Mission reads with no set-up."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from workers.coding.runners.suite_run import SuiteRun

# A hook sets this variable for the tests. A runner that finds it set was started by a test, and is left alone.
INSIDE_TESTS = "MISSION_INSIDE_TESTS"


@dataclass(frozen=True)
class RunFolders:
    """The folders of one run, each on the host and as the command sees it."""

    work: Path
    work_inside: Path
    # An empty folder outside the tree, for one runner's hooks and reports.
    own: Path
    own_inside: Path
    # The tree's files, from its top.
    paths: frozenset[str]
    # The command's PATH, without the runners' own programs.
    search_path: str = ""


class Runner:
    """Every runner is prepared for every run, since a command such as `make test` doesn't say which it will start."""

    name: ClassVar[str]

    def prepare(self, folders: RunFolders) -> Mapping[str, str]:
        """Write the hooks that make the runner report, and return the variables that switch them on.

        A program in `own / "bin"` comes first on the command's PATH.
        """
        raise NotImplementedError

    def read(self, folders: RunFolders) -> SuiteRun | None:
        """Read what was reported, however the command ended. Return None if this runner did not run.

        `exit_code` is not 0 only if the failures made the runner exit so, and then they explain the command's code.
        It may raise BadOutput. The caller shortens the messages, and takes the run's paths out of them.
        """
        raise NotImplementedError
