"""A small process that forks a supervisor for each command, as starting Python would take far longer than that.

It holds none of the worker's secrets, and ends when the last process that could send it a command has.
"""

import gc
import json
import os
import signal
import socket
import sys
from contextlib import suppress

from workers.sandbox.landlock import supervisor, system_calls


def main() -> None:
    """Each message on the standard input brings a socket to the worker, and the command's three streams."""
    requests = socket.socket(fileno=os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    program: bytes | OSError
    try:
        program = system_calls.build()
    except OSError as error:
        program = error
    signal.signal(signal.SIGCHLD, _reap)
    gc.freeze()
    while (message := socket.recv_fds(requests, 1, 4))[0]:
        descriptors = message[1]
        # If this fails, the worker finds its socket closed.
        with suppress(OSError):
            if not os.fork():
                requests.close()
                _supervise(program, descriptors)
        for descriptor in descriptors:
            os.close(descriptor)


def _reap(*_: object) -> None:
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def _supervise(program: bytes | OSError, descriptors: list[int]) -> None:
    try:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        for descriptor in descriptors:
            os.set_inheritable(descriptor, False)
        worker = socket.socket(fileno=descriptors[0])
        if isinstance(program, OSError):
            # Closing a socket with the command unread would discard the answer.
            worker.makefile("rb").readline()
            worker.sendall(json.dumps({"error": program.strerror}).encode() + b"\n")
        else:
            supervisor.supervise(program, worker, descriptors[1:])
    except Exception:
        sys.excepthook(*sys.exc_info())
    finally:
        os._exit(0)
