"""The worker's side of the Landlock sandbox: says what a command may use, has it launched, and watches it."""

import json
import os
import re
import shutil
import signal
import socket
import stat
import subprocess
import sys
import threading
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Final

from mission.config.operator_file import Limits
from mission.domain.outages import HostFault
from mission.errors import Refused
from mission.system import landlock
from workers.folders import Folder, make_room
from workers.sandbox import surroundings
from workers.sandbox.host_view import HostView
from workers.sandbox.interface import Command, NoSandbox, NotStarted, Sink, Unsupported
from workers.sandbox.landlock.launch import Launch
from workers.sandbox.landlock.processes import descendants
from workers.sandbox.starting import run_or_blame
from workers.sandbox.watching import enforce, read_until_closed

# Programs put a folder's path into `#!` lines, the PATH and shell commands as it is.
PLAIN_PATH = re.compile(r"[\w./+-]+", re.ASCII)
START_LAUNCHER = "import sys; sys.path.append(sys.argv[1]); from workers.sandbox.landlock.launcher import main; main()"


def folders_parent() -> Path:
    """Return where this user's roles keep their commands' folders.

    A command sees its folder's real path, so that has to be short and plain, and must not lead through MISSION_HOME.
    """
    places = filter(None, [os.environ.get("TMPDIR"), "/var/tmp"])
    place = next((each for each in places if os.access(each, os.W_OK | os.X_OK)), "/tmp")
    return Path(place).resolve() / f"mission-work-{os.getuid()}"


def make_folders_parent() -> Path:
    parent, remedy = folders_parent(), "set TMPDIR to a folder of yours"
    try:
        parent.mkdir(mode=0o700, exist_ok=True)
        status = parent.lstat()
    except OSError as error:
        raise Refused(f"can't make {parent}: {error.strerror}; {remedy}") from None
    if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.getuid() or status.st_mode & 0o077:
        raise Refused(f"{parent} is not a private folder of yours; remove it, or {remedy}")
    return parent


class Launcher:
    """The connection to the process that forks supervisors. A role's slots inherit it, and so share one process."""

    def __init__(self) -> None:
        self._requests: socket.socket | None = None

    def send(self, descriptors: Sequence[int]) -> None:
        if self._requests:
            with suppress(ConnectionError):
                socket.send_fds(self._requests, [b"."], descriptors)
                return
        ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        with theirs:
            command = [sys.executable, "-I", "-S", "-X", "utf8", "-c", START_LAUNCHER, str(Path(__file__).parents[3])]
            quiet = subprocess.DEVNULL
            process = subprocess.Popen(
                command, cwd="/", env={}, stdin=theirs.fileno(), stdout=quiet, stderr=quiet, start_new_session=True
            )
        threading.Thread(target=process.wait, daemon=True).start()
        self._requests = ours
        socket.send_fds(ours, [b"."], descriptors)


LAUNCHER = Launcher()


@dataclass
class Landlock:
    view: HostView
    limits: Limits
    # Whether its commands come from another machine's mission, which may neither have the network nor hide a path here.
    foreign: bool = False
    name: Final = "landlock"

    def with_mounts(self, tools: Iterable[Path] = (), data: Iterable[Path] = ()) -> "Landlock":
        return replace(self, view=self.view.with_mounts(tools, data))

    def path_of(self, folder: Folder) -> Path:
        return folder.root.parent.resolve() / folder.root.name

    def prefix_of(self, prefix: Path) -> Path:
        if os.pathsep in str(real := prefix.resolve()):
            raise Unsupported("under Landlock no environment can be on the PATH, as MISSION_HOME has a colon in it")
        return real

    def run(self, command: Command) -> int:
        return run_or_blame(self._run, command)

    def _run(self, command: Command) -> int:
        if (abi := landlock.abi()) < landlock.ABI:
            has = f"version {abi} of Landlock" if abi else "no Landlock, or it is turned off"
            raise NotStarted(f"this kernel has {has}, and the sandbox needs version {landlock.ABI}, from Linux 6.7")
        if not PLAIN_PATH.fullmatch(root := str(self.path_of(command.folder))):
            raise NotStarted(f"a command can't work in {root}; set TMPDIR to a path with no spaces or marks")
        command = replace(command, network=False, proxy=None, private=()) if self.foreign else command
        self.view = self.view.current()
        self.view.require_whole()
        with ExitStack() as held:
            try:
                _copy_mounted(command.folder)
                launch = self._launch(command, held)
                supervisor, sinks = _start(launch, command, held)
            except OSError as error:
                raise NotStarted(f"the sandbox could not start: {error.strerror}") from None
            said = bytearray()
            check_limits = partial(self._enforce, said)
            try:
                read_until_closed({**sinks, supervisor.fileno(): said.extend}, command, check_limits)
            except ConnectionError:
                # The supervisor has gone without reading what to run.
                raise NotStarted("the sandbox could not start") from None
        return _exit_code(_parse(said), command.stderr or command.stdout)

    def _launch(self, command: Command, held: ExitStack) -> Launch:
        view, root, port = self.view, self.path_of(command.folder), None
        of_proxy: Mapping[str, str] = {}
        if command.proxy:
            listener = held.enter_context(socket.create_server(("127.0.0.1", 0), backlog=4096))
            held.enter_context(command.proxy.serving(listener))
            of_proxy = command.proxy.variables(port := listener.getsockname()[1])
        if whole := next((path for path in view.shown.values() if path.parts[1:2] in ((), ("proc",))), None):
            raise Unsupported(
                f"Landlock can't show {whole} without the host's other processes; take it out of `mounts`"
            )
        hidden = view.hidden(command.private).values()
        # The Python may itself lie in a hidden folder, as a project's virtualenv does.
        pythons = [os.path.realpath(each) for each in (sys.prefix, sys.base_prefix) if hidden]
        prefix = [str(self.prefix_of(command.prefix))] if command.prefix else []
        variables = surroundings.variables(command, self, of_proxy)
        return Launch(
            script=command.script,
            variables={**surroundings.defaults(command), **command.variables, **variables},
            root=str(root),
            writable=[str(root), *(prefix if command.builds_prefix else [])],
            readable=[*map(str, view.shown.values()), *pythons, *prefix],
            hidden=list(map(str, hidden)),
            links=[*map(str, view.shown), *map(str, view.links)],
            replaced=_replaced_files(variables["HOME"], command.network),
            network=command.network,
            proxy_port=port,
        )

    def _enforce(self, said: bytearray) -> None:
        if supervisor := _parse(said).get("pid"):
            enforce(self.limits, [Path(f"/proc/{pid}") for pid in descendants(supervisor)])


