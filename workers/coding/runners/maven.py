"""Maven, whose Surefire and Failsafe reports a shim keeps. A unit is a module, by its `artifactId`.

The shim is started by `~/.mavenrc`, which `mvn` and `./mvnw` both read. The second is not looked up on the PATH.
"""

import os
import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache, partial
from pathlib import PurePosixPath

from workers.coding.runners import junit, shim_calls
from workers.coding.runners.runner import RunFolders, Runner
from workers.coding.runners.shim_calls import NEVER_ENDED, ToolCall
from workers.coding.runners.shims.maven import STARTED, artifact_id
from workers.coding.runners.suite_run import EVERYTHING, WHOLE_FILE, Case, SuiteRun
from workers.coding.runners.tree_files import TreeFiles

MAVENRC = """\
[ -n "${{{started}:-}}" ] || exec {shim} {work} "$0" "$@"
[ ! -f {earlier} ] || . {earlier}
"""
REPORT = re.compile(r"reports/(?P<unit>[^/]+)/(?P<module>.*/)?[^/]+/[^/]+/TEST-(?P<class>[^/]+)\.xml")
SUMMARY = re.compile(r"\[(?:INFO|ERROR)\] BUILD (?:SUCCESS|FAILURE)$")
FAILED_BUILD = re.compile(r"BUILD FAILURE$|\[ERROR\].* -> \[Help \d+\]$")
FAILED_GOAL = re.compile(r"\[ERROR\] Failed to execute goal (.*?) ?on project (\S+): (.*)")
CLASS_STARTED = re.compile(r"(?:\[INFO\] |^)Running ([\w.$]+)$")
CLASS_ENDED = re.compile(r"Tests run: \d+, Failures: .*Time elapsed: .*?(?: in (.+))?$")
FORK_DIED = re.compile(r"\[ERROR\].*(The forked VM terminated|There was (a timeout|an error).* in the fork)")
TEST_PLUGIN = re.compile(r":maven-(surefire|failsafe)-plugin:")
ADVICE = ("To see the full stack trace", "Re-run Maven", "For more information", "After correcting", "[Help ")


class Maven(Runner):
    name = "maven"

    def prepare(self, folders: RunFolders) -> Mapping[str, str]:
        if shim_calls.has_file(folders, "pom.xml"):
            mavenrc = folders.work.parent / "home" / ".mavenrc"
            # What `setup` left there may be a link, so it is moved and never opened.
            if os.path.lexists(mavenrc):
                mavenrc.rename(folders.own / "mavenrc")
            script = MAVENRC.format(
                started=STARTED,
                shim=shim_calls.install_shim(folders, "maven"),
                work=shlex.quote(str(folders.work_inside)),
                earlier=shlex.quote(str(folders.own_inside / "mavenrc")),
            )
            mavenrc.write_text(script, encoding="utf-8")
        return {}

    def read(self, folders: RunFolders) -> SuiteRun | None:
        return shim_calls.read_calls(folders, self.name, partial(_parse, folders))


def _parse(folders: RunFolders, call: ToolCall) -> SuiteRun:
    run = _read_reports(folders, call)
    start = max((index for index, line in enumerate(call.lines) if SUMMARY.search(line)), default=0)
    files = TreeFiles(folders.paths, folders.work_inside)
    for name in _unended_classes(call.lines):
        file, prefix, suites = files.find_dotted(name)
        if file:
            unit = _unit_of(folders, file)
            run.cases.append(Case(file, suites, WHOLE_FILE, "failed", NEVER_ENDED, unit, prefix))
            run.cut_short = f"stopped in the middle of `{name}`"
    if any(map(FORK_DIED.search, call.lines)):
        run.cut_short = run.cut_short or "lost the JVM that ran its tests"
    failures = list(_failed_goals(call.lines[start:]))
    failing = {case.unit for case in run.cases if case.outcome == "failed"}
    failing |= {_unit_of(folders, file) for file in run.unloaded}
    for goal, module, error in failures:
        # A POM's own `testFailureIgnore` overrides the shim's.
        if not (TEST_PLUGIN.search(goal) and module in failing):
            run.unloaded[module] = error
    # With `--fail-never`, Maven exits with 0 even if it can't read the POM.
    has_failed = call.exit_code or any(map(FAILED_BUILD.search, call.lines[start:]))
    is_empty = not (run.cases or run.unloaded)
    if has_failed and is_empty:
        run.unloaded[EVERYTHING] = _error(call.lines)
    elif has_failed and not failures:
        run.cut_short = run.cut_short or "had Maven fail outside any module"
    elif any(re.search(r"\[INFO\] .* \.* ?SKIPPED$", line) for line in call.lines):
        run.cut_short = run.cut_short or "had Maven skip the modules after one that failed"
    elif is_empty and any(map(CLASS_ENDED.search, call.lines)):
        run.cut_short = "ran tests that left no XML report in `target/surefire-reports`"
    elif is_empty and not SUMMARY.search(call.lines[start]):
        run.cut_short = "ended before maven had finished"
    return replace(run, exit_code=call.exit_code or 0)


