"""Gives a command a few small segments of System V shared memory. Postgres can't start without one.

The host has one table of segments. So the command's keys are kept here, and it may name only the ids made for it.
"""

import ctypes
import errno
import struct
from typing import NamedTuple

from mission.system import seccomp
from mission.system.linux import system_call
from mission.system.seccomp import Call, integer
from workers.sandbox.landlock.processes import Handlers

IPC_PRIVATE, IPC_CREAT, IPC_EXCL = 0, 0o1000, 0o2000
IPC_RMID, IPC_STAT, SHM_RDONLY = 0, 2, 0o10000
# Of `shmid64_ds`, on 64-bit x86 and Arm.
STATUS_BYTES, ATTACHES_OFFSET = 112, 88
# Segments count against no limit on memory, and the host has few.
LARGEST_BYTES, MOST_SEGMENTS = 2**20, 64


class Segment(NamedTuple):
    key: int
    size: int
    # Where the supervisor has it attached.
    address: int


def _call(name: str, *arguments: object) -> int:
    return system_call(seccomp.number(name), *arguments)


class SharedMemory:
    def __init__(self, lacked: set[str]) -> None:
        self._lacked = lacked
        self._segments: dict[int, Segment] = {}

    def handlers(self) -> Handlers:
        return {"shmget": self._get, "shmat": self._attach, "shmdt": Call.proceed, "shmctl": self._control}

    def _get(self, call: Call) -> None:
        key, size, flags = integer(call.arguments[0]), call.arguments[1], call.arguments[2]
        for number, segment in self._segments.items():
            if key == segment.key != IPC_PRIVATE:
                if flags & IPC_CREAT and flags & IPC_EXCL:
                    return call.fail(errno.EEXIST)
                return call.succeed(number) if size <= segment.size else call.fail(errno.EINVAL)
        if key != IPC_PRIVATE and not flags & IPC_CREAT:
            return call.fail(errno.ENOENT)
        if size > LARGEST_BYTES or len(self._segments) >= MOST_SEGMENTS:
            self._lacked.add("much System V shared memory")
            return call.fail(errno.ENOSPC)
        number = _call("shmget", IPC_PRIVATE, size, IPC_CREAT | 0o600)
        try:
            self._segments[number] = Segment(key, size, _call("shmat", number, 0, SHM_RDONLY))
        finally:
            # It now goes when the last process lets go of it, however that ends. Linux still lets others attach.
            _call("shmctl", number, IPC_RMID, 0)
        return call.succeed(number)

    def _attach(self, call: Call) -> None:
        call.proceed() if integer(call.arguments[0]) in self._segments else call.fail(errno.EINVAL)

    def _control(self, call: Call) -> None:
        number, command = map(integer, call.arguments[:2])
        if number not in self._segments or command not in (IPC_RMID, IPC_STAT):
            return call.fail(errno.EINVAL)
        if command == IPC_RMID:
            return call.succeed(_call("shmdt", self._segments.pop(number).address))
        _call("shmctl", number, IPC_STAT, status := ctypes.create_string_buffer(STATUS_BYTES))
        # Postgres takes a segment that anyone has attached for a server that still runs.
        struct.pack_into("Q", status, ATTACHES_OFFSET, struct.unpack_from("Q", status, ATTACHES_OFFSET)[0] - 1)
        call.write(call.arguments[2], status.raw)
        return call.succeed()
