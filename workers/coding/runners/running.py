"""Runs a `tests` command once in a folder, and gathers what its runners reported."""

from mission.domain.mission_file import Tests
from workers.coding.runners.suite_run import SuiteRun
from workers.context import BaseJobContext
from workers.scratch import Folder


def run_suite(context: BaseJobContext, tests: Tests, folder: Folder, paths: frozenset[str]) -> SuiteRun:
    """Run the suite in a folder that holds a tree with these paths, and has nothing at `tests.junit`."""
    raise NotImplementedError
