"""Makes, binds and connects a command's sockets for it. Landlock sees no address, and no socket but TCP's.

The supervisor keeps a copy of each socket for as long as it may have to act on it, because Docker's default profile
forbids taking one from the command later.
"""

import ctypes
import errno
import os
import select
import socket
import struct
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from mission.system.linux import LIBC, checked
from mission.system.seccomp import Call, integer
from workers.sandbox.landlock.access import Access
from workers.sandbox.landlock.files import adopt_umask, encoded, in_a_thread
from workers.sandbox.landlock.launch import Launch
from workers.sandbox.landlock.processes import Handlers, Processes
from workers.sandbox.landlock.view import AT_FDCWD, View, missing, real_path

LOOPBACK, ANY = "127.0.0.1", "0.0.0.0"
LONGEST_ADDRESS = 128
KIND = 0xF
PROTOCOLS: dict[int, int] = {socket.SOCK_STREAM: socket.IPPROTO_TCP, socket.SOCK_DGRAM: socket.IPPROTO_UDP}
SO_ATTACH_FILTER, SO_LOCK_FILTER = 26, 44
# One instruction of BPF: return 0.
DROP_EVERY_PACKET = ctypes.create_string_buffer(struct.pack("HBBI", 0x06, 0, 0, 0))
SOL_NETLINK, SO_BINDTOIFINDEX, TCP_MD5SIG_EXT, FOR_A_PREFIX = 270, 62, 32, 1
# Without the network, a socket gets none of the options that route a packet, delay a connect or replace the key.
OPTIONS_BY_LEVEL = {
    # TOS, TTL, MTU_DISCOVER, RECVERR and BIND_ADDRESS_NO_PORT.
    socket.IPPROTO_IP: {1, 2, 10, 11, 24},
    # From NODELAY to CONGESTION, USER_TIMEOUT, the listener's side of FASTOPEN, and NOTSENT_LOWAT.
    socket.IPPROTO_TCP: {*range(1, 14), 18, 23, 25},
    socket.SOL_SOCKET: set(range(100)) - {socket.SO_BINDTODEVICE, SO_BINDTOIFINDEX},
    SOL_NETLINK: set(range(100)),
}


@dataclass
class Held:
    socket: socket.socket
    # The descriptor, as a path in /proc, under which the command was last seen to have it.
    seen_at: str = ""
    is_bound: bool = False


