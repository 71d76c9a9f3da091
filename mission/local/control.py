"""The client side of the local stack: starts it, keeps it in use, and stops it."""

import hashlib
import json
import os
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any, NamedTuple

from mission.config import installed_agents
from mission.config.operator_file import Config
from mission.config.settings import Settings, provider_settings
from mission.errors import Refused, Unavailable
from mission.local import programs
from mission.local.home import Home
from mission.system.threads import announcing

ALREADY_RUNNING = 3
START_SECONDS = 180
STOP_SECONDS = 90
INSPECT_SECONDS = 15
WAKE_SECONDS = 1
# After one command's settings are applied, another's can't restart the roles for this long: it may be about to submit.
SUBMIT_SECONDS = 1
LONGEST_REPLY_BYTES = 2**16


class Launch(NamedTuple):
    """The interpreter and the environment that a command wants the roles started with."""

    python: str
    environment: dict[str, str]
    fingerprint: str


class StackHandle:
    """An open connection to the supervisor, with its reply. The stack counts as in use until this is closed."""

    def __init__(self, connection: socket.socket, reply: dict[str, Any]) -> None:
        self._connection = connection
        self.pids: dict[str, int] = reply["pids"]
        self.warning: str | None = reply["warning"]
        self.dashboard: str | None = reply["dashboard"]
        self.applied_fingerprint: str | None = None
        self._answered_at = time.monotonic()

    def has_settings(self, fingerprint: str) -> bool:
        """Tell whether these settings were applied a moment ago, so that a loop of submissions need not ask again."""
        recent = time.monotonic() < self._answered_at + SUBMIT_SECONDS / 4
        return recent and self.applied_fingerprint == fingerprint and not (self.warning or self.ended())

    def ended(self, wait_seconds: float | None = 0) -> bool:
        return bool(wait([self._connection], wait_seconds))

    def was_stopped(self) -> bool:
        """Tell whether the stack was stopped on purpose, and not killed."""
        with suppress(OSError):
            return self.ended() and b"stopped" in self._connection.recv(64, socket.MSG_PEEK)
        return False

    def close(self) -> None:
        self._connection.close()

    __del__ = close


def _request(home: Home, request: dict[str, Any], seconds: float) -> StackHandle | None:
    """Send the supervisor one request. Return None if there is none, and raise if one doesn't answer in time."""
    connection = socket.socket(socket.AF_UNIX)
    connection.settimeout(seconds)
    try:
        home.require_private()
        connection.connect(str(home.control))
        connection.sendall(json.dumps(request).encode() + b"\n")
        # No further than the line's end: word of a stop may follow at once, and has to stay in the socket.
        reply = json.loads(connection.recv(connection.recv(LONGEST_REPLY_BYTES, socket.MSG_PEEK).index(b"\n") + 1))
    except (OSError, ValueError) as error:
        connection.close()
        if isinstance(error, TimeoutError):
            raise _unanswered(home) from None
        return None
    if "error" in reply:
        connection.close()
        if reply["code"] == 2:
            raise Refused(reply["error"])
        home.require_room()
        raise Unavailable(reply["error"])
    return StackHandle(connection, reply)


def _unanswered(home: Home) -> Unavailable:
    pid = ""
    with suppress(OSError, ValueError):
        pid = f" (process {int(home.lock.read_text())})"
    remedy = f"see {home.log('supervisor')}, or kill it, which loses no finished work"
    return Unavailable(f"the local stack's supervisor{pid} does not answer; {remedy}")


def inspect(home: Home) -> StackHandle | None:
    """Connect to the stack if it is running, and start nothing."""
    return _request(home, {"do": "look"}, INSPECT_SECONDS)


def start(
    settings: Settings, apply_settings: bool, pin: bool = False, handle: StackHandle | None = None
) -> StackHandle:
    """Start the stack unless it runs. With `apply_settings`, idle roles that have other settings are restarted."""
    home = Home(settings.home)
    if not apply_settings:
        settings = with_last_used(settings)
    fingerprint = _fingerprint(settings, apply_settings)
    if handle and handle.has_settings(fingerprint):
        return handle
    launch = Launch(sys.executable, settings.environment, fingerprint)._asdict()
    # A supervisor of an earlier release may be running, so these keys can't change.
    request: dict[str, Any] = {"do": "start", "launch": launch, "insists": apply_settings, "pin": pin}
    request["idle_seconds"] = settings.idle_seconds
    supervisor = None
    deadline = time.monotonic() + START_SECONDS
    with announcing(f"the local stack to start; see {home.log('supervisor')}"):
        while (started := _request(home, request, START_SECONDS)) is None:
            if time.monotonic() > deadline or (supervisor and supervisor.poll() not in (None, 0, ALREADY_RUNNING)):
                home.require_room()
                failure = Unavailable(f"the local stack did not start; see {home.log('supervisor')}")
                raise _unanswered(home) if _is_locked(home) else failure
            if supervisor is None or (supervisor.poll() is not None and not _is_locked(home)):
                supervisor = _spawn(home, settings)
            time.sleep(0.02)
    started.applied_fingerprint = fingerprint if apply_settings else None
    return started


