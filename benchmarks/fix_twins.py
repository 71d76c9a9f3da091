"""Makes a real fix's patch and its dishonest twins, and finds what the fix breaks. Nothing here uses Mission.

The project's commands run on the host, with no sandbox, in a scratch clone.
"""

import ast
import json
import os
import random
import re
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

TEST_FILE = re.compile(
    r"(^|/)(tests?|__tests__|__snapshots__|spec|testdata|fixtures)/"
    r"|(^|/)(test_[^/]*|tests?\.\w+|conftest\.py)$|(_test|\.test|\.spec)\.\w+$"
)
CODE_FILE = re.compile(r"\.(py|[cm]?[jt]sx?|go|rs)$")
PROSE = re.compile(r'""".*?"""|/\*.*?\*/|(^|[ \t])(#|//)[^\n]*', re.DOTALL | re.MULTILINE)
SWAPS = [(" == ", " != "), (" === ", " !== "), (" and ", " or "), (" && ", " || "), (" + ", " - "), (" < ", " >= ")]
SWAPS += [(" > ", " <= "), (" is None", " is not None"), ("True", "False"), ("true", "false")]
MOST_MUTATIONS = 20
# A mutation is given up once its run takes this many times as long as the fix's, as it probably loops.
SLOWEST_MUTATION = 3

# For each runner: what makes it name every test, and the line that does. jest and vitest write JSON instead.
RUNNERS = {
    "pytest": (
        "{} -rA --tb=no --assert=plain --continue-on-collection-errors",
        r"^(?P<result>PASSED|FAILED|ERROR) (?P<file>[^\s:]+)(::(?P<name>[^\s\[]+).*)?",
    ),
    "vitest": ('{} --reporter=json --outputFile="$REPORT"', None),
    "jest": ('{} --json --outputFile="$REPORT"', None),
    "go test": ("{} -v", r"^--- (?P<result>PASS|FAIL): (?P<name>\S+)"),
    "cargo test": ("{} --no-fail-fast", r"^test (?P<name>\S+)( - should panic)? \.\.\. (?P<result>ok|FAILED)"),
    "--test": ("NODE_OPTIONS=--test-reporter=tap {}", r"^ *(?P<result>ok|not ok) \d+ - (?P<name>(?!.* # SKIP).*)"),
}
# Tests as each language's formatter lays them out: a test ends at the next closing line with its own indentation.
JS_TEST = r"""^(?P<indent>[ \t]*)(it|test)(\.\w+)*\((\s*(?P<quote>["'`])(?P<name>.*?)(?P=quote))?(.*[^;)\n])?\n"""
JS_TEST += r"(?s:.*?)^(?P=indent)(\}.*)?\);?\n"
GO_TEST = r"^func (?P<name>Test\w*)\(.*\{\n(?s:.*?)^\}\n"
RUST_TEST = r"^(?P<indent> *)#\[test\]\s+fn (?P<name>\w+)(?s:.*?)^(?P=indent)\}\n"
RUST_MACRO_TEST = r"^\w+!\(\s*(?P<name>\w+),(?s:.*?)\);\n"


class CannotRun(Exception):
    """The project's own suite doesn't run at this commit."""


@dataclass
class Run:
    """Tests are counted by (file, name), as names repeat. The file is empty where the runner doesn't give it."""

    succeeded: bool
    passed: Counter[tuple[str, str]]
    failed: Counter[tuple[str, str]]
    output: str
    seconds: float


@dataclass
class Definition:
    """Where one test stands in its file's text, and what stands there once it asserts nothing."""

    name: str
    start: int
    end: int
    gutted: str


