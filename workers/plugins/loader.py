"""Loads the operator's plugin files, and calls their adapters and checks."""

import inspect
import sys
import traceback
from collections.abc import Callable, Iterable
from contextlib import redirect_stderr, redirect_stdout
from importlib.machinery import SourceFileLoader
from importlib.util import module_from_spec, spec_from_loader
from pathlib import Path
from typing import Any

from mission.domain.fleet import Offer
from mission.errors import Refused
from mission.plugins import LABELS, Subject, Work, invoke
from workers.interrupt import Interrupted, StopSignal
from workers.output_log import Log
from workers.plugins.output_capture import capture_output

Function = Callable[[Any], object]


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
    loader = SourceFileLoader(name, str(path))
    specification = spec_from_loader(name, loader)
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
        with capture_output(log), redirect_stdout(stream), redirect_stderr(stream), stop.time_limit(seconds):
            return invoke(function, argument)
    except Interrupted:
        raise
    except BaseException as error:
        raise PluginError(log.write_traceback(error)) from None
