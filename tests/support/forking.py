"""Running `python -m MODULE` in a real process that doesn't have to import anything first.

Importing the libraries takes most of a command's time. So multiprocessing's fork server imports them once, and each
command is a fork of it with its own arguments, environment, folder and output.
"""

import multiprocessing
import os
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path

from mission.system.linux import die_with_parent

CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(["tests.support.preload"])


class ForkedProcess:
    """The part of `subprocess.Popen` that the tests use. `stdout` and `stderr` are paths, and stdin is empty."""

    def __init__(self, module, arguments, *, cwd, env, stdout, stderr):
        self.args = [module, *map(str, arguments)]
        self._process = CONTEXT.Process(target=_run_module, args=(self.args, cwd, env, stdout, stderr))
        self._process.start()
        self.pid, self.terminate, self.kill = self._process.pid, self._process.terminate, self._process.kill

    def poll(self):
        return self._process.exitcode

    returncode = property(poll)

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.returncode is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.returncode


def run(module, arguments, *, cwd, env, timeout):
    """Do what `subprocess.run` does when it captures text."""
    with tempfile.TemporaryDirectory() as folder:
        stdout, stderr = Path(folder, "stdout"), Path(folder, "stderr")
        process = ForkedProcess(module, arguments, cwd=cwd, env=env, stdout=stdout, stderr=stderr)
        try:
            process.wait(timeout)
        finally:
            process.kill()
        printed = (path.read_text(errors="surrogateescape") for path in (stdout, stderr))
        return subprocess.CompletedProcess(process.args, process.returncode, *printed)


def _run_module(argv, cwd, env, stdout, stderr):
    die_with_parent()
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    appending = os.O_WRONLY | os.O_CREAT | os.O_APPEND
    for number, (path, flags) in enumerate([(os.devnull, os.O_RDONLY), (stdout, appending), (stderr, appending)]):
        os.dup2(opened := os.open(path, flags, 0o600), number)
        os.close(opened)
    sys.stdout = sys.__stdout__ = open(1, "w", closefd=False)  # noqa: SIM115
    sys.stderr = sys.__stderr__ = open(2, "w", buffering=1, errors="backslashreplace", closefd=False)  # noqa: SIM115
    sys.argv = argv
    runpy.run_module(argv[0], run_name="__main__", alter_sys=True)
