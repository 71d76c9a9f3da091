"""seccomp: builds a filter of system calls with libseccomp, and answers the calls that the filter hands over.

See seccomp(2) and seccomp_unotify(2).
"""

import ctypes
import errno
import fcntl
import mmap
import os
import select
import socket
import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from mission.system.linux import LIBC, checked, memfd_create, system_call

# What a filter does with a call. ERRNO takes the error's number in its low bits.
KILL_PROCESS, ERRNO, NOTIFY, ALLOW = 0x80000000, 0x00050000, 0x7FC00000, 0x7FFF0000
SET_MODE_FILTER, NEW_LISTENER, WAIT_KILLABLE_RECV = 1, 1 << 3, 1 << 5
# The listener's ioctls, and their flags.
RECEIVE, SEND, ADD_DESCRIPTOR, SET_FLAGS = 0xC0502100, 0xC0182101, 0x40182103, 0x40082104
FLAG_CONTINUE, FLAG_SEND, SYNC_WAKE_UP = 1, 2, 1
NOTIFICATION, RESPONSE = struct.Struct("QI4xi12x6q"), struct.Struct("QqiI")
# libseccomp's own.
NOT_EQUAL, MASKED_EQUAL, ON_OTHER_ARCHITECTURE = 1, 7, 2
# The layouts of `stat` and the numbers of ioctls differ on the others.
STAT_BYTES = {"x86_64": 144, "aarch64": 128}
LONGEST_PATH = 4096

Buffer = ctypes.Array[ctypes.c_char]


class Condition(NamedTuple):
    argument: int
    comparison: int
    first: int
    second: int = 0


class Rule(NamedTuple):
    name: str
    action: int
    conditions: Sequence[Condition] = ()


def masked(argument: int, mask: int, value: int) -> Condition:
    return Condition(argument, MASKED_EQUAL, mask, value)


def equal(argument: int, value: int) -> Condition:
    """Compare an `int`, whose upper half in the register the kernel ignores."""
    return masked(argument, 0xFFFFFFFF, value)


@cache
def _library() -> ctypes.CDLL:
    if (machine := os.uname().machine) not in STAT_BYTES or ctypes.sizeof(ctypes.c_long) != 8:
        raise OSError(errno.ENOSYS, f"only 64-bit x86 and Arm are supported, and this is {machine}")
    try:
        library = ctypes.CDLL("libseccomp.so.2")
    except OSError:
        raise OSError(errno.ENOENT, "libseccomp is not installed; its package is libseccomp2 or libseccomp") from None
    library.seccomp_init.restype = ctypes.c_void_p
    return library


@cache
def number(name: str) -> int:
    """Return a system call's number, which is negative if this machine has no such call."""
    return int(_library().seccomp_syscall_resolve_name(name.encode()))


def build_filter(default: int, rules: Iterable[Rule]) -> bytes:
    """Return the BPF program. A call by another architecture's numbers, as from a 32-bit program, kills its process."""
    library = _library()

    def require(result: int) -> None:
        if result < 0:
            raise OSError(-result, f"libseccomp could not build a filter: {os.strerror(-result)}")

    context = ctypes.c_void_p(library.seccomp_init(ctypes.c_uint32(default)))
    if not context:
        raise OSError(errno.ENOSYS, "the kernel or libseccomp lacks seccomp's user notification")
    try:
        require(library.seccomp_attr_set(context, ON_OTHER_ARCHITECTURE, ctypes.c_uint32(KILL_PROCESS)))
        for name, action, conditions in (rule for rule in rules if number(rule.name) >= 0):
            array = b"".join(struct.pack("IiQQ", *each) for each in conditions)
            add = library.seccomp_rule_add_array
            require(add(context, ctypes.c_uint32(action), number(name), len(conditions), array))
        with open(memfd_create("filter"), "rb") as file:  # noqa: PTH123
            require(library.seccomp_export_bpf(context, file.fileno()))
            file.seek(0)
            return file.read()
    finally:
        library.seccomp_release(context)


