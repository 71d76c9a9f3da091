"""A pytest plugin that writes the records which `hook_records.py` reads.

It runs in the project's own Python, from 3.7 and pytest 4 on, and so imports nothing of Mission's.
"""

from __future__ import annotations

import json
import os
import re
import sys
import time
from typing import Any, Callable, Generator

import pytest

INSIDE_TESTS = "MISSION_INSIDE_TESTS"
RECORDS = os.path.join(os.path.dirname(__file__), "records")
MOST_CHARACTERS = 2000
OK, TESTS_FAILED, NO_TESTS = 0, 1, 5
# Tests may patch these, or fake the file system, and the records still have to be written.
write, dumps = os.write, json.dumps


def loader(conftest_name: str, work: str, options: str) -> Callable[[Any, Any], None]:
    """Return the one hook of the conftest above the tree. It is called with every plugin, of which one is `config`."""

    def pytest_plugin_registered(plugin: Any, manager: Any) -> None:
        if plugin is not manager.get_plugin("pytestconfig"):
            return
        forget_conftest(conftest_name, os.path.dirname(work))
        restore_confcutdir(plugin)
        # pytest sets the second, so it also tells of an outer run that this plugin was kept out of.
        if not (os.environ.get(INSIDE_TESTS) or os.environ.get("PYTEST_CURRENT_TEST")):
            manager.register(Recorder(plugin, work, options), "mission-recorder")

    return pytest_plugin_registered


def forget_conftest(name: str, folder: str) -> None:
    """Undo the import of the conftest, so that it hides none of the project's modules."""
    sys.path[:] = [entry for entry in sys.path if entry != folder]
    sys.modules.pop(name, None)
    while "." in name:
        name = name.rpartition(".")[0]
        if not getattr(sys.modules.get(name), "__file__", None):
            sys.modules.pop(name, None)


def restore_confcutdir(config: Any) -> None:
    """Let pytest look for the project's conftests only as far up as it would have."""
    ini = config.inipath if hasattr(config, "inipath") else config.inifile
    usual = os.path.dirname(str(ini)) if ini else root_of(config)
    given = re.findall(r"--confcutdir[=\0]([^\0]+)", "\0".join(config.getini("addopts")))
    manager = config.pluginmanager
    if manager._confcutdir is not None:
        manager._confcutdir = type(manager._confcutdir)(os.path.abspath(given[-1]) if given else usual)


def root_of(config: Any) -> str:
    return str(config.rootpath if hasattr(config, "rootpath") else config.rootdir)


def message_of(report: Any) -> str:
    if hasattr(report, "wasxfail"):
        return f"expected to fail: {report.wasxfail}".rstrip(": ")
    if isinstance(report.longrepr, (tuple, list)):
        return re.sub("^Skipped: ", "", str(report.longrepr[-1]))
    crash = getattr(report.longrepr, "reprcrash", None)
    return str(crash.message if crash else error_in(str(report.longrepr)))


def error_in(traceback: str) -> str:
    """Return the last exception of a traceback as pytest prints it."""
    blocks = re.findall(r"(?:^E(?: .*)?\n?)+", traceback, re.MULTILINE)
    if not blocks:
        return traceback
    text = re.sub(r"(?m)^E *", "", blocks[-1])
    # A syntax error comes after the line that it is in.
    named = re.search(r"(?m)^[\w.]+(Error|Exception): ", text)
    return text[named.start() if named else 0 :].strip()


def encodable(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: encodable(each) for key, each in value.items()}
    if isinstance(value, list):
        return [encodable(each) for each in value]
    return value.encode(errors="backslashreplace").decode() if isinstance(value, str) else value


