"""Running `python -m MODULE` or `python FILE.py` in a real process that doesn't have to import anything first.

Importing the libraries takes most of a command's time. So multiprocessing's fork server imports them once, and each
command is a fork of it with its own arguments, environment, folder and output. Where such a command starts another of
Mission's modules, such as the local stack's supervisor, that is a fork too.
"""

import gc
import logging
import multiprocessing
import os
import posix
import runpy
import signal
import subprocess
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Connection
from pathlib import Path

from mission.system.linux import die_with_parent

CONTEXT = multiprocessing.get_context("forkserver")
PRELOAD = "tests.support.preload"
CONTEXT.set_forkserver_preload([PRELOAD])
PYTHON_MODULE = [sys.executable, "-P", "-m"]
GC_THRESHOLD = gc.get_threshold()


class ForkedProcess:
    """The part of `subprocess.Popen` that the tests use. A stream is `PIPE`, `DEVNULL` or a descriptor."""

    def __init__(
        self, module, arguments, *, cwd, env, stdin=subprocess.DEVNULL, stdout, stderr, errors=None, preexec_fn=None
    ):
        self.args = [str(module), *map(str, arguments)]
        own_ends, child_ends = zip(*map(_connect, (stdin, stdout, stderr), "wrr", [errors] * 3), strict=True)
        self.stdin, self.stdout, self.stderr = own_ends
        self._process = CONTEXT.Process(target=_enter, args=(self.args, cwd, env, child_ends, preexec_fn))
        self._process.start()
        for end in child_ends:
            end.close()
        self.pid, self.terminate, self.kill = self._process.pid, self._process.terminate, self._process.kill

    def poll(self):
        return self._process.exitcode

    returncode = property(poll)

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.returncode is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.returncode

    def communicate(self, text="", timeout=None):
        """Send `text`, wait for the process to end, and return what it printed. Kill it if the time runs out."""
        with ThreadPoolExecutor() as threads:
            printed = [threads.submit(_read_all, stream) for stream in (self.stdout, self.stderr)]
            if self.stdin:
                with self.stdin:
                    self.stdin.write(text)
            try:
                self.wait(timeout)
            finally:
                self.kill()
        return tuple(each.result() for each in printed)


def _connect(stream, own_mode, errors):
    """Return the test's end of a stream, if it is a pipe, and the child's. A Connection can be sent to the server."""
    if stream == subprocess.PIPE:
        reader, writer = os.pipe()
        own, childs = (reader, writer) if own_mode == "r" else (writer, reader)
        return os.fdopen(own, own_mode, errors=errors), Connection(childs)
    return None, Connection(os.open(os.devnull, os.O_RDWR) if stream == subprocess.DEVNULL else os.dup(stream))


def _read_all(stream):
    if stream:
        with stream:
            return stream.read()
    return None


def preload_model_libraries():
    """Have the server import these too, unless it has started. They take seconds, and only tests of models use them."""
    libraries = ["genai_prices.data", "pydantic_ai.direct", "pydantic_ai.models.anthropic", "pydantic_ai.models.openai"]
    CONTEXT.set_forkserver_preload([*libraries, "openai.resources.chat", PRELOAD])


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


def _enter(argv, cwd, env, streams, preexec_fn):
    if preexec_fn:
        preexec_fn()
    die_with_parent()
    os.chdir(cwd)
    for number, stream in enumerate(streams):
        with stream:
            os.dup2(stream.fileno(), number)
    subprocess.Popen, os.execv = ForkingPopen, _execv
    _run_module(argv, env)


def _execv(program, args):
    """Become a role as `mission worker` and its like do, without starting the interpreter again."""
    if args[: len(PYTHON_MODULE)] != PYTHON_MODULE:
        posix.execv(program, args)
    _forget_parent(())
    _run_module(args[len(PYTHON_MODULE) :], dict(os.environ))


def _forget_parent(kept_descriptors):
    """Drop what a new interpreter would not have had: the parent's files, signal handlers and logging."""
    # A supervisor has a connection to Redis. Kombu would close that in each slot, under a number that is in use again.
    if pools := sys.modules.get("kombu.pools"):
        pools.reset()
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
    """Run the module or the file `argv[0]` as `__main__`, and end this process as the interpreter would."""
    os.environ.clear()
    os.environ.update(env)
    sys.argv, code = argv, 0
    with (
        open(0, closefd=False) as sys.stdin,
        open(1, "w", closefd=False) as sys.stdout,
        open(2, "w", buffering=1, errors="backslashreplace", closefd=False) as sys.stderr,
    ):
        try:
            if argv[0].endswith(".py"):
                sys.path.insert(0, str(Path(argv[0]).resolve().parent))
                runpy.run_path(argv[0], run_name="__main__")
            else:
                runpy.run_module(argv[0], run_name="__main__", alter_sys=True)
        except SystemExit as ending:
            code = ending.code or 0
            if not isinstance(code, int):
                print(code, file=sys.stderr)
                code = 1
        except BaseException:
            traceback.print_exc()
            code = 1
    os._exit(code)
