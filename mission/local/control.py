"""A command's side of the local stack: finding it, starting it, holding it and stopping it."""

import fcntl
import hashlib
import json
import os
import select
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from mission.config.operator_file import Config
from mission.config.settings import Settings, provider_settings
from mission.errors import Refused, Unavailable
from mission.local import programs
from mission.local.home import Home

ALREADY_RUNNING = 3
START_SECONDS = 180
# For this long after a command has had its way, no other's settings restart the roles: it may be about to submit.
SUBMIT_SECONDS = 1
LONGEST_REPLY_BYTES = 2**16


class Hold:
    """An answered request. The stack counts as in use until this is closed."""

    def __init__(self, connection: socket.socket, reply: dict[str, Any]) -> None:
        self._connection = connection
        self.pids: dict[str, int] = reply["pids"]
        self.warning: str | None = reply["warning"]
        self.dashboard: str | None = reply["dashboard"]
        self.insisted_on: str | None = None
        self._answered = time.monotonic()

    def still_has(self, fingerprint: str) -> bool:
        """Saves a program that submits in a loop from asking each time."""
        recent = time.monotonic() < self._answered + SUBMIT_SECONDS / 4
        return recent and self.insisted_on == fingerprint and not (self.warning or self.ended())

    def ended(self, wait_seconds: float | None = 0) -> bool:
        poll = select.poll()
        poll.register(self._connection, select.POLLIN)
        return bool(poll.poll(wait_seconds and wait_seconds * 1000))

    def was_stopped(self) -> bool:
        """On purpose, as against killed."""
        with suppress(OSError):
            return self.ended() and b"stopped" in self._connection.recv(64, socket.MSG_PEEK)
        return False

    def close(self) -> None:
        self._connection.close()

    __del__ = close


def ask(home: Home, request: dict[str, Any]) -> Hold | None:
    """None if no supervisor answers."""
    connection = socket.socket(socket.AF_UNIX)
    connection.settimeout(START_SECONDS)
    try:
        home.require_private()
        connection.connect(str(home.control))
        connection.sendall(json.dumps(request).encode() + b"\n")
        # No further than the line's end: word of a stop may follow at once, and has to stay in the socket.
        reply = json.loads(connection.recv(connection.recv(LONGEST_REPLY_BYTES, socket.MSG_PEEK).index(b"\n") + 1))
    except (OSError, ValueError):
        connection.close()
        return None
    if "error" in reply:
        connection.close()
        if reply["code"] == 2:
            raise Refused(reply["error"])
        home.require_room()
        raise Unavailable(reply["error"])
    return Hold(connection, reply)


def start(settings: Settings, insists: bool, pin: bool = False, held: Hold | None = None) -> Hold:
    """Start the stack unless it runs. A command that `insists` has idle roles restarted if its settings differ."""
    home = Home(settings.home)
    if not insists:
        settings = as_last_used(settings)
    fingerprint = _fingerprint(settings, insists)
    if held and held.still_has(fingerprint):
        return held
    launch = {"python": sys.executable, "environment": settings.environment, "fingerprint": fingerprint}
    request = {"do": "start", "launch": launch, "insists": insists, "pin": pin, "idle_seconds": settings.idle_seconds}
    supervisor = None
    deadline = time.monotonic() + START_SECONDS
    while (hold := ask(home, request)) is None:
        if time.monotonic() > deadline or (supervisor and supervisor.poll() not in (None, 0, ALREADY_RUNNING)):
            home.require_room()
            raise Unavailable(f"the local stack did not start; see {home.log('supervisor')}")
        if supervisor is None or (supervisor.poll() is not None and not _is_locked(home)):
            supervisor = _spawn(home)
        time.sleep(0.02)
    hold.insisted_on = fingerprint if insists else None
    return hold


def as_last_used(settings: Settings, only_unset: bool = False) -> Settings:
    """So that `mission list` in another shell can't resume missions without their policy or plugins."""
    last = Home(settings.home).last_used()
    plugins = [Path(path) for path in last.get("MISSION_PLUGINS", "").split(os.pathsep) if path]
    config = Path(last["MISSION_CONFIG"]) if last.get("MISSION_CONFIG") else None
    hosts = list(filter(None, last.get("MISSION_ALLOW_HOSTS", "").split(",")))
    used = {"plugins": plugins, "config": config, "allow_hosts": hosts}
    kept = {name for name in used if only_unset and getattr(settings, name)}
    return settings.model_copy(update={name: value for name, value in used.items() if value and name not in kept})


def stop(home: Home) -> bool:
    """Whether there was a stack to stop. It is gone when this returns."""
    while (hold := ask(home, {"do": "stop"})) is None and _is_locked(home):
        time.sleep(0.05)
    while _is_locked(home):
        time.sleep(0.05)
    return hold is not None


def _spawn(home: Home) -> subprocess.Popen[bytes]:
    home.make()
    # Here and not in the supervisor, so that the user is told of a download.
    programs.ensure("postgres", home.postgres_major())
    programs.ensure("redis-server")
    with suppress(Unavailable):
        programs.ensure("bwrap")
    with home.log("supervisor").open("ab") as log:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "mission.local.supervisor", home.root],
            cwd=home.root,
            env={name: value for name, value in os.environ.items() if not name.startswith("PG")},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    threading.Thread(target=process.wait, daemon=True).start()
    return process


def _is_locked(home: Home) -> bool:
    try:
        with (home.root / "stack.lock").open() as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def _fingerprint(settings: Settings, insists: bool) -> str:
    """All that the roles read once, at their start."""
    try:
        config = Config.load(settings.config)
    except Refused:
        # The roles will refuse it too, and the ledger can be read without them.
        if insists:
            raise
        return ""
    pool = config.pools.get("default")
    parts: list[object] = [sys.prefix, settings.lease_seconds, config, settings.allow_hosts]
    if settings.model:
        parts += [settings.model, provider_settings(settings.environment)]
    for path in [*settings.plugins, *(pool.plugins if pool else [])]:
        parts += [path, path.read_bytes() if path.is_file() and os.access(path, os.R_OK) else None]
    for name, secret in config.secrets.items():
        with suppress(Refused):
            parts.append(secret.read(name, settings.environment))
    return hashlib.sha256(repr(parts).encode()).hexdigest()
