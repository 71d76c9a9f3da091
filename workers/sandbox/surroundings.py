"""The variables and the user that a command has in either kind of sandbox."""

import os
from collections.abc import Mapping

from workers.sandbox.interface import Command, Sandbox

# Last on the PATH, so that code under test can't put a program of its own in place of the system's.
HOME_PROGRAMS = (".local/bin", ".cargo/bin", "go/bin")


def defaults(command: Command) -> dict[str, str]:
    """Return the variables that a mission may set otherwise."""
    # `uv run` builds the project again in each new folder, and only with this takes what it needs from its cache.
    return {} if command.network or (command.proxy and command.proxy.reaches_hosts) else {"UV_OFFLINE": "1"}


def variables(command: Command, sandbox: Sandbox, of_proxy: Mapping[str, str]) -> dict[str, str]:
    """Return the variables that a mission can't replace."""
    root = sandbox.path_of(command.folder)
    first = [f"{sandbox.prefix_of(command.prefix)}/bin"] if command.prefix and not command.builds_prefix else []
    search_path = [*first, sandbox.view.search_path, *(f"{root}/home/{each}" for each in HOME_PROGRAMS)]
    own = {"PATH": os.pathsep.join(search_path), "HOME": f"{root}/home", "TMPDIR": f"{root}/tmp", "LANG": "C.UTF-8"}
    return {**command.environment, **of_proxy, **own}


def passwd(of_host: bytes, home: str, user_id: int | None = None, group_id: int | None = None) -> bytes:
    """Make /etc/passwd agree with HOME, which Java and ssh don't read."""
    users = [line.split(b":") for line in of_host.splitlines()]
    uid, gid = str(user_id or os.getuid()).encode(), str(group_id or os.getgid()).encode()
    name = next((user[0] for user in users if user[2:3] == [uid] and int(uid) == os.getuid()), b"mission")
    others = [user for user in users if user[2:3] != [uid]]
    own = [name, b"x", uid, gid, b"", os.fsencode(home), b"/bin/bash"]
    return b"".join(b":".join(user) + b"\n" for user in [own, *others])


def group(of_host: bytes, group_id: int) -> bytes:
    """Give the command's group a name, if it has none."""
    is_named = any(line.split(b":")[2:3] == [b"%d" % group_id] for line in of_host.splitlines())
    return of_host if is_named else b"mission:x:%d:\n%s" % (group_id, of_host)