def install(program: bytes, supervisor: socket.socket) -> None:
    """Filter this process and all that it starts, and send the listener to the process that will answer."""
    instructions = ctypes.create_string_buffer(program)
    described = struct.pack("HP", len(program) // 8, ctypes.addressof(instructions))
    # Once a call has been taken up, a signal can't make it start again and so be done twice.
    listener = system_call(number("seccomp"), SET_MODE_FILTER, NEW_LISTENER | WAIT_KILLABLE_RECV, described)
    socket.send_fds(supervisor, [b"."], [listener])
    os.close(listener)


def integer(register: int) -> int:
    """Return an argument of the C type `int`."""
    return ((register + 2**31) & 0xFFFFFFFF) - 2**31


class Call:
    """A system call that waits for its answer. Another thread may change its memory and descriptors at any time."""

    __slots__ = ("_id", "_listener", "arguments", "number", "pid")

    def __init__(self, listener: int, notification: bytearray) -> None:
        self._listener = listener
        self._id, self.pid, self.number, *self.arguments = NOTIFICATION.unpack(notification)

    def proceed(self) -> None:
        """Let the kernel do it. That has to be safe whatever the call's pointers and descriptors lead to."""
        self._send(0, 0, FLAG_CONTINUE)

    def succeed(self, result: int = 0) -> None:
        self._send(result, 0, 0)

    def fail(self, error: int) -> None:
        self._send(0, -error, 0)

    def succeed_with(self, descriptor: int, closes_on_exec: bool) -> int:
        """Have it return a copy of this process's descriptor, and return the copy's number."""
        added = struct.pack("QIIII", self._id, FLAG_SEND, descriptor, 0, os.O_CLOEXEC if closes_on_exec else 0)
        return int(fcntl.ioctl(self._listener, ADD_DESCRIPTOR, bytearray(added)))

    def answer(self, handler: Callable[["Call"], object]) -> None:
        """Run a function that answers the call, or else raises the error that the call is to fail with."""
        try:
            handler(self)
        except OSError as error:
            self.fail(error.errno or errno.EINVAL)

    def _send(self, result: int, error: int, flags: int) -> None:
        try:  # noqa: SIM105
            fcntl.ioctl(self._listener, SEND, RESPONSE.pack(self._id, result, error, flags))
        except FileNotFoundError:
            # It has been killed meanwhile.
            pass

    def read(self, address: int, size: int) -> bytes:
        buffer = ctypes.create_string_buffer(size)
        self._copy(buffer, address, size, writes=False)
        return buffer.raw

    def read_path(self, address: int) -> str:
        found = b""
        while len(found) < LONGEST_PATH:
            # The next page may not be mapped.
            at = address + len(found)
            piece, end, _ = self.read(at, min(256, mmap.PAGESIZE - at % mmap.PAGESIZE)).partition(b"\0")
            found += piece
            if end:
                return found.decode(errors="surrogateescape")
        raise OSError(errno.ENAMETOOLONG, "")

    def write(self, address: int, data: bytes) -> None:
        self._copy(ctypes.create_string_buffer(data), address, len(data), writes=True)

    def _copy(self, own: Buffer, address: int, size: int, writes: bool) -> None:
        copy = _copy_through_proc if needs_proc() else _copy_directly
        if copy(self.pid, own, address, size, writes) != size:
            raise OSError(errno.EFAULT, "")


_ONE = ctypes.c_ulong(1)


def _copy_directly(pid: int, own: Buffer, address: int, size: int, writes: bool) -> int:
    here, there = struct.pack("PN", ctypes.addressof(own), size), struct.pack("qN", address, size)
    return checked((LIBC.process_vm_writev if writes else LIBC.process_vm_readv)(pid, here, _ONE, there, _ONE, None))


def _copy_through_proc(pid: int, own: Buffer, address: int, size: int, writes: bool) -> int:
    memory = os.open(f"/proc/{pid}/mem", os.O_WRONLY if writes else os.O_RDONLY)
    try:
        return int((LIBC.pwrite if writes else LIBC.pread)(memory, own, ctypes.c_size_t(size), ctypes.c_long(address)))
    finally:
        os.close(memory)


@cache
def needs_proc() -> bool:
    """Whether a caller's memory has to be reached through /proc, which the kernel guards by the same rules.

    Before Docker 23, its default profile allowed that and not the two calls that are quicker.
    """
    byte = ctypes.create_string_buffer(1)
    try:
        for writes in (False, True):
            _copy_directly(os.getpid(), byte, ctypes.addressof(byte), 1, writes)
    except OSError:
        return True
    return False


class Listener:
    def __init__(self, filtered: socket.socket) -> None:
        """Take the listener that `install` sends. If something else comes, it is why that failed."""
        said, descriptors, _, _ = socket.recv_fds(filtered, 4096, 1)
        if not descriptors:
            raise OSError(errno.ENOSYS, f"a seccomp filter can't be installed: {said.decode(errors='replace')}")
        self._descriptor = descriptors[0]
        os.set_inheritable(self._descriptor, False)
        # This only saves time, as each side then wakes the other on its own core.
        with suppress(OSError):
            fcntl.ioctl(self._descriptor, SET_FLAGS, SYNC_WAKE_UP)

    def __iter__(self) -> Iterator[Call]:
        """Wait for each call, until no process has the filter any more."""
        while True:
            try:
                fcntl.ioctl(self._descriptor, RECEIVE, notification := bytearray(NOTIFICATION.size))
            except (FileNotFoundError, InterruptedError):
                hangup = select.poll()
                hangup.register(self._descriptor, select.POLLHUP)
                if hangup.poll(0):
                    return
            else:
                yield Call(self._descriptor, notification)
