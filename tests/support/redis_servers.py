"""Redis servers and sentinels of a test's own, on loopback."""

import socket

from mission.local import programs
from mission.local.child import Child
from mission.local.servers import ENVIRONMENT, accepts_connections


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


class RedisServers:
    def __init__(self, folder):
        self._folder, self.running = folder, {}

    def start(self, *settings, tls=None, sentinel=False):
        """Start a server with these lines in its file, and return its port. `tls` is a certificate and its key."""
        port = free_port()
        (folder := self._folder / f"redis-{port}").mkdir()
        lines = ["bind 127.0.0.1", f"dir {folder}", f"port {0 if tls else port}"]
        lines += [] if sentinel else ['save ""', "repl-diskless-sync-delay 0"]
        if tls:
            lines += [f"tls-port {port}", f"tls-cert-file {tls[0]}", f"tls-key-file {tls[1]}", "tls-auth-clients no"]
            lines += [f"tls-ca-cert-file {tls[0]}", "tls-replication yes"]
        (folder / "redis.conf").write_text("\n".join([*lines, *settings, ""]))
        command = [programs.ensure("redis-server"), folder / "redis.conf", *["--sentinel"] * sentinel]
        self.running[port] = Child("Redis", command, folder / "log", ENVIRONMENT)
        self.running[port].wait_until(lambda: accepts_connections(("127.0.0.1", port)))
        return port

    def kill(self, port):
        self.running.pop(port).stop(0)

    def close(self):
        for port in list(self.running):
            self.kill(port)
