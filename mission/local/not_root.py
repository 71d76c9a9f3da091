"""`python -m mission.local.not_root COMMAND` lets root run Postgres where there is no user namespace.

As in one, the command has no capabilities, takes itself and root's folders to be nobody's, and makes files that are
root's. Really becoming another user would need a second user, the right to switch, and a way into root's home.
"""

import ctypes
import os
import socket
import struct
import sys
import threading
from contextlib import suppress

from mission.system import seccomp
from mission.system.linux import die_with_parent, drop_privileges, system_call

NOBODY = 65534
OF_THE_USER = ("getuid", "geteuid")
# The argument that holds the path. The next one gets the answer.
OF_A_FILE = {"stat": 0, "newfstatat": 1}
OWNER_OFFSET = {"x86_64": 28, "aarch64": 24}


def _answer(call: seccomp.Call) -> None:
    at = next((index for name, index in OF_A_FILE.items() if seccomp.number(name) == call.number), None)
    if at is None:
        return call.succeed(NOBODY)
    # Postgres asks who owns its data folder, by the absolute path.
    if not (path := call.read_path(call.arguments[at])).startswith("/") or not os.path.isdir(path):  # noqa: PTH112
        return call.proceed()
    machine, arguments = os.uname().machine, list[object](call.arguments)
    arguments[at : at + 2] = os.fsencode(path), (status := ctypes.create_string_buffer(seccomp.STAT_BYTES[machine]))
    system_call(call.number, *arguments)
    if struct.unpack_from("I", status, OWNER_OFFSET[machine]) == (0,):
        struct.pack_into("I", status, OWNER_OFFSET[machine], NOBODY)
    call.write(call.arguments[at + 1], status.raw)
    return call.succeed()


def _serve(listener: seccomp.Listener) -> None:
    for call in listener:
        call.answer(_answer)


def run(command: list[str]) -> int:
    rules = [seccomp.Rule(name, seccomp.NOTIFY) for name in (*OF_THE_USER, *OF_A_FILE)]
    program = seccomp.build_filter(seccomp.ALLOW, rules)
    drop_privileges()
    ours, theirs = socket.socketpair()
    if not (child := os.fork()):
        try:
            ours.close()
            die_with_parent()
            seccomp.install(program, theirs)
            os.execvp(command[0], command)
        except OSError as error:
            print(f"{command[0]}: {error.strerror}", file=sys.stderr, flush=True)
        os._exit(127)
    theirs.close()
    with suppress(OSError):
        threading.Thread(target=_serve, args=[seccomp.Listener(ours)], daemon=True).start()
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    return code if code >= 0 else 128 - code


if __name__ == "__main__":
    try:
        os._exit(run(sys.argv[1:]))
    except OSError as error:
        sys.exit(f"Postgres won't run as root, and {error.strerror}; run Mission as another user")
