"""Landlock, the part of Linux by which a process gives up access to files and TCP ports."""

import os
import stat
import struct

from mission.system.linux import system_call

# Nothing of a later version is used, so a ruleset means the same on every kernel that has this one.
ABI = 4
# These three have the same numbers on every architecture.
CREATE_RULESET, ADD_RULE, RESTRICT_SELF = 444, 445, 446
ASK_VERSION, PATH_BENEATH = 1, 1

EXECUTE, WRITE_FILE, READ_FILE, READ_DIR = 1 << 0, 1 << 1, 1 << 2, 1 << 3
MAKE_CHAR, MAKE_BLOCK, TRUNCATE = 1 << 6, 1 << 11, 1 << 14
EVERY_RIGHT = (TRUNCATE << 1) - 1
OF_FILES = EXECUTE | WRITE_FILE | READ_FILE | TRUNCATE
BIND_AND_CONNECT = 0b11

READ = EXECUTE | READ_FILE | READ_DIR
WRITE = EVERY_RIGHT & ~(MAKE_CHAR | MAKE_BLOCK)


def abi() -> int:
    """Return the kernel's version of Landlock, or 0 if it has none or it is turned off."""
    try:
        return system_call(CREATE_RULESET, None, 0, ASK_VERSION)
    except OSError:
        return 0


class Ruleset:
    """Denies every use of a file that no rule allows."""

    def __init__(self, denies_tcp: bool) -> None:
        handled = struct.pack("QQ", EVERY_RIGHT, BIND_AND_CONNECT if denies_tcp else 0)
        self._descriptor = system_call(CREATE_RULESET, handled, len(handled), 0)

    def allow(self, descriptor: int, rights: int) -> None:
        """Allow these uses of an open file, or of an open folder and all that is under it."""
        rights = rights if stat.S_ISDIR(os.fstat(descriptor).st_mode) else rights & OF_FILES
        system_call(ADD_RULE, self._descriptor, PATH_BENEATH, struct.pack("=Qi", rights, descriptor), 0)

    def enforce(self) -> None:
        """Restrict this thread and all that it starts, for good. It has to have dropped its privileges."""
        system_call(RESTRICT_SELF, self._descriptor, 0)
        os.close(self._descriptor)
