"""Runs Maven so that it goes on after a failure, and keeps each report of Surefire's that is written meanwhile."""

import os
import re
import shutil
import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from xml.etree import ElementTree

from .recording import INSIDE_TESTS, Recording, exec_unrecorded, show

# Set for the second start of Maven's script, which this shim makes.
STARTED = "MISSION_MAVEN_STARTED"
RUNS_TESTS = re.compile(r"(.*surefire.*:)?test(@.*)?|(.*:)?integration-test|(prepare-)?package|verify|install|deploy")
LEFT_ALONE = re.compile(r"-D(skipTests|maven\.test\.skip)(=true)?|-l|--log-file(=.*)?|-v|--version|-h|--help")
DROPPED = {"-q", "--quiet", "-ff", "--fail-fast", "-fae", "--fail-at-end", "-fn", "--fail-never"}
# Unlike `--fail-at-end`, this still tests the modules that depend on one whose tests don't compile.
ADDED = ("--fail-never", "--batch-mode", "-Dmaven.test.failure.ignore=true", "-Dsurefire.skipAfterFailureCount=0")
KEPT = re.compile(rb"Running |Tests run: |ERROR|BUILD (SUCCESS|FAILURE)| SKIPPED")
POLL_SECONDS = 0.5


def main(arguments: list[str]) -> None:
    work, script, *given = arguments
    maven = [script] if os.access(script, os.X_OK) else ["sh", script]
    os.environ[STARTED] = "1"
    runs_tests = any(map(RUNS_TESTS.fullmatch, given)) and not any(map(LEFT_ALONE.fullmatch, given))
    if not runs_tests or INSIDE_TESTS in os.environ:
        exec_unrecorded([*maven, *given])
    reports = _Reports(Path(work))
    call = Recording([*maven, *(each for each in given if each not in DROPPED), *ADDED], {})
    ended = threading.Event()

    def copy_until_the_end() -> None:
        while not ended.wait(POLL_SECONDS):
            reports.copy_new(call.folder)
        reports.copy_new(call.folder)

    copier = threading.Thread(target=copy_until_the_end, daemon=True)
    copier.start()
    has_summary = False
    for line in call.lines():
        has_summary |= b"BUILD FAILURE" in line
        if has_summary or KEPT.search(line):
            call.keep(line)
        show(line)
    ended.set()
    copier.join()
    call.finish(ran_tests=False)


class _Reports:
    """The reports in every module. Those that are there before Maven starts are stale."""

    def __init__(self, work: Path) -> None:
        self._work = work
        self._modules = list(_modules(work))
        self._seen = {report: stamp for _, report, stamp in self._find()}

    def _find(self) -> Iterator[tuple[str, Path, tuple[int, int]]]:
        for module, name in self._modules:
            with suppress(OSError):
                for report in module.glob("*/*-reports/TEST-*.xml"):
                    if report.is_file() and not report.is_symlink():
                        yield name, report, (report.stat().st_ctime_ns, report.stat().st_size)

    def copy_new(self, into: Path) -> None:
        """Copy each to `reports/ARTIFACT/` and its path in the tree."""
        for name, report, stamp in self._find():
            if self._seen.get(report) != stamp:
                with suppress(OSError):
                    copy = into / "reports" / name / report.relative_to(self._work)
                    copy.parent.mkdir(parents=True, exist_ok=True)
                    shutil.copyfile(report, into / "partial")
                    (into / "partial").rename(copy)
                    self._seen[report] = stamp


def _modules(work: Path) -> Iterator[tuple[Path, str]]:
    """Yield each module's folder, and the name by which Maven's errors call it."""
    for folder, inner, files in os.walk(work):
        inner[:] = [name for name in inner if name not in (".git", "node_modules", "target")]
        if "pom.xml" in files:
            with suppress(OSError):
                yield Path(folder), artifact_id(Path(folder, "pom.xml").read_bytes()) or Path(folder).name


def artifact_id(pom: bytes) -> str:
    try:
        name = ElementTree.fromstring(pom).findtext("{*}artifactId", "").strip()
    except (ElementTree.ParseError, LookupError, ValueError):
        return ""
    return name if re.fullmatch(r"\w[\w.-]*", name) else ""