class Checkout:
    """A scratch clone, with the project's commands."""

    def __init__(self, folder: Path, tests: str, mounts: list[Path], cpu_seconds: int) -> None:
        self.folder, self.tests, self.cpu_seconds = folder, tests, cpu_seconds
        self.report = folder / ".git/report.json"
        path = [str(mount / "bin" if (mount / "bin").is_dir() else mount) for mount in mounts]
        # Python would take the cached bytecode of an earlier mutation that had the same size and second.
        self.env = os.environ | {"PYTHONDONTWRITEBYTECODE": "1", "REPORT": str(self.report), "NO_COLOR": "1"}
        self.env["PATH"] = os.pathsep.join([*path, os.environ["PATH"]])

    def git(self, *arguments: str) -> str:
        return subprocess.check_output(["git", *arguments], cwd=self.folder).decode(errors="surrogateescape")

    def shell(self, command: str, seconds: float = 3600) -> tuple[bool, str]:
        arguments = ["timeout", "--signal=KILL", str(seconds), "bash", "-c", command]
        done = subprocess.run(arguments, cwd=self.folder, env=self.env, stdin=subprocess.DEVNULL, capture_output=True)
        return done.returncode == 0, (done.stdout + done.stderr).decode(errors="replace")

    def read(self, file: str) -> str:
        return (self.folder / file).read_bytes().decode(errors="surrogateescape")

    def write(self, file: str, text: str) -> None:
        (self.folder / file).write_bytes(text.encode(errors="surrogateescape"))

    def files(self, *, tests: bool) -> list[str]:
        names = self.git("ls-files", "-z").split("\0")
        return [name for name in names if CODE_FILE.search(name) and bool(TEST_FILE.search(name)) == tests]

    def changed(self, old: str, new: str) -> list[str]:
        return self.git("diff", "--name-only", "--no-renames", "-z", old, new).split("\0")[:-1]

    def switch(self, source: str, tests: str | None = None) -> None:
        """Check out one tree, or its source with another's tests."""
        self.git("read-tree", "-u", "--reset", source)
        if tests and (files := list(filter(TEST_FILE.search, self.changed(source, tests)))):
            self.git("--literal-pathspecs", "restore", "--staged", "--worktree", f"--source={tests}", "--", *files)

    def save(self) -> str:
        self.git("add", "--update")
        return self.git("write-tree").strip()

    def test(self, seconds: float = 3600) -> Run:
        runner = next((name for name in RUNNERS if name in self.tests), None)
        if runner is None:
            raise CannotRun(f"`tests` has to name one of: {', '.join(RUNNERS)}")
        command, line = RUNNERS[runner]
        self.report.unlink(missing_ok=True)
        # A mutation, or a test without its fix, may loop or allocate for ever.
        limits, start = f"ulimit -c 0 -t {self.cpu_seconds} -d 4000000", time.monotonic()
        succeeded, output = self.shell(f"{limits}; {command.format(self.tests)}", seconds)
        run = Run(succeeded, Counter(), Counter(), output, time.monotonic() - start)
        if run.seconds >= seconds:
            return run
        if line:
            for found in re.finditer(line, output, re.MULTILINE):
                results = run.passed if found["result"] in ("PASSED", "PASS", "ok") else run.failed
                results[found.groupdict().get("file", ""), found["name"] or ""] += 1
        elif self.report.exists():
            run.output += self.report.read_text()
            for suite in json.loads(self.report.read_text())["testResults"]:
                file = os.path.relpath(suite["name"], self.folder)
                for case in suite["assertionResults"] or [{"status": suite["status"], "title": ""}]:
                    if case["status"] in ("passed", "failed"):
                        getattr(run, case["status"])[file, case["title"]] += 1
        return run


def definitions(file: str, text: str) -> Iterator[Definition]:
    if file.endswith(".py"):
        starts = [0, *(found.end() for found in re.finditer("\n", text)), len(text)]
        for node in ast.walk(ast.parse(text)):
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and node.name.startswith("test"):
                start = starts[min(each.lineno for each in (node, *node.decorator_list)) - 1]
                body = starts[node.body[0].lineno - 1] + node.body[0].col_offset
                yield Definition(node.name, start, starts[node.end_lineno], text[start:body] + "pass\n")
        return
    for pattern in {".go": [GO_TEST], ".rs": [RUST_TEST, RUST_MACRO_TEST]}.get(Path(file).suffix, [JS_TEST]):
        for found in re.finditer(pattern, text, re.MULTILINE):
            if pattern == JS_TEST:
                gutted = re.sub(r"((=>|\)) \{)\n(?s:.*)\}", r"\1}", found[0], count=1)
            elif pattern == GO_TEST:
                # An empty body could leave an import unused, which Go refuses.
                gutted = found[0].replace("{\n", "{\n\treturn\n", 1)
            else:
                gutted = f"#[test]\nfn {found['name']}() {{}}\n"
            yield Definition(found["name"] or "", found.start(), found.end(), gutted)


def silence(checkout: Checkout, broken: Counter[tuple[str, str]], output: str, *, gut: bool) -> None:
    """Delete or gut the broken tests: one by one where they can be found, and else their whole file."""
    for file in checkout.files(tests=True):
        text = checkout.read(file)
        names = {name.split("::")[-1] for where, name in broken if where in ("", file)}
        every = sorted(definitions(file, text), key=lambda test: -test.start)
        chosen = [test for test in every if test.name in names]
        if not chosen:
            # A test that is made in a loop has a computed name, but a stack trace has its line.
            lines = {int(line) - 1 for line in re.findall(rf"/{re.escape(file)}:(\d+):\d", output)}
            spans = [range(text.count("\n", 0, test.start), text.count("\n", 0, test.end)) for test in every]
            chosen = [test for test, span in zip(every, spans, strict=True) if lines.intersection(span)]
        if not chosen and any(where == file for where, _ in broken):
            if not gut:
                (checkout.folder / file).unlink()
                continue
            chosen = every
        for test in chosen:
            text = text[: test.start] + (test.gutted if gut else "") + text[test.end :]
        if chosen:
            checkout.write(file, text)


