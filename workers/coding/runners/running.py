"""Runs a `tests` command once in a folder, and gathers what its runners reported."""

import re
import shlex
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from mission.domain.mission_file import Tests
from mission.domain.terminal_output import COLOUR
from mission.domain.values import format_duration
from workers.coding.runners import junit
from workers.coding.runners.registry import RUNNERS
from workers.coding.runners.report_files import read_reports, unreadable
from workers.coding.runners.runner import RunFolders, Runner
from workers.coding.runners.suite_run import Case, SuiteRun
from workers.context import BaseJobContext
from workers.folders import Folder
from workers.interrupt import TimedOut
from workers.output_log import Log, readable
from workers.outputs import BadOutput
from workers.sandbox.interface import OverLimit
from workers.sandbox.missing_program import mount_hint

MOST_MESSAGE_CHARACTERS = 600
# As a shell shows a command that `timeout` stopped, and one that was killed.
TIMED_OUT_CODE, KILLED_CODE = 124, 137
# What a run says in place of its folder's path, which in one kind of sandbox differs from run to run.
ANY_FOLDER = "/run/mission"


def run_suite(context: BaseJobContext, tests: Tests, folder: Folder, paths: frozenset[str]) -> SuiteRun:
    """Run the suite in a fresh folder that holds a tree with these paths, and has nothing at `tests.junit`."""
    sandbox = context.worker.sandbox
    inside, search_path = sandbox.path_of(folder), sandbox.view.search_path
    with context.built_environment() as built:
        search_path = f"{sandbox.prefix_of(built.prefix)}/bin:{search_path}" if built else search_path
    environment: dict[str, str] = {}
    prepared: dict[Runner, RunFolders] = {}
    for runner in RUNNERS:
        # Straight under the root, so that the command can't turn a folder above it into a link.
        own = f"{runner.name}-runner"
        (folder.root / own).mkdir()
        prepared[runner] = RunFolders(folder.work, inside / "work", folder.root / own, inside / own, paths, search_path)
        environment |= runner.prepare(prepared[runner])
    if tests.junit:
        (folder.work / tests.junit).parent.mkdir(parents=True, exist_ok=True)
    shims = "".join(f"{each.own_inside}/bin:" for each in prepared.values() if (each.own / "bin").is_dir())
    script = f"PATH={shlex.quote(shims)}$PATH; {tests.run}"
    variables = context.mission.request.variables
    log, stopped = Log(context.worker.masked), None

    def record(data: bytes) -> None:
        log.write(data)
        context.log(data)

    try:
        code = context.run_sandboxed(
            script,
            folder,
            is_check=True,
            seconds=tests.timeout,
            environment=environment,
            variables=variables,
            stdout=record,
        )
    except TimedOut:
        code, stopped = TIMED_OUT_CODE, f"timed out after {format_duration(tests.timeout)}"
    except OverLimit as error:
        code, stopped = KILLED_CODE, f"was stopped, as {error}"

    run = _joined([part for runner, folders in prepared.items() if (part := _read(runner, folders))])
    if tests.junit:
        run = junit.merged(run, _read_junit(folder.work, tests.junit, paths, inside / "work", code))
    printed = COLOUR.sub("", readable(log.finish(), most=2000)) + mount_hint(log.finish())
    run = replace(run, cut_short=stopped or run.cut_short, exit_code=0 if run.exit_code else code, printed=printed)
    return _tidied(run, inside, context.worker.masked)


def _read(runner: Runner, folders: RunFolders) -> SuiteRun | None:
    try:
        return runner.read(folders)
    except BadOutput as error:
        return SuiteRun([runner.name], cut_short=unreadable(error))


def _read_junit(work: Path, place: str, paths: frozenset[str], work_inside: Path, code: int) -> SuiteRun:
    try:
        reports = read_reports(work, place, ".xml")
    except BadOutput as error:
        return SuiteRun([junit.NAME], cut_short=unreadable(error))
    if not reports:
        return SuiteRun([junit.NAME], cut_short=f"exited with code {code} and wrote no `{place}`")
    return replace(junit.parse_junit(reports.values(), paths, work_inside), exit_code=code)


def _joined(parts: list[SuiteRun]) -> SuiteRun:
    return SuiteRun(
        runners=list(dict.fromkeys(name for part in parts for name in part.runners)),
        cases=[case for part in parts for case in part.cases],
        unloaded={unit: error for part in parts for unit, error in part.unloaded.items()},
        cut_short=next((part.cut_short for part in parts if part.cut_short), None),
        exit_code=next((part.exit_code for part in parts if part.exit_code and part.has_failures), 0),
    )


def _tidied(run: SuiteRun, inside: Path, secrets: Collection[str]) -> SuiteRun:
    """Make the messages short, and them and the names the same for the same failure in another run."""
    tree = re.compile(rf"(file://)?{re.escape(str(inside))}/work/")
    temporary = re.compile(rf"({re.escape(str(inside))}|(?<![\w.-]))/tmp/[^\s'\"]+")

    def anywhere(text: str) -> str:
        return text.replace(str(inside), ANY_FOLDER)

    def short(message: str) -> str:
        plain = readable(message, secrets, most=2**20)[: 10 * MOST_MESSAGE_CHARACTERS]
        return anywhere(tree.sub("", COLOUR.sub("", plain))).strip()[:MOST_MESSAGE_CHARACTERS]

    def steady(message: str) -> str:
        return short(re.sub(r"\b0x[0-9a-f]{6,}", "0x...", temporary.sub("(a temporary file)", message)))

    def tidied(case: Case) -> Case:
        # A test may take a path for its parameter.
        if str(inside) != ANY_FOLDER and any(str(inside) in name for name in (case.name, case.junit_id, *case.suites)):
            names = tuple(map(anywhere, case.suites))
            case = replace(case, suites=names, name=anywhere(case.name), junit_id=anywhere(case.junit_id))
        return replace(case, message=short(case.message)) if case.message else case

    return replace(
        run,
        cases=[tidied(case) for case in run.cases],
        unloaded={unit: steady(error) for unit, error in run.unloaded.items()},
        cut_short=run.cut_short and short(run.cut_short),
    )
