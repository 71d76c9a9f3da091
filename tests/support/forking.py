"""Running `python -m MODULE` in a real process that doesn't have to import anything first.

Importing the libraries takes most of a command's time. So multiprocessing's fork server imports them once, and each
command is a fork of it with its own arguments, environment, folder and output. Where such a command starts another of
Mission's modules, such as the local stack's supervisor, that is a fork too.
"""

import gc
import logging
import multiprocessing
import os
import runpy
import signal
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path

from mission.system.linux import die_with_parent

CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(["tests.support.preload"])
PYTHON_MODULE = [sys.executable, "-P", "-m"]
GC_THRESHOLD = gc.get_threshold()


class ForkedProcess:
    """The part of `subprocess.Popen` that the tests use. `stdout` and `stderr` are paths, and stdin is empty."""

    def __init__(self, module, arguments, *, cwd, env, stdout, stderr):
        self.args = [module, *map(str, arguments)]
        self._process = CONTEXT.Process(target=_enter, args=(self.args, cwd, env, stdout, stderr))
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


class ForkingPopen(subprocess.Popen):
    """A `Popen` whose child runs `python -P -m MODULE` in the interpreter that it inherits. Other programs run as ever.

    `Popen` forks, sets up the streams, folder and session, and calls `preexec_fn`, which here never returns.
    """

    def __init__(self, args, *, env=None, preexec_fn=None, **options):
        def in_place_of_exec():
            if preexec_fn:
                preexec_fn()
            _forget_parent(options.get("pass_fds", ()))
            _run_module(list(map(str, args[len(PYTHON_MODULE) :])), dict(os.environ) if env is None else env)

        forks = list(args[: len(PYTHON_MODULE)]) == PYTHON_MODULE
        super().__init__(args, env=env, preexec_fn=in_place_of_exec if forks else preexec_fn, **options)


def _enter(argv, cwd, env, stdout, stderr):
    die_with_parent()
    os.chdir(cwd)
    appending = os.O_WRONLY | os.O_CREAT | os.O_APPEND
    for number, (path, flags) in enumerate([(os.devnull, os.O_RDONLY), (stdout, appending), (stderr, appending)]):
        os.dup2(opened := os.open(path, flags, 0o600), number)
        os.close(opened)
    subprocess.Popen = ForkingPopen
    _run_module(argv, env)


def _forget_parent(kept_descriptors):
    """Drop what a new interpreter would not have had: the parent's files, signal handlers and logging."""
    # Collecting the parent's garbage would close descriptors whose numbers have been given out again.
    gc.freeze()
    gc.set_threshold(*GC_THRESHOLD)
    gc.enable()
    for descriptor in set(map(int, os.listdir("/proc/self/fd"))) - {0, 1, 2, *kept_descriptors}:  # noqa: PTH208
        os.closerange(descriptor, descriptor + 1)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.signal(signal.SIGPIPE, signal.SIG_IGN)
    for name in ("", "mission"):
        logging.getLogger(name).handlers.clear()


def _run_module(argv, env):
    """Run the module `argv[0]` as `__main__`, and end this process as the interpreter would."""
    os.environ.clear()
    os.environ.update(env)
    sys.argv, code = argv, 0
    with (
        open(0, closefd=False) as sys.stdin,
        open(1, "w", closefd=False) as sys.stdout,
        open(2, "w", buffering=1, errors="backslashreplace", closefd=False) as sys.stderr,
    ):
        try:
            runpy.run_module(argv[0], run_name="__main__", alter_sys=True)
        except SystemExit as ending:
            code = ending.code or 0
        except BaseException:
            traceback.print_exc()
            code = 1
    os._exit(code)
