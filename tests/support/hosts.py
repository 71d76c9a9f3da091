"""Hosts of a test's own: each has a small disk, and for root a network namespace whose link can be cut."""

import ctypes
import os
import subprocess
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from mission.system.linux import die_with_parent
from tests.support.small_disk import SmallDisk, small_disk
from tests.support.system import optional_program

# Only root can join network namespaces with veth pairs. For anyone else, the hosts use Unix sockets.
HAS_NETWORKS = os.getuid() == 0


class Host(NamedTuple):
    # Where its disk is mounted, as its own processes see it.
    folder: Path
    disk: SmallDisk
    # The process that holds its network namespace.
    network: int | None

    def enter(self):
        """Move this process to the host. Give it as a command's `preexec_fn`."""
        if self.network:
            with Path(f"/proc/{self.network}/ns/net").open("rb") as namespace:
                assert ctypes.CDLL(None).setns(namespace.fileno(), 0) == 0
        self.disk.enter()

    def ip(self, words):
        assert self.network
        subprocess.run([optional_program("ip"), *words.split()], check=True, preexec_fn=self.enter)

    def link(self, other, number):
        """Join another host by the link `link{number}`, and return this one's address on it."""
        self.ip(f"link add link{number} type veth peer name eth0 netns {other.network}")
        for host, device, last in ((self, f"link{number}", 1), (other, "eth0", 2)):
            host.ip(f"address add 10.99.{number}.{last}/24 dev {device}")
            host.ip(f"link set {device} up")
        return f"10.99.{number}.1"


@contextmanager
def host(folder, megabytes, networked=HAS_NETWORKS):
    with small_disk(folder, megabytes) as disk:
        if not networked:
            yield Host(folder, disk, None)
            return
        command = ["unshare", "--net", "sh", "-c", "echo; exec cat"]
        streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen(command, preexec_fn=die_with_parent, **streams) as holder:
            assert holder.stdout.readline(), "can't make a network namespace"
            try:
                yield Host(folder, disk, holder.pid)
            finally:
                holder.kill()