def _read_reports(folders: RunFolders, call: ToolCall) -> SuiteRun:
    @cache
    def sources(module: str) -> TreeFiles:
        """Two modules may each have a class of one name."""
        own = [path for path in folders.paths if path.startswith(f"{module}src/")]
        return TreeFiles(own or folders.paths, folders.work_inside)

    run = SuiteRun()
    for path, data in call.files.items():
        if not (report := REPORT.fullmatch(path)):
            continue
        found = junit.parse_junit([data], frozenset(), folders.work_inside)
        files = sources(report["module"] or "")
        cases = [replace(_placed(case, report["class"], files), unit=report["unit"]) for case in found.cases]
        # A class whose set-up fails has that one result, and none for its tests.
        if len(cases) == 1 and cases[0].file and (cases[0].name, cases[0].outcome) == (WHOLE_FILE, "failed"):
            run.unloaded[cases[0].file] = cases[0].message
        else:
            run.cases += cases
        run.cut_short = run.cut_short or found.cut_short
    return run


def _placed(case: Case, reported_class: str, files: TreeFiles) -> Case:
    file, prefix, suites = files.find_dotted(case.prefix)
    name = WHOLE_FILE if case.name in ("", case.prefix) else case.name
    if not file and (outer := files.find_dotted(reported_class))[0]:
        # Newer versions of Surefire put a class's display name in place of its own.
        file, prefix, suites = outer[0], outer[1], (*outer[2], case.prefix)
    return replace(case, file=file, suites=suites, name=name, prefix=prefix)


def _unended_classes(lines: list[str]) -> list[str]:
    """List the classes that were started and never ended. Surefire doesn't tell which of their tests was running."""
    running: list[str] = []
    for line in lines:
        if started := CLASS_STARTED.search(line):
            running.append(started[1])
        elif ended := CLASS_ENDED.search(line):
            running = [name for name in running if name != ended[1]] if ended[1] else []
    return running


def _failed_goals(lines: list[str]) -> Iterator[tuple[str, str, str]]:
    """Yield the goal, the module and the error of each failure in Maven's summary."""
    starts = [(index, failed) for index, line in enumerate(lines) if (failed := FAILED_GOAL.search(line))]
    for (start, failed), end in zip(starts, [*(index for index, _ in starts[1:]), len(lines)], strict=False):
        yield failed[1], failed[2], _error([failed[3], *lines[start + 1 : end]])


def _error(lines: list[str]) -> str:
    plain = (re.sub(r"^.*?\[ERROR\] *|-> \[Help \d+\]|:\[\d+(,\d+)?\]", "", line).strip() for line in lines)
    kept = (line for line in plain if line and not line.startswith((*ADVICE, "mvn <", "[INFO]")))
    return "\n".join(dict.fromkeys(kept))


def _unit_of(folders: RunFolders, file: str) -> str:
    for folder in PurePosixPath(file).parents:
        if pom := shim_calls.read_source(folders, str(folder / "pom.xml")):
            return artifact_id(pom) or folder.name
    return ""