def _copy_mounted(folder: Folder) -> None:
    """Put copies where another sandbox would mount. A link to the cache would not do for `tar` or `find -type f`."""
    for top, mounted in (("work", folder.mounted), ("home", folder.mounted_in_home)):
        while mounted:
            path, source = next(iter(mounted.items()))
            make_room(folder.root, f"{top}/{path}")
            (target := folder.root / top / path).parent.mkdir(parents=True, exist_ok=True)
            if source.is_dir():
                shutil.copytree(source, target, symlinks=True)
            else:
                shutil.copy2(source, target)
                target.chmod(source.stat().st_mode & 0o555)
            del mounted[path]


def _replaced_files(home: str, has_network: bool) -> dict[str, str]:
    files = {}
    with suppress(OSError):
        files["/etc/passwd"] = os.fsdecode(surroundings.passwd(Path("/etc/passwd").read_bytes(), home))
    if not has_network:
        # The command has no IPv6, so `localhost` must not lead there.
        files["/etc/hosts"] = f"127.0.0.1 localhost {socket.gethostname()}\n"
    return {os.path.realpath(path): text for path, text in files.items()}


def _start(launch: Launch, command: Command, held: ExitStack) -> tuple[socket.socket, dict[int, Sink]]:
    """Return the socket to the new supervisor, and the pipes' sinks. When `held` closes, no process is left."""
    supervisor, theirs = socket.socketpair()
    held.enter_context(supervisor)
    sinks, outputs = {}, []
    with ExitStack() as passed_on:
        passed_on.enter_context(theirs)
        stdin = command.stdin or passed_on.enter_context(Path(os.devnull).open("rb"))
        for sink in (command.stdout, *([command.stderr] if command.stderr else [])):
            reader, writer = os.pipe()
            held.callback(os.close, reader)
            passed_on.callback(os.close, writer)
            sinks[reader] = sink
            outputs.append(writer)
        LAUNCHER.send([theirs.fileno(), stdin.fileno(), outputs[0], outputs[-1]])
    held.callback(_end, supervisor)
    # Secrets go this way, since anyone on the host can read a process's arguments.
    supervisor.sendall(json.dumps(launch._asdict()).encode() + b"\n")
    return supervisor, sinks


def _end(supervisor: socket.socket) -> None:
    """Have the supervisor kill whatever still runs, and wait until it has exited."""
    with suppress(OSError):
        supervisor.shutdown(socket.SHUT_WR)
        while supervisor.recv(4096):
            pass


def _parse(said: bytearray) -> dict[str, Any]:
    return {name: value for line in said.split(b"\n")[:-1] for name, value in json.loads(line).items()}


def _exit_code(said: dict[str, Any], errors: Sink) -> int:
    if "error" in said and "pid" not in said:
        raise NotStarted(f"the sandbox could not start: {said['error']}")
    if "error" in said:
        raise NoSandbox(f"the sandbox stopped, as {said['error']}")
    # No command can signal its supervisor.
    if "status" not in said:
        raise HostFault("the sandbox was killed from outside")
    if (code := os.waitstatus_to_exitcode(said["status"])) < 0:
        # As a shell around it would.
        if -code not in (signal.SIGINT, signal.SIGPIPE):
            errors(f"{signal.strsignal(-code)}\n".encode())
        code = 128 - code
    if code and said["lacked"]:
        lacked = "; ".join(said["lacked"])
        errors(f"\nIt tried what the Landlock sandbox doesn't give, and bubblewrap does: {lacked}.\n".encode())
    return code
