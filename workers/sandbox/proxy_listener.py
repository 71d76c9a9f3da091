"""Gives the runtime's proxy a listener that a command in its own network namespace can reach.

The sandbox's first process opens the listener, hands it to the worker, and then becomes the command. So the worker
accepts the connections itself, and nothing of the runtime's keeps running inside.
"""

import socket
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from typing import NamedTuple

from workers.sandbox.interface import Command

# Below the ports that the kernel hands out, and one that no well-known server uses.
PORT = 28471
HANDOVER_SECONDS = 60
# Python ignores two signals as it starts, and a program that it executes would inherit that.
LAUNCHER = f"""\
import os, signal, socket, sys
with socket.socket(fileno=int(sys.argv[1])) as worker, socket.create_server(("127.0.0.1", {PORT}), backlog=4096) as own:
    socket.send_fds(worker, [b"."], [own.fileno()])
for ignored in (signal.SIGPIPE, signal.SIGXFSZ):
    signal.signal(ignored, signal.SIG_DFL)
os.execv(sys.argv[2], sys.argv[2:])
"""


class Listening(NamedTuple):
    variables: Mapping[str, str] = {}
    # What goes before the command, and the descriptors that it has to inherit.
    launcher: Sequence[str] = ()
    descriptors: Sequence[int] = ()
    # To be called once the sandbox has been started.
    serve: Callable[[], object] = lambda: None


def prepare(command: Command, held: ExitStack) -> Listening:
    """The proxy stops when `held` is closed."""
    if (proxy := command.proxy) is None:
        return Listening()
    if command.network:
        listener = held.enter_context(socket.create_server(("127.0.0.1", 0), backlog=4096))
        return Listening(
            proxy.variables(listener.getsockname()[1]), serve=lambda: held.enter_context(proxy.serving(listener))
        )
    ours, theirs = (held.enter_context(end) for end in socket.socketpair())

    def serve() -> None:
        theirs.close()
        ours.settimeout(HANDOVER_SECONDS)
        # If the sandbox doesn't start, nothing comes, and its exit says so.
        with suppress(TimeoutError):
            for descriptor in socket.recv_fds(ours, 1, 1, socket.MSG_CMSG_CLOEXEC)[1]:
                held.enter_context(proxy.serving(held.enter_context(socket.socket(fileno=descriptor))))

    launcher = [sys.executable, "-I", "-S", "-c", LAUNCHER, str(theirs.fileno())]
    return Listening(proxy.variables(PORT), launcher, [theirs.fileno()], serve)
