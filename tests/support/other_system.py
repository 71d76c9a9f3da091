"""Runs `mission` commands in a Python that lacks what only Linux, or only Unix, has.

`python other_system.py PLATFORM` reads a command's words from each line of its input, as JSON, and answers with its
exit code and what it printed. The libraries are loaded first, as they would look for the other system's own parts.
"""

import ctypes
import gc
import json
import os
import pkgutil
import signal
import socket
import sys
import tempfile
import traceback
from importlib import import_module
from types import SimpleNamespace

LIBRARIES = (
    *("asyncio", "celery.app.amqp", "celery.app.base", "fastapi", "getpass", "kombu.transport.redis", "mcp.server"),
    *("platformdirs", "psutil", "psycopg", "sqlalchemy", "typer", "uvicorn"),
)
MODULES = ("fcntl", "grp", "posix", "pty", "pwd", "readline", "resource", "syslog", "termios", "tty")
NAMES = {
    os: (
        *("fork", "forkpty", "getuid", "geteuid", "getgid", "getegid", "getpgid", "killpg", "setsid", "uname", "chown"),
        *("fchmod", "mkfifo", "nice", "pread", "statvfs", "sched_getaffinity", "pidfd_open", "memfd_create"),
        *("O_NOFOLLOW", "O_DIRECTORY", "O_NONBLOCK", "O_PATH"),
    ),
    signal: (
        "SIGKILL",
        "SIGHUP",
        "SIGALRM",
        "SIGCHLD",
        "SIGPIPE",
        "SIGQUIT",
        "SIGSTOP",
        "SIGUSR1",
        "alarm",
        "setitimer",
    ),
    socket: ("AF_UNIX", "send_fds", "recv_fds"),
    ctypes: ("CDLL", "cdll"),
}
# No other module of the package may need Linux to be imported.
FOR_LINUX = (
    *("local.child", "local.not_root", "local.reserve", "local.servers", "local.stack", "local.supervisor"),
    *("system.inotify", "system.landlock", "system.linux", "system.seccomp"),
)
NOT_FOR_IMPORT = ("__main__", "ledger.migrations", "starters")


def become(platform):
    for library in LIBRARIES:
        import_module(library)
    # These two still have to find programs, and reach the test's Redis, on this machine.
    import_module("shutil").sys = SimpleNamespace(**vars(sys))
    import_module("redis.connection").socket = SimpleNamespace(**vars(socket))
    sys.modules.update(dict.fromkeys(MODULES))
    for module, names in NAMES.items():
        for name in names:
            delattr(module, name)
    sys.platform = platform


def load(name):
    for inner in pkgutil.iter_modules(getattr(import_module(name), "__path__", []), f"{name}."):
        if inner.name.removeprefix("mission.") not in (*FOR_LINUX, *NOT_FOR_IMPORT):
            load(inner.name)


def run(request, output):
    from mission.cli.main import main

    os.chdir(request["folder"])
    os.environ.update(request["variables"])
    sys.argv, sys.stdin, code = ["mission", *request["words"]], None, 0
    os.dup2(output.fileno(), 1)
    os.dup2(output.fileno(), 2)
    try:
        main()
    except SystemExit as error:
        code = error.code or 0
    except BaseException:
        traceback.print_exc()
        code = 99
    sys.stdout.flush()
    os._exit(code)


if __name__ == "__main__":
    fork = os.fork
    gc.disable()
    become(sys.argv[1])
    load("mission")
    for line in sys.stdin:
        with tempfile.TemporaryFile("w+") as output:
            if (pid := fork()) == 0:
                run(json.loads(line), output)
            code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
            output.seek(0)
            print(json.dumps([code, output.read()]), flush=True)