class Sockets:
    """Without the network, a command can connect only to the proxy, its own listeners and sockets in its folder.

    Its listeners are on the host's loopback. Each demands a TCP-MD5 key that only the supervisor has, so nothing else
    can connect. One on a port of the command's choosing gets an address that no other command has.
    """

    def __init__(self, launch: Launch, view: View, access: Access, processes: Processes, lacked: set[str]) -> None:
        self._launch, self._view, self._access, self._processes, self._lacked = launch, view, access, processes, lacked
        # By what a descriptor's link in /proc says, such as `socket:[123]`.
        self._held: dict[str, Held] = {}
        self._most_held = 64
        self._own_address = socket.inet_ntoa((0x7F400000 + os.getpid()).to_bytes(4, "big"))
        self._ports_from_the_kernel: set[int] = set()
        self._key = struct.pack("H126xBBHi80s", socket.AF_INET, FOR_A_PREFIX, 0, 32, 0, os.urandom(32))

    def handlers(self) -> Handlers:
        calls = {"socket": self._socket, "bind": self._bind, "listen": self._listen, "connect": self._connect}
        return {**calls, "setsockopt": self._set_option}

    def _socket(self, call: Call) -> None:
        family, flags, protocol = map(integer, call.arguments[:3])
        self._require_kind(family, flags & KIND, protocol)
        if len(self._held) > self._most_held:
            self._release_closed(list(self._held))
            self._most_held = 64 + 2 * len(self._held)
        made = socket.socket(family, flags, protocol, checked(LIBC.socket(family, flags, protocol)))
        if self._is_confined(held := Held(made)) and made.type == socket.SOCK_DGRAM:
            _silence(made)
        self._held[real_path(made.fileno())] = held
        call.succeed_with(made.fileno(), bool(flags & socket.SOCK_CLOEXEC))

    def _require_kind(self, family: int, kind: int, protocol: int) -> None:
        if family == socket.AF_UNIX:
            # A datagram names its receiver in memory, where no filter can look.
            is_allowed = kind in (socket.SOCK_STREAM, socket.SOCK_SEQPACKET)
        elif family == socket.AF_NETLINK:
            # This is how a program lists the interfaces. Sending to another process takes a capability.
            is_allowed = protocol == socket.NETLINK_ROUTE
        elif family in (socket.AF_INET, socket.AF_INET6) and self._launch.network:
            is_allowed = True
        elif family == socket.AF_INET:
            is_allowed = kind in PROTOCOLS and protocol in (0, PROTOCOLS[kind])
        else:
            raise OSError(errno.EAFNOSUPPORT, "")
        if not is_allowed:
            raise OSError(errno.EPROTONOSUPPORT, "")

    def _set_option(self, call: Call) -> None:
        level, option = map(integer, call.arguments[1:3])
        is_allowed = self._launch.network or option in OPTIONS_BY_LEVEL.get(level, ())
        call.proceed() if is_allowed else call.fail(errno.ENOPROTOOPT)

    def _find(self, call: Call) -> tuple[str, Held | None]:
        """Return the socket that a call names. One that isn't held is connected or listens already."""
        path = f"/proc/{call.pid}/fd/{integer(call.arguments[0])}"
        try:
            name = os.readlink(path)
        except FileNotFoundError:
            raise OSError(errno.EBADF, "") from None
        if not name.startswith("socket:"):
            raise OSError(errno.ENOTSOCK, "")
        if held := self._held.get(name):
            held.seen_at = path
        return name, held

    def _release_closed(self, names: list[str]) -> None:
        """Close those of these sockets that the command has closed, so that their ports are free."""
        unseen = {name for name in names if (held := self._held.get(name)) and not _leads_to(held.seen_at, name)}
        for path, name in self._processes.descriptors() if unseen else ():
            if name in unseen and (held := self._held.get(name)):
                held.seen_at = path
                unseen.remove(name)
        for name in unseen:
            self._held.pop(name, None)

    def _is_confined(self, held: Held) -> bool:
        return held.socket.family == socket.AF_INET and not self._launch.network

    def _bind(self, call: Call) -> None:
        held, address = self._find(call)[1], _address(call)
        if held is None:
            raise OSError(errno.EINVAL, "")
        self._release_closed([name for name, each in list(self._held.items()) if each.is_bound])
        if self._is_confined(held):
            self._require_tcp(held)
            self._bind_to_loopback(held, _loopback_port(address, errno.EADDRNOTAVAIL))
        else:
            if held.socket.family == socket.AF_UNIX:
                # Landlock lets the supervisor make one only where the command could.
                path = self._path_in(address)
                address = _unix_address(self._view.redirect(self._view.absolute(call, AT_FDCWD, path)) or path)
                os.chdir(f"/proc/{call.pid}/cwd")
                adopt_umask(call)
            checked(LIBC.bind(held.socket.fileno(), address, len(address)))
        held.is_bound = True
        call.succeed()

    def _require_tcp(self, held: Held) -> None:
        if held.socket.type != socket.SOCK_STREAM:
            self._lacked.add("UDP without the network, even on loopback")
            raise OSError(errno.EACCES, "")

    def _bind_to_loopback(self, held: Held, port: int) -> None:
        # Programs expect to be told 127.0.0.1, and with such a port no two commands collide.
        is_free = port == 0 or port in self._ports_from_the_kernel
        held.socket.bind((LOOPBACK if is_free else self._own_address, port))
        if port == 0:
            self._ports_from_the_kernel.add(held.socket.getsockname()[1])

    def _listen(self, call: Call) -> None:
        name, held = self._find(call)
        if held and self._is_confined(held):
            self._require_tcp(held)
            self._sign(held)
            if not held.is_bound:
                self._bind_to_loopback(held, 0)
                held.is_bound = True
        if held:
            checked(LIBC.listen(held.socket.fileno(), integer(call.arguments[1])))
        # A confined one stays held, so that no other process can have its port between a check and a connect.
        if held and not self._is_confined(held):
            self._held.pop(name, None)
        call.succeed()

    def _sign(self, held: Held) -> None:
        try:
            held.socket.setsockopt(socket.IPPROTO_TCP, TCP_MD5SIG_EXT, self._key)
        except OSError:
            self._lacked.add("a listener without the network, as this kernel has no TCP-MD5 to keep others from it")
            raise OSError(errno.EACCES, "") from None

    def _connect(self, call: Call) -> None:
        (name, held), address = self._find(call), _address(call)
        if held is None:
            raise OSError(errno.EISCONN, "")
        target = None
        if self._is_confined(held) and held.socket.type == socket.SOCK_DGRAM:
            # This sends nothing. AF_UNSPEC undoes an earlier connect.
            if any(address[:2]):
                address = _inet_address(LOOPBACK, _loopback_port(address, errno.ENETUNREACH))
        elif self._is_confined(held):
            address = self._route(held, _loopback_port(address, errno.ENETUNREACH))
        elif held.socket.family == socket.AF_UNIX:
            target = self._open_own_socket(call, self._path_in(address))
            address = _unix_address(f"/proc/self/fd/{target}")
        in_a_thread(call, partial(self._finish_connecting, name, held, address, target))

    def _route(self, held: Held, port: int) -> bytes:
        """Return the address of the command's own listener on a port, or else the proxy's."""
        bound = (each for each in list(self._held.items()) if each[1].is_bound and self._is_confined(each[1]))
        names = [name for name, each in bound if each.socket.getsockname()[1] == port]
        self._release_closed(names)
        for listener in (each.socket for name in names if (each := self._held.get(name))):
            if listener.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN):
                self._sign(held)
                return _inet_address(listener.getsockname()[0], port)
        if port != self._launch.proxy_port:
            raise OSError(errno.ECONNREFUSED, "")
        return _inet_address(LOOPBACK, port)

    def _open_own_socket(self, call: Call, path: str) -> int:
        path = self._view.absolute(call, AT_FDCWD, path)
        descriptor = os.open(self._view.redirect(path) or self._view.in_proc(call.pid, path), os.O_PATH)
        if not self._access.may_change(real_path(descriptor)):
            os.close(descriptor)
            raise missing()
        return descriptor

    def _finish_connecting(self, name: str, held: Held, address: bytes, target: int | None, call: Call) -> None:
        try:
            checked(LIBC.connect(held.socket.fileno(), address, len(address)))
        except OSError as error:
            call.fail(error.errno or errno.EINVAL)
            if error.errno != errno.EINPROGRESS or not _comes_to_connect(held.socket):
                return
        else:
            call.succeed()
        finally:
            if target is not None:
                os.close(target)
        # The peer learns of a close only when the last copy goes. A datagram socket may connect again.
        if held.socket.type in (socket.SOCK_STREAM, socket.SOCK_SEQPACKET):
            self._held.pop(name, None)

    def _path_in(self, address: bytes) -> str:
        if not (path := address[2:].partition(b"\0")[0]):
            self._lacked.add("Unix sockets with abstract names")
            raise OSError(errno.EACCES, "")
        return path.decode(errors="surrogateescape")


