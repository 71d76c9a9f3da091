"""Which sandbox the tests use, and a way to run a command straight in either."""

import ast
import os
import shlex
import textwrap
from pathlib import Path

import pytest

from mission.config.operator_file import Config, Limits
from mission.config.settings import Settings
from mission.local import programs
from mission.system import landlock
from mission.system.namespaces import bubblewrap_fault
from tasks.context_builder import build_context
from workers.interrupt import StopSignal
from workers.sandbox.interface import Command

# The one variable of the developer's that reaches the tests.
SANDBOX = os.environ.get("MISSION_SANDBOX") or None
KINDS = ("bubblewrap", "landlock")
PRELUDE = """\
import contextlib, ctypes, fcntl, os, resource, signal, struct, sys, time
from socket import *
def c(name, *arguments):
    if (result := getattr(ctypes.CDLL(None, use_errno=True), name)(*arguments)) < 0:
        raise OSError(ctypes.get_errno(), name)
    return result
"""


def require(kind):
    """Skip the test on a machine that can't have this kind of sandbox."""
    if bubblewrap_fault(programs.ensure("bwrap")) if kind == "bubblewrap" else landlock.abi() < landlock.ABI:
        assert not os.environ.get("REQUIRE_EXTRAS"), f"{kind} can't start"
        pytest.skip(f"{kind} can't start here")


def worker_context(home, sandbox, mounts=(), limits=None):
    settings, config = Settings.model_construct(home=home, sandbox=sandbox), Config(limits=limits or Limits())
    return build_context(settings, config, store=None, mounts=[*map(Path, mounts)])


class Box:
    """Runs commands in one kind of sandbox, each in a fresh folder."""

    def __init__(self, kind, folder):
        self.kind, self.folder, self.shown = kind, folder, folder / "shown"
        self.shown.mkdir()
        self.context = worker_context(folder / "home", kind, [self.shown])

    def run(self, script, seconds=60, private=(), stdout=None, **options):
        """Return the exit code and all that was printed."""
        printed = bytearray()
        with self.context.scratch.folder({}, sandboxed=True) as folder:
            sink, hidden = stdout or printed.extend, list(map(str, private))
            code = self.context.sandbox.run(Command(script, folder, StopSignal(), seconds, sink, hidden, **options))
        return code, printed.decode()

    def output(self, script, **options):
        code, printed = self.run(script, **options)
        assert code == 0, printed
        return printed

    def python(self, source, **options):
        return self.output(shlex.join(["python3", "-Sc", PRELUDE + textwrap.dedent(source)]), **options)

    def succeeding(self, statements, **options):
        """Run each statement of Python in an empty folder, and return those that raised no OSError."""
        source = f"""
            for index, statement in enumerate({list(statements)!r}):
                os.mkdir(own := f"{{os.environ['HOME']}}/{{index}}")
                os.chdir(own)
                with contextlib.suppress(OSError):
                    exec(statement)
                    print(repr(statement))
        """
        return list(map(ast.literal_eval, self.python(source, **options).splitlines()))
