"""The sandbox that runs a command under bubblewrap, in new namespaces and with no capabilities."""

import errno
import json
import os
import re
import selectors
import signal
import subprocess
import sys
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import psutil

from mission.config.operator_file import Limits
from mission.domain.paths import with_parents
from workers.interrupt import Stopped, TimedOut
from workers.sandbox import proxy_listener
from workers.sandbox.host_view import HostView
from workers.sandbox.interface import PREFIX, Command, NoSandbox, OverLimit, Sink
from workers.scratch import Folder, Scratch

ROOT = "/run/mission"
HOME = f"{ROOT}/home"
# Last on the PATH, so that code under test can't put a program of its own in place of the system's.
HOME_PROGRAMS = (".local/bin", ".cargo/bin", "go/bin")
# `uv run` builds the project again in each new folder, and without this would not take what it needs from its cache.
OFFLINE = {"UV_OFFLINE": "1"}
POLL_SECONDS = 0.1
LIMIT_CHECK_SECONDS = 0.25
ISOLATION = (
    *("--unshare-user", "--unshare-pid", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup-try", "--cap-drop", "ALL"),
    *("--new-session", "--die-with-parent", "--as-pid-1", "--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"),
)
# This shell is the namespace's first process. When it exits the kernel kills the rest, before bubblewrap can return.
# It offers the command to the kernel as the first thing to kill, should the host run out of memory between two checks.
FIRST_PROCESS = 'echo 1000 2>/dev/null >/proc/self/oom_score_adj; bash -e -o pipefail -c "$0"; exit $?'
REMEDY = "`mission doctor` names the remedy"
SHARE_OF_MEMORY = 0.8
# What is written to these is held in memory.
IN_MEMORY = ("tmp", "dev")


@dataclass
class Bubblewrap:
    program: Path | None
    view: HostView
    scratch: Scratch
    limits: Limits
    # Whether its commands come from another machine's mission, which may neither have the network nor hide a path here.
    foreign: bool = False

    def with_mounts(self, tools: Iterable[Path] = (), data: Iterable[Path] = ()) -> "Bubblewrap":
        return replace(self, view=HostView.of([*tools, *self.view.mounts], self.view.private, list(data)))

    def path_of(self, folder: Folder) -> Path:
        return Path(ROOT)

    def run(self, command: Command) -> int:
        if self.program is None:
            raise NoSandbox(f"bubblewrap is not installed; {REMEDY}")
        command = replace(command, network=False, proxy=None, private=()) if self.foreign else command
        _require_mount_points(command.folder)
        self.view = self.view.current()
        status_reader, status_writer = os.pipe()
        options = [*ISOLATION, *(() if command.network else ("--unshare-net",)), "--json-status-fd", str(status_writer)]
        search_path = os.pathsep.join([self.view.search_path, *(f"{HOME}/{each}" for each in HOME_PROGRAMS)])
        if command.prefix:
            options += ["--bind" if command.builds_prefix else "--ro-bind", str(command.prefix), PREFIX]
            search_path = search_path if command.builds_prefix else f"{PREFIX}/bin:{search_path}"
        own = {"PATH": search_path, "HOME": HOME, "TMPDIR": f"{ROOT}/tmp", "LANG": "C.UTF-8"}
        with open(status_reader, "rb", buffering=0) as status_pipe, ExitStack() as held:  # noqa: PTH123
            try:
                # The key changes with the settings, such as the name servers. What is deeper is seen after a restart.
                key = str(hash(tuple(place.exists() and place.stat().st_ctime_ns for place in self.view.etc)))
                etc = held.enter_context(self.scratch.cached("etc", key, self._copy_etc, command.stop, most=4))
                options += self._mount_options(command.folder, command.private, etc)
                listening = proxy_listener.prepare(command, held)
                environment = {**command.environment, **listening.variables, **own}
                # In bubblewrap's own environment, a variable such as LD_PRELOAD would take effect on the host.
                for name in sorted(command.variables.keys() - environment.keys()):
                    options += ["--setenv", name, command.variables[name]]
                first = [*listening.launcher, "/bin/sh", "-c", FIRST_PROCESS, command.script]
                # Secrets go in the environment, since anyone on the host can read a process's arguments.
                process = subprocess.Popen(
                    [self.program, *options, "--chdir", f"{ROOT}/work", *first],
                    env={**({} if command.network or command.proxy else OFFLINE), **environment},
                    stdin=command.stdin or subprocess.DEVNULL,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.PIPE if command.stderr else subprocess.STDOUT,
                    pass_fds=[status_writer, *listening.descriptors],
                    start_new_session=True,
                )
            except OSError as error:
                raise NoSandbox(f"the sandbox could not start: {error.strerror}") from None
            finally:
                os.close(status_writer)
            status = bytearray()
            with process:
                try:
                    listening.serve()
                    sinks = {status_pipe: status.extend, process.stdout: command.stdout, process.stderr: command.stderr}
                    open_sinks = {pipe.fileno(): sink for pipe, sink in sinks.items() if pipe and sink}
                    self._read_until_exit(open_sinks, status, command)
                except BaseException:
                    _kill(process, _parse_status(status).get("child-pid"))
                    raise
        if (code := _parse_status(status).get("exit-code")) is None:
            raise NoSandbox(f"the sandbox could not start, or was killed from outside; {REMEDY}")
        return code

    def _copy_etc(self, into: Path) -> None:
        """Copy the many small settings into one folder, since each mount slows a launch."""
        (into / "etc").mkdir()
        sources = [place for place in self.view.etc if place.exists()]
        command: list[str | Path] = ["/bin/cp", "-RH", "--parents", *sources, into]
        errors = subprocess.run(command, capture_output=True, text=True, env={"LC_ALL": "C"}).stderr if sources else ""
        # What it may not read, a command couldn't have read either.
        if faults := [line for line in errors.splitlines() if not line.endswith("Permission denied")]:
            raise OSError(errno.EIO, faults[0])
        _move_home(into / "etc/passwd")
        # Only `setup` gets the host's, which may hold passwords. Maven refuses the empty file that its mount leaves.
        if (into / "etc/maven").is_dir():
            (into / "etc/maven/settings.xml").write_text("<settings/>\n")

    def _mount_options(self, folder: Folder, private: Sequence[str], etc_copy: Path) -> list[str]:
        view, copied, hidden = self.view, set(self.view.etc), self.view.hidden(private)
        # Sorted below, so that a folder comes before what is in it, and a mount before its cover.
        steps = [(at, 0, ["--ro-bind", str(real)]) for at, real in view.shown.items() if at not in copied]
        # Writable only until the mounts under it have their places.
        steps += [(Path("/etc"), 0, ["--bind", f"{etc_copy}/etc"])] if copied else []
        steps += [(at, 0, ["--symlink", str(target)]) for at, target in view.links.items()]
        steps += [(at, 1, ["--tmpfs"] if real.is_dir() else ["--ro-bind", "/dev/null"]) for at, real in hidden.items()]
        # The Python may itself lie in a hidden folder, as a project's virtualenv does.
        pythons = {Path(sys.prefix), Path(sys.base_prefix)}
        steps += [(at, 0, ["--ro-bind", str(at)]) for at in pythons if any(each in at.parents for each in hidden)]
        stored = {f"{ROOT}/work/{at}": real for at, real in folder.mounted.items()}
        stored |= {f"{HOME}/{at}": real for at, real in folder.mounted_in_home.items()}
        return [
            *(word for at, _, option in sorted(steps) for word in (*option, str(at))),
            *(("--remount-ro", "/etc") if copied else ()),
            *("--bind", str(folder.root), ROOT),
            *(word for at, real in stored.items() for word in ("--ro-bind", str(real), at)),
            *("--remount-ro", "/"),
        ]

    def _read_until_exit(self, sinks: Mapping[int, Sink], status: bytearray, command: Command) -> None:
        deadline, checked = time.monotonic() + command.seconds, time.monotonic()
        with selectors.DefaultSelector() as selector:
            for descriptor in sinks:
                selector.register(descriptor, selectors.EVENT_READ)
            while selector.get_map():
                if command.stop.requested:
                    raise Stopped
                if time.monotonic() > deadline:
                    raise TimedOut
                if time.monotonic() > checked + LIMIT_CHECK_SECONDS:
                    if first_pid := _parse_status(status).get("child-pid"):
                        _enforce(self.limits, first_pid)
                    checked = time.monotonic()
                for key, _ in selector.select(POLL_SECONDS):
                    if data := os.read(key.fd, 2**16):
                        sinks[key.fd](data)
                    else:
                        selector.unregister(key.fd)


def _require_mount_points(folder: Folder) -> None:
    """Refuse a link that an earlier command left on the way to a mount. bubblewrap would follow it, on the host."""
    for path in [*(f"work/{at}" for at in folder.mounted), *(f"home/{at}" for at in folder.mounted_in_home)]:
        if any((folder.root / each).is_symlink() for each in with_parents(path)):
            raise NoSandbox(f"an earlier command put a link on the way to `{path.partition('/')[2]}`")


def _move_home(passwd: Path) -> None:
    """Make a copy of /etc/passwd agree with HOME, which Java and ssh don't read."""
    users = [line.split(b":") for line in passwd.read_bytes().splitlines()] if passwd.exists() else []
    uid, gid = str(os.getuid()).encode(), str(os.getgid()).encode()
    name = next((user[0] for user in users if user[2:3] == [uid]), b"mission")
    others = [user for user in users if user[2:3] != [uid]]
    own = [name, b"x", uid, gid, b"", HOME.encode(), b"/bin/bash"]
    passwd.unlink(missing_ok=True)
    passwd.write_bytes(b"".join(b":".join(user) + b"\n" for user in [own, *others]))


def _parse_status(status: bytearray) -> dict[str, int]:
    # bubblewrap writes a line in pieces, so the last may be unfinished.
    return {name: value for line in status.split(b"\n")[:-1] for name, value in json.loads(line).items()}


def _kill(process: subprocess.Popen[bytes], first_pid: int | None) -> None:
    """Kill the first process if it is known: bubblewrap then returns only when the whole tree is gone."""
    if process.poll() is None:
        with suppress(ProcessLookupError):
            os.kill(first_pid, signal.SIGKILL) if first_pid else os.killpg(process.pid, signal.SIGKILL)


def _enforce(limits: Limits, first_pid: int) -> None:
    """Raise OverLimit if the sandbox is over a limit. This polls /proc, as few users may make a cgroup."""
    inside, own = Path(f"/proc/{first_pid}/root"), Path("/proc").stat().st_dev
    with suppress(OSError):
        # Until the sandbox is made, this is still the host's.
        if (inside / "proc").stat().st_dev == own:
            return
        processes = [path for path in (inside / "proc").iterdir() if path.name.isdigit()]
        if len(processes) > limits.processes:
            raise _over_limit(f"{limits.processes:,} processes", "processes")
        most = limits.memory or int(psutil.virtual_memory().total * SHARE_OF_MEMORY)
        disks = (os.statvfs(inside / name) for name in IN_MEMORY)
        room = most - sum((disk.f_blocks - disk.f_bfree) * disk.f_frsize for disk in disks)
        # The first count is quick, but counts shared pages once for each process. The second confirms it.
        counts = {"status": "RssAnon|RssShmem", "smaps_rollup": "Pss_Anon|Pss_Shmem"}
        if all(_memory_bytes(processes, file, fields) > room for file, fields in counts.items()):
            raise _over_limit(f"{most / 2**20:,.0f} MiB of memory", "memory")


def _memory_bytes(processes: list[Path], file: str, fields: str) -> int:
    total = 0
    for process in processes:
        with suppress(OSError):
            text = (process / file).read_text(errors="replace")
            total += sum(map(int, re.findall(rf"^(?:{fields}):\s+(\d+) kB", text, re.MULTILINE))) * 1024
    return total


def _over_limit(limit: str, key: str) -> OverLimit:
    remedy = f"the operator can raise `{key}` under [limits] in the MISSION_CONFIG file"
    return OverLimit(f"it took more than {limit}; {remedy}")