class Recorder:
    """Under pytest-xdist each worker records its own tests, and the controller records how the run ended."""

    def __init__(self, config: Any, work: str, options: str) -> None:
        self.config, self.work = config, work
        self.records = os.open(
            os.path.join(RECORDS, f"{time.time_ns()}-{os.getpid()}"), os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o644
        )
        self.reports: list[Any] = []
        self.failures = self.reached = 0
        self.skipped: set[str] = set()
        self.interruption = ""
        self.addopts = os.environ.get("PYTEST_ADDOPTS", "")
        os.environ.update({INSIDE_TESTS: "1", "PYTEST_ADDOPTS": self.addopts.replace(options, "").strip()})
        config.add_cleanup(self.restore_environment)
        self.watch_conftests(config.pluginmanager)

    def restore_environment(self) -> None:
        os.environ.pop(INSIDE_TESTS, None)
        os.environ["PYTEST_ADDOPTS"] = self.addopts

    def record(self, event: str, **fields: Any) -> None:
        write(self.records, dumps(encodable({"event": event, **fields})).encode() + b"\n")

    def from_top(self, path: Any) -> str:
        relative = os.path.relpath(str(path), self.work)
        return str(path) if relative.startswith("../") else relative

    def record_unloaded(self, path: Any, error: str) -> None:
        unit = self.from_top(path)
        self.record("unloaded", unit="*" if unit == "." else unit, error=error[:MOST_CHARACTERS])

    def watch_conftests(self, manager: Any) -> None:
        """Record a conftest that fails before the session starts, for which pytest has no hook."""
        load = manager._importconftest

        def watched(path: Any, *arguments: Any, **keywords: Any) -> Any:
            try:
                return load(path, *arguments, **keywords)
            except Exception as error:
                if not manager.has_plugin("session"):
                    cause = getattr(error, "cause", None) or getattr(error, "excinfo", (None, error))[1]
                    text = cause.msg if isinstance(cause, SyntaxError) else cause
                    self.record("started", runner="pytest")
                    self.record("unloaded", unit="*", error=f"{type(cause).__name__}: {text}"[:MOST_CHARACTERS])
                    self.record("finished", exit_code=4)
                raise

        manager._importconftest = watched

    @property
    def reports_run(self) -> bool:
        return not hasattr(self.config, "workerinput") and not self.config.option.collectonly

    @pytest.hookimpl(tryfirst=True)
    def pytest_cmdline_main(self, config: Any) -> None:
        config.option.maxfail = 0
        for name in ("lf", "stepwise", "stepwise_skip", "stepwise_reset"):
            setattr(config.option, name, False)

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_setupnodes(self) -> None:
        self.restore_environment()

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self) -> None:
        if self.reports_run:
            self.record("started", runner="pytest")

    def pytest_collectreport(self, report: Any) -> None:
        self.failures += report.failed
        if report.passed or not self.reports_run:
            return
        path, *classes = report.nodeid.split("::")
        path = os.path.normpath(os.path.join(root_of(self.config), path))
        if report.failed:
            self.record_unloaded(path, error_in(str(report.longrepr)))
        elif report.nodeid not in self.skipped:
            # With `--doctest-modules` a file is collected twice.
            self.skipped.add(report.nodeid)
            case = {"file": self.from_top(path), "suites": classes, "name": "(whole file)", "outcome": "skipped"}
            self.record("ended", case={**case, "message": message_of(report)[:MOST_CHARACTERS]})

    def describe(self, item: Any) -> dict[str, Any]:
        chain = item.listchain()
        file = max((index for index, node in enumerate(chain) if isinstance(node, pytest.File)), default=0)
        return {
            "file": self.from_top(getattr(item, "path", None) or item.fspath),
            "suites": [node.name for node in chain[file + 1 : -1] if node.name != "()"],
            "name": item.name,
            "outcome": "failed",
            "prefix": re.sub(r"\.py$", "", item.nodeid.partition("::")[0]).replace("/", "."),
            "inline": hasattr(item, "dtest"),
        }

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: Any) -> Generator[None, Any, None]:
        case, self.reports = self.describe(item), []
        key = f"{self.reached} {item.nodeid}"
        self.record("begun", key=key, case=case)
        if not (yield).excinfo:
            self.record("ended", key=key, case={**case, **self.result()})

    def result(self) -> dict[str, Any]:
        reruns = [index for index, report in enumerate(self.reports) if report.outcome == "rerun"]
        reports = self.reports[reruns[-1] + 1 :] if reruns else self.reports
        failed = [report for report in reports if report.failed]
        # A subtest's report has a context. One that skips doesn't skip its test.
        own = [report for report in reports if not hasattr(report, "context")]
        skipped = [report for report in own if report.skipped]
        if failed or skipped:
            message = message_of((failed or skipped)[0])[:MOST_CHARACTERS]
            return {"outcome": "failed" if failed else "skipped", "message": message}
        if any(report.when == "call" for report in own):
            return {"outcome": "passed", "retried": bool(reruns)}
        return {"outcome": "skipped", "message": "it was not called"}

    @pytest.hookimpl(trylast=True)
    def pytest_runtest_logreport(self, report: Any) -> None:
        self.failures += report.failed
        if not self.config.pluginmanager.has_plugin("dsession"):
            self.reports.append(report)

    def pytest_runtest_logstart(self) -> None:
        self.reached += 1

    def pytest_keyboard_interrupt(self, excinfo: Any) -> None:
        self.interruption = f"was interrupted: {excinfo.exconly()}"[:MOST_CHARACTERS]

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: Any, exitstatus: int) -> Generator[None, Any, None]:
        yield
        if not self.reports_run:
            return
        cut_short = self.interruption
        if not cut_short and exitstatus not in (OK, TESTS_FAILED, NO_TESTS):
            cut_short = f"ended with pytest's exit code {int(exitstatus)}"
        left = session.testscollected - self.reached
        if not cut_short and left > 0:
            cut_short = f"ended with {left} of its {session.testscollected} tests not run"
        self.record("finished", cut_short=cut_short or None)
        # A plugin that fails the run for a reason of its own, as pytest-cov does, adds to `testsfailed`.
        if not cut_short and session.exitstatus == TESTS_FAILED and 0 < session.testsfailed <= self.failures:
            session.exitstatus = OK
