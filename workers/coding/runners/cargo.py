"""`cargo test`, whose output a shim records. A unit is a target, such as `calc (lib)` or `calc (test api)`."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import PurePosixPath

from pydantic import BaseModel, ValidationError

from workers.coding.runners import libtest, shim_calls
from workers.coding.runners.runner import RunFolders, Runner
from workers.coding.runners.shim_calls import NEVER_ENDED, ToolCall
from workers.coding.runners.shims.cargo import NOT_COMPILED, RUSTC_WRAPPER
from workers.coding.runners.suite_run import EVERYTHING, WHOLE_FILE, Case, Outcome, SuiteRun

NOT_LIBRARIES = ("bin", "test", "example", "bench", "custom-build")
# Cargo names a program by its path, in brackets or, with `--verbose`, in a whole command.
RUNNING = re.compile(r" {5}Running .*?/([\w-]+-[0-9a-f]{16})\b| {3}Doc-tests (\S+)$")
FAILED = re.compile(r"error: (?:doc)?test failed, to rerun pass")
DOC_TEST = re.compile(r"(.+?) - (?:(.*) )?\(line (\d{1,9})\)")
CRATE_DOCS = "(crate)"


class _Target(BaseModel, frozen=True):
    kind: tuple[str, ...] = ()
    name: str = ""
    src_path: str = ""


class _Diagnostic(BaseModel):
    level: str = ""
    message: str = ""


class _Message(BaseModel):
    reason: str
    package_id: str = ""
    manifest_path: str = ""
    target: _Target = _Target()
    executable: str | None = None
    message: _Diagnostic = _Diagnostic()
    success: bool = False

    @property
    def package(self) -> str:
        """Read the name from `NAME 1.0 (URL)`, `URL#NAME@1.0` or `URL/NAME#1.0`, as Cargo's versions write it."""
        found = re.search(r"^([\w-]+) |#([\w-]+)@|([^/]+)#[^@]*$", self.package_id)
        return "".join(found.groups("")) if found else self.package_id

    @property
    def kind(self) -> str:
        return next((kind for kind in self.target.kind if kind in NOT_LIBRARIES), "lib")

    @property
    def crate(self) -> str:
        return self.target.name.replace("-", "_")

    @property
    def unit(self) -> str:
        return f"{self.package} (lib)" if self.kind == "lib" else f"{self.package} ({self.kind} {self.target.name})"


@dataclass
class _Program:
    artifact: _Message
    is_docs: bool = False
    lines: list[str] = field(default_factory=list)


class Cargo(Runner):
    name = "cargo"

    def prepare(self, folders: RunFolders) -> Mapping[str, str]:
        if shim_calls.has_file(folders, "Cargo.toml"):
            shim_calls.install_on_path(folders, "cargo")
            shim_calls.write_program(folders.own / "rustc-wrapper", RUSTC_WRAPPER)
            (folders.own / "empty.rs").write_text("fn main() {}\n", encoding="utf-8")
        return {}

    def read(self, folders: RunFolders) -> SuiteRun | None:
        return shim_calls.read_calls(folders, self.name, partial(_parse, folders))


def _parse(folders: RunFolders, call: ToolCall) -> SuiteRun:
    lines, is_built = iter(call.lines), False
    unrun: dict[str, _Program] = {}
    errors: dict[str, set[str]] = defaultdict(set)
    for line in lines:
        try:
            message = _Message.model_validate_json(line)
        except ValidationError:
            continue
        if message.reason == "build-finished":
            is_built = message.success
            break
        if message.message.level.startswith("error") and not message.message.message.startswith("aborting due to"):
            errors[message.unit].add(message.message.message)
        elif message.executable:
            unrun[posixpath.basename(message.executable)] = _Program(message)
        elif message.reason == "compiler-artifact" and message.kind == "lib" and "path+" in message.package_id:
            unrun[message.crate] = _Program(message, is_docs=True)
    run = SuiteRun(unloaded={unit: _build_error(messages) for unit, messages in errors.items()})
    if not is_built and call.exit_code:
        said = {error for messages in errors.values() for error in messages}
        return SuiteRun(unloaded={EVERYTHING: _build_error(said) if said else _cargo_error(call.lines)})
    programs = list(_split(lines, unrun))
    for program in programs:
        if program.is_docs or program.artifact.unit not in errors:
            _add_program(run, folders, program, was_killed=call.exit_code is None and program is programs[-1])
    return run