def _silence(udp: socket.socket) -> None:
    """Keep a UDP socket from ever sending or receiving. Programs need one to sort addresses or list interfaces."""
    udp.setsockopt(socket.SOL_SOCKET, SO_ATTACH_FILTER, struct.pack("HP", 1, ctypes.addressof(DROP_EVERY_PACKET)))
    udp.setsockopt(socket.SOL_SOCKET, SO_LOCK_FILTER, 1)
    # Nothing undoes this for UDP, not even a connect to AF_UNSPEC.
    udp.connect((LOOPBACK, 0))
    udp.shutdown(socket.SHUT_WR)


def _address(call: Call) -> bytes:
    if not 2 <= (size := integer(call.arguments[2])) <= LONGEST_ADDRESS:
        raise OSError(errno.EINVAL, "")
    return call.read(call.arguments[1], size)


def _loopback_port(address: bytes, otherwise: int) -> int:
    if len(address) < 8 or struct.unpack_from("H", address)[0] != socket.AF_INET:
        raise OSError(errno.EAFNOSUPPORT, "")
    if address[4] != 127 and socket.inet_ntoa(address[4:8]) != ANY:
        raise OSError(otherwise, "")
    return int.from_bytes(address[2:4], "big")


def _inet_address(host: str, port: int) -> bytes:
    return struct.pack("H2s4s8x", socket.AF_INET, port.to_bytes(2, "big"), socket.inet_aton(host))


def _unix_address(path: str) -> bytes:
    return struct.pack("H", socket.AF_UNIX) + encoded(path)


def _leads_to(path: str, name: str) -> bool:
    with suppress(OSError):
        return os.readlink(path) == name
    return False


def _comes_to_connect(connecting: socket.socket) -> bool:
    """Wait for a connect to end, without taking the error that the command will ask for."""
    waiting = select.poll()
    waiting.register(connecting, select.POLLOUT)
    return not waiting.poll()[0][1] & (select.POLLERR | select.POLLHUP)
