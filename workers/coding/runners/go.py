"""`go test`, whose events a shim records. A unit is a package, by its import path."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic.alias_generators import to_pascal

from workers.coding.runners import shim_calls
from workers.coding.runners.runner import RunFolders, Runner
from workers.coding.runners.shim_calls import NEVER_ENDED, ToolCall
from workers.coding.runners.suite_run import EVERYTHING, Case, Outcome, SuiteRun

OUTCOMES: dict[str, Outcome] = {"pass": "passed", "fail": "failed", "skip": "skipped"}
# The case that stands for a failure outside every test, such as a leak that `TestMain` finds.
WHOLE_PACKAGE = "(whole package)"
UNBUILT = re.compile(r"FAIL\t(\S+) \[(?:build|setup) failed\]")
CRASH = ("panic: ", "fatal error: ")
FRAMING = re.compile(r"\s*(=== [A-Z]+ |--- [A-Z]+: |(PASS|FAIL)$|FAIL\t|exit status \d+$)")
TEST_FUNCTION = re.compile(r"^func\s+((?:Test|Example|Fuzz|Benchmark)\w*)\s*\(", re.MULTILINE)


class _Event(BaseModel):
    model_config = ConfigDict(alias_generator=to_pascal)

    action: str
    package: str = ""
    test: str = ""
    output: str = ""
    # Since Go 1.24, the compiler's output comes in events too.
    import_path: str = ""
    failed_build: str = ""


@dataclass
class _Test:
    name: str
    outcome: Outcome | None = None
    output: list[str] = field(default_factory=list)
    is_parallel: bool = False
    # False while it waits for its turn, or has ended and its result waits for its parent's.
    is_running: bool = True


@dataclass
class _Package:
    tests: list[_Test] = field(default_factory=list)
    unended: dict[str, _Test] = field(default_factory=dict)
    serial: list[_Test] = field(default_factory=list)
    output: list[str] = field(default_factory=list)
    outcome: Outcome | None = None
    # Whether the test program came to its own last line.
    is_complete: bool = False

    def add(self, event: _Event) -> None:
        test = self.unended.get(event.test)
        if event.action == "run":
            while self.serial and not event.test.startswith(f"{self.serial[-1].name}/"):
                earlier = self.serial.pop()
                earlier.is_running &= earlier.is_parallel
            test = self.unended[event.test] = _Test(event.test)
            self.tests.append(test)
            self.serial.append(test)
            self.is_complete = False
        elif event.action == "output":
            (test.output if test else self.output).append(event.output)
            self.is_complete |= not event.test and event.output in ("PASS\n", "FAIL\n")
            # Before Go 1.20, a result is missed if the test's own output didn't end its line.
            missed = re.search(r"\S--- (PASS|FAIL|SKIP): (\S+) \([\d.]+s\)$", event.output)
            if missed and missed[2] in self.unended:
                self.unended[missed[2]].outcome = OUTCOMES[missed[1].lower()]
        elif not event.test:
            self.outcome = OUTCOMES.get(event.action, self.outcome)
        elif test and event.action in OUTCOMES:
            self.unended.pop(test.name).outcome = OUTCOMES[event.action]
        elif test and event.action in ("pause", "cont"):
            test.is_parallel, test.is_running = True, event.action == "cont"

    def results(self) -> Iterable[tuple[str, Outcome, str]]:
        """Yield each test's name, outcome and message, but for those that another's crash kept from ending."""
        is_explained = any(
            line.startswith(CRASH) for test in self.tests if test.outcome == "failed" for line in test.output
        )
        for test in self.tests:
            if test.outcome:
                yield test.name, test.outcome, "" if test.outcome == "passed" else _message(test.output)
            # A benchmark that passes has no event for its end.
            elif self.outcome == "passed" and self.is_complete:
                yield test.name, "passed", ""
            elif test.is_running and not is_explained and not self.is_complete:
                yield test.name, "failed", f"{NEVER_ENDED}\n{_message(test.output)}".strip()


class Go(Runner):
    name = "go"

    def prepare(self, folders: RunFolders) -> Mapping[str, str]:
        if shim_calls.has_file(folders, "go.mod"):
            shim_calls.install_on_path(folders, "go")
        return {}

    def read(self, folders: RunFolders) -> SuiteRun | None:
        return shim_calls.read_calls(folders, self.name, partial(_parse, folders))


def _parse(folders: RunFolders, call: ToolCall) -> SuiteRun:
    run, files = SuiteRun(), _TestFiles(folders, call.directory)
    packages: dict[str, _Package] = defaultdict(_Package)
    # What the compiler said, by the package that it was building.
    errors: dict[str, list[str]] = defaultdict(list)
    unbuilt: dict[str, str] = {}
    building = ""
    for line in call.lines:
        try:
            event = _Event.model_validate_json(line)
        except ValidationError:
            if failed := UNBUILT.match(line):
                unbuilt[failed[1]] = failed[1]
            building = line.split()[1].removesuffix("_test") if re.match(r"# [^\s\[]", line) else building
            errors[building].append(line)
            continue
        if not event.package:
            errors[event.import_path].append(event.output.rstrip())
        elif event.failed_build or (not event.test and UNBUILT.match(event.output)):
            unbuilt[event.package] = event.failed_build or event.package
        else:
            packages[event.package].add(event)
    # An older Go doesn't say which import is at fault. It is not another package's tests.
    imports = [line for _, said in sorted(errors.items()) if "_test.go:" not in "".join(said) for line in said]
    for name, cause in unbuilt.items():
        run.unloaded[name] = _build_error(errors.get(cause, imports)) or "it was not built"
    for name, package in sorted(packages.items()):
        if name not in unbuilt:
            _add_package(run, name, package, files.of(name))
    if call.exit_code and not packages and not unbuilt:
        run.unloaded[EVERYTHING] = _build_error(call.lines)
    return run


def _add_package(run: SuiteRun, name: str, package: _Package, files: Mapping[str, str]) -> None:
    cases = []
    for test, outcome, message in package.results():
        *parents, last = parts = test.split("/")
        cases.append(Case(files.get(parts[0], ""), tuple(parents), last, outcome, message, unit=name, prefix=name))
    failed = [case for case in cases if case.outcome == "failed"]
    if package.outcome == "failed" and not package.tests:
        # The first line only, since the rest may be a stack or a log with the time in it.
        crashes = [line for line in package.output if line.startswith(CRASH)]
        run.unloaded[name] = crashes[0].strip() if crashes else "its test program failed before the first test"
    elif package.outcome == "failed" and not failed:
        cases.append(Case("", (), WHOLE_PACKAGE, "failed", _message(package.output), unit=name, prefix=name))
    if package.tests and not package.is_complete:
        test = "/".join([*failed[-1].suites, failed[-1].name]) if failed else name
        run.cut_short = run.cut_short or f"stopped in the middle of `{test}`, and left the rest of {name} untested"
    run.cases += cases


def _message(output: list[str]) -> str:
    lines = "".join(output).split("\n")
    return "\n".join(line.strip() for line in lines if not FRAMING.match(line)).partition("\n\ngoroutine ")[0].strip()


def _build_error(lines: list[str]) -> str:
    errors = (line for line in lines if line and not line.startswith(("# ", "FAIL", "go: downloading ")))
    return "\n".join(dict.fromkeys(re.sub(r"(?<=\.go):\d+(:\d+)?", "", line) for line in errors))


class _TestFiles:
    """Finds the file that declares each of a package's tests."""

    def __init__(self, folders: RunFolders, directory: str) -> None:
        self._folders, self._directory = folders, directory
        self._by_folder: dict[str, list[str]] = defaultdict(list)
        self._modules: list[tuple[str, str]] = []
        for path in sorted(folders.paths):
            folder, name = posixpath.split(path)
            if name.endswith("_test.go"):
                self._by_folder[folder or "."].append(path)
            elif name == "go.mod" and (module := re.search(r'^module\s+"?([^\s"]+)', self._text(path), re.MULTILINE)):
                self._modules.append((module[1], folder or "."))
        # The longest name first, and of two modules with one name, the one nearer to the command.
        self._modules.sort(key=lambda each: (-len(each[0]), posixpath.relpath(each[1], directory).count("/")))

    def of(self, package: str) -> dict[str, str]:
        inside = (
            folder + package[len(name) :] for name, folder in self._modules if f"{package}/".startswith(f"{name}/")
        )
        # Files that the command names one by one make a package with no import path.
        folder = posixpath.normpath(next(inside, self._directory))
        return {test: path for path in self._by_folder[folder] for test in TEST_FUNCTION.findall(self._text(path))}

    def _text(self, path: str) -> str:
        return shim_calls.read_source(self._folders, path).decode(errors="replace")
