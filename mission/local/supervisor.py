"""`python -m mission.local.supervisor HOME`: the detached process that owns the local stack.

A command sends one JSON line to its socket and gets one back. While that connection is open the stack is in use.
"""

import fcntl
import json
import os
import selectors
import signal
import socket
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mission.errors import MissionError, exit_code
from mission.local.control import ALREADY_RUNNING, SUBMIT_SECONDS
from mission.local.home import Home

if TYPE_CHECKING:
    from mission.local.stack import Launch

TEND_SECONDS = 1
DIFFERS = (
    "the local stack is at work with other settings (plugins, configuration, model, hosts, lease or Python), and keeps"
    " them for now; run `mission down` to start again with yours"
)


class Supervisor:
    def __init__(self, home: Home, listener: socket.socket) -> None:
        # Slow to import, so not before the lock is won and commands have a socket to wait on.
        from mission.local.stack import Stack

        self._home, self._stack = home, Stack(home)
        self._listener = listener
        self._selector = selectors.DefaultSelector()
        self._users: set[socket.socket] = set()
        self._pinned = self._stopping = self._serving = False
        self._idle_seconds = 10.0
        self._used, self._insisted = time.monotonic(), 0.0

    def run(self) -> None:
        for stop in (signal.SIGTERM, signal.SIGINT):
            signal.signal(stop, lambda *_: setattr(self, "_stopping", True))
        self._selector.register(self._listener, selectors.EVENT_READ)
        while not self._stopping:
            for key, _ in self._selector.select(TEND_SECONDS):
                assert isinstance(key.fileobj, socket.socket)
                self._welcome() if key.fileobj is self._listener else self._part(key.fileobj)
            self._tend()
        self._listener.close()
        for user in self._users:
            with suppress(OSError):
                user.sendall(b'{"stopped": true}\n')
        self._stack.stop()

    def _tend(self) -> None:
        try:
            if self._serving and not self._stopping:
                self._stack.tend()
            if self._users or self._pinned or (self._stack.launch and self._stack.busy()):
                self._used = time.monotonic()
        except (MissionError, OSError) as error:
            print(error, file=sys.stderr, flush=True)
        self._stopping |= time.monotonic() > self._used + self._idle_seconds

    def _welcome(self) -> None:
        user, _ = self._listener.accept()
        user.settimeout(5)
        self._users.add(user)
        self._selector.register(user, selectors.EVENT_READ)
        try:
            with user.makefile("rb") as lines:
                request = json.loads(lines.readline())
            try:
                reply = self._answer(request)
            except MissionError as error:
                reply = {"error": str(error), "code": exit_code(error)}
            user.sendall(json.dumps(reply).encode() + b"\n")
        except (OSError, ValueError) as error:
            print(f"a command went unanswered: {error}", file=sys.stderr, flush=True)
            self._part(user)
        self._used = time.monotonic()

    def _part(self, user: socket.socket) -> None:
        self._users.remove(user)
        self._selector.unregister(user)
        user.close()

    def _answer(self, request: dict[str, Any]) -> dict[str, Any]:
        from mission.local.stack import Launch

        stack, warning = self._stack, None
        if request["do"] == "stop":
            self._stopping = True
        elif request["do"] == "start":
            stack.start_servers()
            self._serving = True
            if request["insists"] or stack.launch is None:
                self._idle_seconds = request["idle_seconds"]
            if request["insists"]:
                warning = self._insist(Launch(**request["launch"]))
            elif stack.launch is None:
                try:
                    stack.start_roles(Launch(**request["launch"]))
                except MissionError as error:
                    # The ledger can still be read with a broken plugin.
                    warning = f"no work can run: {error}"
            if request["pin"]:
                self._pinned = True
                stack.start_dashboard(Launch(**request["launch"]))
        return {"pids": {"supervisor": os.getpid(), **stack.pids}, "warning": warning, "dashboard": stack.dashboard}

    def _insist(self, launch: "Launch") -> str | None:
        stack, warning = self._stack, None
        if stack.launch and stack.launch.fingerprint != launch.fingerprint:
            time.sleep(max(self._insisted + SUBMIT_SECONDS - time.monotonic(), 0))
            if stack.busy():
                return DIFFERS
            stack.stop_roles()
        config = self._home.last_used().get("MISSION_CONFIG")
        if config and config != launch.environment["MISSION_CONFIG"] and stack.unfinished():
            warning = f"the local stack no longer uses {config}, and that holds for its unfinished missions too"
        if stack.launch is None:
            stack.start_roles(launch)
        self._home.remember(launch.environment)
        self._insisted = time.monotonic()
        return warning


def main(home: Home) -> int:
    with (home.root / "stack.lock").open("w") as lock, socket.socket(socket.AF_UNIX) as listener:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return ALREADY_RUNNING
        home.make()
        # systemd's cleaning of /tmp passes over a locked folder.
        fcntl.flock(os.open(home.sockets, os.O_RDONLY), fcntl.LOCK_SH)
        home.control.unlink(missing_ok=True)
        listener.bind(str(home.control))
        listener.listen(socket.SOMAXCONN)
        Supervisor(home, listener).run()
        home.control.unlink(missing_ok=True)
        with suppress(OSError):
            home.sockets.rmdir()
    return 0


if __name__ == "__main__":
    sys.exit(main(Home(Path(sys.argv[1]))))