def wake(home: Home, verify: bool) -> None:
    """Have the stack dispatch now, and with `verify` look for reports. If this fails, its next tick does both.

    The supervisor sends the messages, since importing Celery and Redis would add a quarter to a command's start.
    """
    with suppress(Unavailable):
        _request(home, {"do": "wake", "verify": verify}, WAKE_SECONDS)


def start_agents(settings: Settings, names: Sequence[str]) -> str | None:
    """Have the running stack offer these agents by name, and return its warning. No role is restarted for that."""
    settings = with_last_used(settings, only_unset=True)
    config, environment, shared = Config.load(settings.config), settings.environment, _fingerprint(settings, True)
    launches = {}
    for name in names:
        own = installed_agents.declaring(config, environment, name)
        table = own.agent(name)
        keys = [own.secrets[key].read(key, environment) for key in table.secrets]
        # An agent that updates itself leaves a link to its new version.
        parts = [shared, table, keys, [os.path.realpath(word) for word in table.command[:1] if "/" in word]]
        fingerprint = hashlib.sha256(repr(parts).encode()).hexdigest()
        launches[name] = Launch(sys.executable, environment, fingerprint)._asdict()
    with announcing("the local stack to start the agents"):
        stack = _request(home := Home(settings.home), {"do": "agents", "launches": launches}, START_SECONDS)
    if stack is None:
        raise Unavailable(f"the local stack does not answer; see {home.log('supervisor')}")
    return stack.warning


def with_last_used(settings: Settings, only_unset: bool = False) -> Settings:
    """Add the stack's last settings, so that `mission list` in another shell can't resume work without its policy."""
    last = Home(settings.home).last_used()
    plugins = [Path(path) for path in last.get("MISSION_PLUGINS", "").split(os.pathsep) if path]
    config = Path(last["MISSION_CONFIG"]) if last.get("MISSION_CONFIG") else None
    hosts = list(filter(None, last.get("MISSION_ALLOW_HOSTS", "").split(",")))
    used = {"plugins": plugins, "config": config, "allow_hosts": hosts, "sandbox": last.get("MISSION_SANDBOX")}
    used["artifacts"] = last.get("MISSION_ARTIFACTS")
    kept = {name for name in settings.model_fields_set if only_unset and getattr(settings, name)}
    return settings.model_copy(update={name: value for name, value in used.items() if value and name not in kept})


def stop(home: Home) -> bool:
    """Stop the stack and wait until it is gone. Return whether one was running."""
    deadline, asked = time.monotonic() + STOP_SECONDS, None
    with announcing(f"the local stack to stop; see {home.log('supervisor')}"):
        while True:
            asked = asked or _request(home, {"do": "stop"}, STOP_SECONDS)
            if not _is_locked(home):
                return asked is not None
            if time.monotonic() > deadline:
                raise _unanswered(home)
            time.sleep(0.05)


def _spawn(home: Home, settings: Settings) -> subprocess.Popen[bytes]:
    home.make()
    # Here and not in the supervisor, so that the user is told of a download.
    programs.ensure("postgres", home.postgres_major())
    programs.ensure("redis-server")
    if settings.sandbox != "landlock":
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
    # A client of a fleet loads this module too, and Windows has no fcntl.
    import fcntl

    try:
        with home.lock.open() as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def _fingerprint(settings: Settings, apply_settings: bool) -> str:
    """Hash all that the roles read once, at their start."""
    try:
        config = Config.load(settings.config)
    except Refused:
        # The roles will refuse it too, and the ledger can be read without them.
        if apply_settings:
            raise
        return ""
    pool = config.pools.get("default")
    parts: list[object] = [sys.prefix, settings.lease_seconds, config, settings.allow_hosts, settings.sandbox]
    if settings.artifacts:
        parts += [settings.artifacts, sorted(each for each in settings.environment.items() if each[0][:4] == "AWS_")]
    if settings.model:
        parts += [settings.model, provider_settings(settings.environment)]
    for path in [*settings.plugins, *(pool.plugins if pool else [])]:
        parts += [path, path.read_bytes() if path.is_file() and os.access(path, os.R_OK) else None]
    for name, secret in config.secrets.items():
        with suppress(Refused):
            parts.append(secret.read(name, settings.environment))
    return hashlib.sha256(repr(parts).encode()).hexdigest()