def _build_error(messages: set[str]) -> str:
    return "\n".join(sorted(messages - {NOT_COMPILED})) or NOT_COMPILED


def _cargo_error(lines: list[str]) -> str:
    first = next((index for index, line in enumerate(lines) if line.startswith("error")), 0)
    return "\n".join(line for line in lines[first:] if line and not line.startswith("{"))


def _split(lines: Iterator[str], unrun: dict[str, _Program]) -> Iterator[_Program]:
    """Yield each program that Cargo started, with its lines. Only the first mention of one that it built counts."""
    current = None
    for line in lines:
        # The last program may have died in the middle of a line.
        started = RUNNING.search(line)
        if started and (program := unrun.pop(started[1] or started[2].replace("-", "_"), None)):
            if current:
                current.lines.append(line[: started.start()])
            yield (current := program)
        elif current:
            current.lines.append(line)


def _add_program(run: SuiteRun, folders: RunFolders, program: _Program, was_killed: bool) -> None:
    artifact, results = program.artifact, libtest.parse(program.lines)
    unit = f"{artifact.package} (doc)" if program.is_docs else artifact.unit
    root = shim_calls.in_tree(folders, artifact.target.src_path)
    inline = artifact.kind not in ("test", "bench")
    if program.is_docs:
        run.cases += _doc_cases(folders, artifact, results, unit)
    else:
        modules = _Modules(folders, root)
        for test, outcome in results.outcomes.items():
            *suites, name = test.split("::")
            file, message = modules.file_of(tuple(suites)), results.messages.get(test, "")
            run.cases.append(Case(file, tuple(suites), name, outcome, message, unit, artifact.crate, inline=inline))
    has_failed = any(map(FAILED.search, program.lines))
    # A target with `harness = false` is one test. So is a failure outside every test.
    is_one_test = not results.has_started and not program.is_docs
    if is_one_test or (has_failed and "failed" not in results.outcomes.values()):
        outcome_of_all: Outcome = "failed" if has_failed or was_killed else "passed"
        why = "\n".join(program.lines[-10:]).strip() if has_failed else NEVER_ENDED if was_killed else ""
        file = root if root in folders.paths else ""
        run.cases.append(Case(file, (), WHOLE_FILE, outcome_of_all, why, unit, artifact.crate, inline=inline))
    if results.cut_short:
        run.cut_short = run.cut_short or f"{results.cut_short}, in {unit}"


def _doc_cases(folders: RunFolders, artifact: _Message, results: libtest.ProgramOutput, unit: str) -> Iterator[Case]:
    """Yield the doc tests in the order of their lines, which is all that tells an item's examples apart."""
    package = posixpath.dirname(shim_calls.in_tree(folders, artifact.manifest_path))
    # A path is from the workspace's top, or the package's in an older Cargo.
    tops = [*PurePosixPath(package, "Cargo.toml").parents]
    found = [test for name in results.outcomes if (test := DOC_TEST.fullmatch(name))]
    for test in sorted(found, key=lambda test: (test[1], int(test[3]))):
        places = (posixpath.normpath(top / test[1]) for top in tops)
        file = next((place for place in places if place in folders.paths), "")
        *suites, name = (test[2] or CRATE_DOCS).split("::")
        outcome, message = results.outcomes[test[0]], results.messages.get(test[0], "")
        yield Case(file, tuple(suites), name, outcome, message, unit, artifact.crate, inline=True)


class _Modules:
    """Finds the file of each module of a crate, by following the declarations from its root."""

    def __init__(self, folders: RunFolders, root: str) -> None:
        self._folders = folders
        self._files: dict[tuple[str, ...], str] = {(): root if root in folders.paths else ""}
        self._followed: set[tuple[str, ...]] = set()

    def file_of(self, module: tuple[str, ...]) -> str:
        from workers.coding.inline_tests import rust_modules

        file = ""
        for outer in (module[:depth] for depth in range(len(module) + 1)):
            file = self._files.get(outer, file)
            if outer in self._files and outer not in self._followed:
                self._followed.add(outer)
                source = shim_calls.read_source(self._folders, file)
                for each in rust_modules.declared(file, source, is_root=not outer) if source else ():
                    if each.file in self._folders.paths:
                        self._files.setdefault((*outer, *each.names), each.file)
        return file
