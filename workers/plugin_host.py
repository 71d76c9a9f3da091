"""Loads and calls the operator's plugins. They run in this process, so it captures their output and child processes."""

import inspect
import os
import secrets
import select
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from functools import cache
from importlib.machinery import SourceFileLoader
from importlib.util import module_from_spec, spec_from_loader
from pathlib import Path
from typing import Any

import psutil

from mission.domain.fleet import Offer
from mission.domain.outages import StoreFault
from mission.errors import Refused
from mission.plugins import LABELS, Subject, Work, invoke
from mission.system.linux import adopt_orphans
from mission.system.threads import start_vital
from workers.interrupt import Interrupted, StopSignal
from workers.output_log import Log

Function = Callable[[Any], object]
# A pipe holds this much, so it is all that can be left in one when the writers have gone.
PIPE_BYTES = 2**16
# Waits until the pipe closes, which is when this process has died in any way, then ends all that bear the mark.
KILLER = """exec 3<&0
(read -r _ <&3; for round in 1 2 3; do
  for file in $(grep -lsxz "MISSION_SLOT=$0" /proc/[0-9]*/environ); do pid=${file#/proc/}; kill -9 "${pid%/*}"; done
done) >/dev/null 2>&1 &"""


class PluginError(Exception):
    """A plugin raised an exception. The message is its traceback's last line."""


class Plugins:
    def __init__(self, paths: Iterable[Path]) -> None:
        self.adapters: dict[str, Function] = {}
        self.offers: dict[str, Offer] = {}
        self.checks: dict[str, Function] = {}
        for number, path in enumerate(dict.fromkeys(path.resolve() for path in paths)):
            found = [value for value in _load(path, f"_mission_plugin_{number}") if LABELS in _attributes(value)]
            if not found:
                raise Refused(f"the plugin file {path} offers nothing; put @adapter or @check on a top-level function")
            for function in found:
                for name, offer in getattr(function, LABELS):
                    if (self.adapters if offer else self.checks).setdefault(name, function) is not function:
                        raise Refused(f"{path} offers `{name}` a second time; rename one")
                    if offer:
                        self.offers[name] = offer


def _attributes(value: object) -> dict[str, Any]:
    # Asking a lazy proxy for an attribute could run anything.
    return vars(value) if inspect.isfunction(value) or type(value).__module__ == "functools" else {}


def _load(path: Path, name: str) -> list[Any]:
    """Import a file and return its top-level values. The private name keeps a `tasks.py` from shadowing a module."""
    if not path.is_file():
        raise Refused(f"there is no plugin file {path}; mend MISSION_PLUGINS or --plugin")
    specification = spec_from_loader(name, SourceFileLoader(name, str(path)))
    assert specification
    module = sys.modules[name] = module_from_spec(specification)
    # Last on the path: the modules beside it can be imported, and never in place of installed ones.
    sys.path.append(str(path.parent))
    try:
        # From its source, as cached bytecode misses an edit made within the same second.
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
    except (Exception, SystemExit) as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        where = f"{path}:{lines[-1]}" if lines else path
        raise Refused(f"the plugin file {where} can't be loaded: {type(error).__name__}: {error}") from None
    return list(vars(module).values())


def call(function: Function, argument: Work | Subject, log: Log, stop: StopSignal, seconds: float) -> object:
    """Run a plugin with its printing in the log. No process that it started outlives it."""
    stream = log.as_text()
    try:
        with _capture_output(log), redirect_stdout(stream), redirect_stderr(stream), stop.time_limit(seconds):
            return invoke(function, argument)
    except (Interrupted, StoreFault):
        raise
    except BaseException as error:
        raise PluginError(log.write_traceback(error)) from None


class _OutputPipe:
    """A pipe that a thread copies to the current log. All calls share it, as a new thread costs more than a call."""

    def __init__(self) -> None:
        self._reader, self.writer = os.pipe()
        os.set_blocking(self._reader, False)
        self.originals = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
        self._log: Log | None = None
        self._lock = threading.Lock()
        start_vital("plugin output", self._follow)

    def redirect_to(self, log: Log | None) -> None:
        with self._lock:
            self._drain()
            self._log = log

    def _follow(self) -> None:
        poll = select.poll()
        poll.register(self._reader, select.POLLIN)
        while poll.poll():
            with self._lock:
                self._drain()

    def _drain(self) -> None:
        with suppress(BlockingIOError):
            data = os.read(self._reader, PIPE_BYTES)
            if self._log:
                self._log.write(data)


@cache
def _pipe_of(pid: int) -> _OutputPipe:
    """Return this process's own pipe, since a fork inherits no thread."""
    return _OutputPipe()


@contextmanager
def _capture_output(log: Log) -> Iterator[None]:
    """Log what native code and child processes print, so that secrets are masked. Afterwards kill those processes."""
    pipe = _pipe_of(os.getpid())
    pipe.redirect_to(log)
    for descriptor in pipe.originals:
        os.dup2(pipe.writer, descriptor)
    try:
        yield
    finally:
        _kill_child_processes()
        for descriptor, copy in pipe.originals.items():
            os.dup2(copy, descriptor)
        pipe.redirect_to(None)


def start_orphan_killer() -> None:
    """Start a process that kills this one's descendants when it dies. Call it once in each slot that runs plugins."""
    mark = secrets.token_hex(8)
    reader, _held_until_death = os.pipe()
    subprocess.run(["/bin/sh", "-c", KILLER, mark], stdin=reader, env={"PATH": os.defpath}, start_new_session=True)
    os.close(reader)
    os.environ["MISSION_SLOT"] = mark
    # Only now, so that the killer is no child of this process.
    adopt_orphans()


def _kill_child_processes() -> None:
    with suppress(ChildProcessError, psutil.AccessDenied):
        while True:
            # This raises once there is no child, and is far quicker than listing them.
            os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
            for process in psutil.Process().children(recursive=True):
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            os.wait()
