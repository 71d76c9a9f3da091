"""The sandbox that runs a command under bubblewrap, in new namespaces and with no capabilities."""

import errno
import json
import os
import signal
import subprocess
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Final

from mission.config.operator_file import Limits
from mission.domain.outages import HostFault
from mission.domain.paths import with_parents
from mission.local import programs
from workers.folders import Folder
from workers.sandbox import proxy_listener, surroundings
from workers.sandbox.host_view import HostView
from workers.sandbox.interface import Command, NoSandbox, NotStarted
from workers.sandbox.starting import run_or_blame
from workers.sandbox.watching import enforce, read_until_closed
from workers.scratch import Scratch

ROOT = "/run/mission"
HOME = f"{ROOT}/home"
PREFIX = "/run/environment"
ISOLATION = (
    *("--unshare-user", "--unshare-pid", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup-try", "--cap-drop", "ALL"),
    *("--new-session", "--die-with-parent", "--as-pid-1", "--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"),
)
# This shell is the namespace's first process. When it exits the kernel kills the rest, before bubblewrap can return.
# It offers the command to the kernel as the first thing to kill, should the host run out of memory between two checks.
FIRST_PROCESS = 'echo 1000 2>/dev/null >/proc/self/oom_score_adj; bash -e -o pipefail -c "$0"; exit $?'
# What is written to these is held in memory.
IN_MEMORY = ("tmp", "dev")
# A root worker's commands are this user. A program that finds itself root expects powers that it wouldn't have, as tar
# does, or refuses to run, as Postgres and Chromium do.
NOT_ROOT = 1000
# What cp may not read, a command couldn't have read either. A file that a package manager removes during the copy
# changes its folder's time, so the next command gets a new copy.
HARMLESS = ("Permission denied", "No such file or directory")


@dataclass
class Bubblewrap:
    program: Path | None
    view: HostView
    scratch: Scratch
    limits: Limits
    # Whether its commands come from another machine's mission, which may neither have the network nor hide a path here.
    foreign: bool = False
    name: Final = "bubblewrap"

    def with_mounts(self, tools: Iterable[Path] = (), data: Iterable[Path] = ()) -> "Bubblewrap":
        return replace(self, view=self.view.with_mounts(tools, data))

    def path_of(self, folder: Folder) -> Path:
        return Path(ROOT)

    def prefix_of(self, prefix: Path) -> Path:
        return Path(PREFIX)

    def run(self, command: Command) -> int:
        return run_or_blame(self._run, command)

    def _run(self, command: Command) -> int:
        if self.program is None:
            raise NotStarted("bubblewrap is not installed")
        if not self.program.exists():
            # The user's cache was cleaned, and the role may have fetched it again since.
            self.program = programs.find("bwrap") or self.program
        command = replace(command, network=False, proxy=None, private=()) if self.foreign else command
        _require_mount_points(command.folder)
        self.view = self.view.current()
        self.view.require_whole()
        status_reader, status_writer = os.pipe()
        options = [*ISOLATION, *(() if command.network else ("--unshare-net",)), "--json-status-fd", str(status_writer)]
        options += [] if os.getuid() else ["--uid", str(NOT_ROOT), "--gid", str(NOT_ROOT)]
        if command.prefix:
            options += ["--bind" if command.builds_prefix else "--ro-bind", str(command.prefix), PREFIX]
        with open(status_reader, "rb", buffering=0) as status_pipe, ExitStack() as held:  # noqa: PTH123
            try:
                # The key changes with the settings, such as the name servers. What is deeper is seen after a restart.
                key = str(hash(tuple(map(_changed_ns, self.view.etc))))
                etc = held.enter_context(self.scratch.cached("etc", key, self._copy_etc, command.stop, most=4))
                options += self._mount_options(command.folder, command.private, etc)
                listening = proxy_listener.prepare(command, held)
                environment = surroundings.variables(command, self, listening.variables)
                # In bubblewrap's own environment, a variable such as LD_PRELOAD would take effect on the host.
                for name in sorted(command.variables.keys() - environment.keys()):
                    options += ["--setenv", name, command.variables[name]]
                first = [*listening.launcher, "/bin/sh", "-c", FIRST_PROCESS, command.script]
                # Secrets go in the environment, since anyone on the host can read a process's arguments.
                process = subprocess.Popen(
                    [self.program, *options, "--chdir", f"{ROOT}/work", *first],
                    env={**surroundings.defaults(command), **environment},
                    stdin=command.stdin or subprocess.DEVNULL,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.PIPE if command.stderr else subprocess.STDOUT,
                    pass_fds=[status_writer, *listening.descriptors],
                    start_new_session=True,
                )
            except OSError as error:
                raise NotStarted(f"the sandbox could not start: {error.strerror}") from None
            finally:
                os.close(status_writer)
            status = bytearray()
            with process:
                try:
                    listening.serve()
                    sinks = {status_pipe: status.extend, process.stdout: command.stdout, process.stderr: command.stderr}
                    open_sinks = {pipe.fileno(): sink for pipe, sink in sinks.items() if pipe and sink}
                    read_until_closed(open_sinks, command, partial(_enforce, self.limits, status))
                except BaseException:
                    _kill(process, _parse_status(status).get("child-pid"))
                    raise
        if (code := _parse_status(status).get("exit-code")) is not None:
            return code
        # No command can signal bubblewrap, which is outside its namespace.
        if process.returncode < 0:
            raise HostFault("the sandbox was killed from outside")
        raise NotStarted("the sandbox could not start")

    def _copy_etc(self, into: Path) -> None:
        """Copy the many small settings into one folder, since each mount slows a launch."""
        (into / "etc").mkdir()
        sources = [place for place in self.view.etc if place.exists()]
        command: list[str | Path] = ["/bin/cp", "-RH", "--parents", *sources, into]
        errors = subprocess.run(command, capture_output=True, text=True, env={"LC_ALL": "C"}).stderr if sources else ""
        if faults := [line for line in errors.splitlines() if not line.endswith(HARMLESS)]:
            raise OSError(errno.EIO, faults[0])
        uid, gid = (os.getuid(), os.getgid()) if os.getuid() else (NOT_ROOT, NOT_ROOT)
        _rewrite(into / "etc/passwd", lambda users: surroundings.passwd(users, HOME, uid, gid))
        _rewrite(into / "etc/group", lambda groups: surroundings.group(groups, gid))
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
        steps += [(at, 0, ["--dev-bind", str(at.resolve())]) for at in view.devices]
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


def _changed_ns(path: Path) -> int | None:
    try:
        return path.stat().st_ctime_ns
    except OSError:
        return None


def _rewrite(file: Path, change: Callable[[bytes], bytes]) -> None:
    text = file.read_bytes() if file.exists() else b""
    file.unlink(missing_ok=True)
    file.write_bytes(change(text))


def _require_mount_points(folder: Folder) -> None:
    """Refuse a link that an earlier command left on the way to a mount. bubblewrap would follow it, on the host."""
    for path in [*(f"work/{at}" for at in folder.mounted), *(f"home/{at}" for at in folder.mounted_in_home)]:
        if any((folder.root / each).is_symlink() for each in with_parents(path)):
            raise NoSandbox(f"an earlier command put a link on the way to `{path.partition('/')[2]}`")


def _parse_status(status: bytearray) -> dict[str, int]:
    # bubblewrap writes a line in pieces, so the last may be unfinished.
    return {name: value for line in status.split(b"\n")[:-1] for name, value in json.loads(line).items()}


def _kill(process: subprocess.Popen[bytes], first_pid: int | None) -> None:
    """Kill the first process if it is known: bubblewrap then returns only when the whole tree is gone."""
    if process.poll() is None:
        with suppress(ProcessLookupError):
            os.kill(first_pid, signal.SIGKILL) if first_pid else os.killpg(process.pid, signal.SIGKILL)


def _enforce(limits: Limits, status: bytearray) -> None:
    if first_pid := _parse_status(status).get("child-pid"):
        inside = Path(f"/proc/{first_pid}/root")
        with suppress(OSError):
            # Until the sandbox is made, this is still the host's.
            if (inside / "proc").stat().st_dev != Path("/proc").stat().st_dev:
                processes = [path for path in (inside / "proc").iterdir() if path.name.isdigit()]
                disks = (os.statvfs(inside / name) for name in IN_MEMORY)
                enforce(limits, processes, sum((disk.f_blocks - disk.f_bfree) * disk.f_frsize for disk in disks))
