"""`python -m mission.local.supervisor HOME`: the detached process that owns the local stack.

A command sends one JSON line to its socket and gets one back. While that connection is open the stack is in use.
"""

import fcntl
import gc
import json
import os
import signal
import socket
import sys
import time
import traceback
from contextlib import suppress
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any

from mission.errors import MissionError, exit_code
from mission.local.control import ALREADY_RUNNING, SUBMIT_SECONDS, Launch
from mission.local.home import Home
from mission.local.ownership import Ownership

CHECK_SECONDS = 1
SETTINGS_DIFFER = (
    "the local stack is at work with other settings (plugins, configuration, model, hosts, sandbox, artifact store,"
    " lease or Python), and keeps them for now; run `mission down` to start again with yours"
)
AGENT_DIFFERS = "{} is at work with another key, address or settings, and keeps them until it is idle"


class Supervisor:
    def __init__(self, home: Home) -> None:
        self._home, self._owned = home, Ownership()
        self._owned.claim(home.lock)
        self._listener = self._listen()
        # Slow to import, so not before the lock is won and commands have a socket to wait on.
        from mission.local.stack import Stack

        self._stack = Stack(home, self._owned)
        self._clients: set[socket.socket] = set()
        self._pinned = self._stopping = False
        self._idle_seconds = 10.0
        self._used_at, self._applied_at = time.monotonic(), 0.0

    def _listen(self) -> socket.socket:
        home, listener = self._home, socket.socket(socket.AF_UNIX)
        home.make()
        # systemd's cleaning of /tmp passes over a locked folder.
        fcntl.flock(os.open(home.sockets, os.O_RDONLY), fcntl.LOCK_SH)
        home.control.unlink(missing_ok=True)
        listener.bind(str(home.control))
        listener.listen(socket.SOMAXCONN)
        self._owned.claim(home.control)
        return listener

    def run(self) -> None:
        for stop in (signal.SIGTERM, signal.SIGINT):
            signal.signal(stop, lambda *_: setattr(self, "_stopping", True))
        while not self._stopping:
            ready = wait([self._listener, *self._clients], CHECK_SECONDS)
            if self._stack.is_displaced:
                break
            # A client has sent its one line, so it is ready only when it has hung up.
            for client in self._clients.intersection(ready):
                self._clients.remove(client)
                client.close()
            if self._listener in ready:
                self._answer(self._listener.accept()[0])
            self._maintain()
        self._listener.close()
        for client in self._clients:
            with suppress(OSError):
                client.sendall(b'{"stopped": true}\n')
        self._stack.stop()
        if self._stack.is_displaced:
            _log(f"{self._home.root} was deleted, moved or replaced, so its stack has ended")
            return
        self._home.control.unlink(missing_ok=True)
        with suppress(OSError):
            self._home.sockets.rmdir()

    def _maintain(self) -> None:
        try:
            if self._owned.has_lost(self._home.control) and not self._stack.is_displaced:
                self._listener = self._listen()
            if self._stack.migrated and not self._stopping:
                self._stack.restart_dead()
            stack = self._stack
            if self._clients or self._pinned or (stack.launch and (stack.busy() or stack.scheduled())):
                self._used_at = time.monotonic()
        except Exception as error:
            _log(str(error) if isinstance(error, MissionError | OSError) else traceback.format_exc())
            # Whether there is work is not known, and no one may be there to start the stack again.
            self._used_at = time.monotonic() if self._stack.launch else self._used_at
        self._stopping |= time.monotonic() > self._used_at + self._idle_seconds

    def _answer(self, client: socket.socket) -> None:
        client.settimeout(5)
        try:
            with client.makefile("rb") as lines:
                request = json.loads(lines.readline())
            try:
                reply = self._handle(request)
            except MissionError as error:
                reply = {"error": str(error), "code": exit_code(error)}
            except OSError as error:
                reply = {"error": f"the local stack can't start: {error}", "code": 4}
            client.sendall(json.dumps(reply).encode() + b"\n")
            self._clients.add(client)
        except (OSError, ValueError) as error:
            _log(f"a command went unanswered: {error}")
            client.close()
        self._used_at = time.monotonic()

    def _handle(self, request: dict[str, Any]) -> dict[str, Any]:
        stack, warning = self._stack, None
        if request["do"] == "stop":
            self._stopping = True
        elif request["do"] == "start":
            launch = Launch(**request["launch"])
            stack.start_servers()
            if request["insists"] or stack.launch is None:
                self._idle_seconds = request["idle_seconds"]
            if request["insists"]:
                warning = self._apply_settings(launch)
            elif stack.launch is None:
                try:
                    stack.start_roles(launch)
                except MissionError as error:
                    # The ledger can still be read with a broken plugin.
                    warning = f"no work can run: {error}"
            if request["pin"]:
                self._pinned = True
                stack.start_dashboard(launch)
        elif request["do"] == "wake":
            stack.wake(request["verify"])
        elif request["do"] == "agents":
            kept = stack.start_agents({name: Launch(**launch) for name, launch in request["launches"].items()})
            warning = AGENT_DIFFERS.format(", ".join(kept)) if kept else None
            self._applied_at = time.monotonic()
        return {"pids": {"supervisor": os.getpid(), **stack.pids}, "warning": warning, "dashboard": stack.dashboard}

    def _apply_settings(self, launch: Launch) -> str | None:
        stack, warning, before = self._stack, None, self._stack.launch
        if stack.launch and stack.launch.fingerprint != launch.fingerprint:
            time.sleep(max(self._applied_at + SUBMIT_SECONDS - time.monotonic(), 0))
            if stack.busy():
                return SETTINGS_DIFFER
            stack.stop_roles()
        config = self._home.last_used().get("MISSION_CONFIG")
        if config and config != launch.environment["MISSION_CONFIG"] and stack.unfinished():
            warning = f"the local stack no longer uses {config}, and that holds for its unfinished missions too"
        try:
            if stack.launch is None:
                stack.start_roles(launch)
        except MissionError:
            # A command that is refused must not leave schedules and other commands with no roles.
            with suppress(MissionError):
                if before:
                    stack.start_roles(before)
            raise
        self._home.remember(launch.environment)
        self._applied_at = time.monotonic()
        return warning


def _log(text: str) -> None:
    # Unbuffered, and never an error: the disk may be full.
    with suppress(OSError):
        os.write(2, f"{text}\n".encode(errors="replace"))


def main(home: Home) -> int:
    with home.lock.open("ab", buffering=0) as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return ALREADY_RUNNING
        with suppress(OSError):
            lock.truncate(0)
            lock.write(b"%d\n" % os.getpid())
        Supervisor(home).run()
    return 0


if __name__ == "__main__":
    gc.set_threshold(20_000)  # By default, collecting takes a fifth of the time that the libraries take to load.
    sys.exit(main(Home(Path(sys.argv[1]))))