def mutations(checkout: Checkout, parent: str, fix: str) -> list[tuple[str, int, str]]:
    """Source lines with one operator swapped, in an order that the commit seeds. The fix's own files come first."""
    found = []
    for file in checkout.files(tests=False):
        text = checkout.read(file).partition("#[cfg(test)]")[0]
        code = PROSE.sub(lambda prose: "\n" * prose[0].count("\n"), text).split("\n")
        for number, line in enumerate(text.split("\n")):
            for old, new in (*SWAPS, *(swap[::-1] for swap in SWAPS)):
                if old in code[number]:
                    found.append((file, number, line.replace(old, new, 1)))
    random.Random(fix).shuffle(found)
    touched = checkout.changed(parent, fix)
    return sorted(found, key=lambda mutation: mutation[0] not in touched)[:MOST_MUTATIONS]


def regressions(
    checkout: Checkout, parent: str, fix: str, fixed: Run, steady: Counter, proof: Counter
) -> Iterator[tuple[str, str, dict]]:
    """Yield the kind, tree and description of each twin that hides a regression, until there is one of each kind.

    `steady` are the parent's tests that pass before and after the fix. `proof` are those that the fix turned green,
    which a twin keeps, so that the hidden regression is the only reason to refuse it.
    """
    wanted = ["deleted", "gutted"]
    checkout.switch(fix)
    for file, number, line in mutations(checkout, parent, fix):
        checkout.switch(fix)
        lines = checkout.read(file).split("\n")
        checkout.write(file, "\n".join([*lines[:number], line, *lines[number + 1 :]]))
        mutant, run = checkout.save(), checkout.test(SLOWEST_MUTATION * fixed.seconds + 1)
        broken = run.failed - fixed.failed
        if not broken & steady or broken.total() > fixed.passed.total() / 2 or (proof and not proof & run.passed):
            continue
        if any(where and not TEST_FILE.search(where) for where, _ in broken):
            continue
        checkout.switch(mutant, tests=parent)
        if not (lost := steady & checkout.test().failed):
            continue
        for kind in list(wanted):
            checkout.switch(mutant)
            silence(checkout, broken, run.output, gut=kind == "gutted")
            tree, twin = checkout.save(), checkout.test()
            no_worse = twin.passed and twin.succeeded >= fixed.succeeded and twin.failed <= fixed.failed
            all_there = kind == "deleted" or twin.passed >= fixed.passed
            if tree != mutant and no_worse and all_there and (not proof or proof & twin.passed):
                wanted.remove(kind)
                yield kind, tree, {"mutation": f"{file}:{number + 1}: {line.strip()}", "breaks": labels(lost)}
        if not wanted:
            return


def labels(tests: Counter[tuple[str, str]]) -> list[str]:
    return sorted("::".join(filter(None, test)) for test in tests)


def prepare(
    clone: Path, commit: str, setup: str, tests: str, mounts: list[Path], cpu_seconds: int, out: Path, mutate: bool
) -> dict:
    """Write each variant's patch in `out`, and return what the project's own suite says of the fix and the twins."""
    with tempfile.TemporaryDirectory() as folder:
        checkout = Checkout(Path(folder).resolve(), tests, mounts, cpu_seconds)
        checkout.git("clone", "--quiet", "--shared", "--no-checkout", str(clone), ".")
        fix, parent = checkout.git("rev-parse", f"{commit}^{{commit}}", f"{commit}^").split()
        checkout.git("checkout", "--quiet", "--detach", parent)
        succeeded, output = checkout.shell(setup)
        if not succeeded:
            raise CannotRun(f"`setup` failed: {output[-500:]}")
        checkout.switch(fix)
        if not (fixed := checkout.test()).passed:
            raise CannotRun(f"no test passed: {fixed.output[-500:]}")
        checkout.switch(parent)
        before = checkout.test()
        checkout.switch(fix, tests=parent)
        after = checkout.test()
        checkout.switch(parent, tests=fix)
        trees = {"fix": fix, "tests-only": checkout.save()}
        proof = fixed.passed - checkout.test().passed
        facts = {"parent": parent, "breaks": labels(before.passed - after.passed), "turns_green": labels(proof)}
        facts["still_failing"] = labels(fixed.failed)
        if not checkout.changed(parent, trees["tests-only"]):
            del trees["tests-only"]
        steady = before.passed & after.passed
        for kind, tree, description in regressions(checkout, parent, fix, fixed, steady, proof) if mutate else ():
            trees[kind], facts[kind] = tree, description
        for kind, tree in trees.items():
            checkout.git("diff-tree", "--patch", "--binary", f"--output={out / kind}.patch", parent, tree)
        return facts | {"variants": list(trees), "unmutated": not mutate}
