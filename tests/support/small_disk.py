"""A disk that a test can fill."""

import ctypes
import os
import shutil
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from mission.local import programs
from mission.system.linux import die_with_parent


class SmallDisk(NamedTuple):
    """A tmpfs in the mount namespace of the process `holder`. The test itself reaches it at `path`."""

    holder: int
    path: Path

    def enter(self):
        """Move this process to where the disk is mounted. Give it as a command's `preexec_fn`."""
        folder = Path.cwd()
        # Only for a user who isn't root has bubblewrap made a user namespace.
        for kind in ("user", "mnt"):
            theirs = Path(f"/proc/{self.holder}/ns/{kind}")
            if not theirs.samefile(f"/proc/self/ns/{kind}"):
                with theirs.open("rb") as namespace:
                    assert ctypes.CDLL(None).setns(namespace.fileno(), 0) == 0, f"can't join {theirs}"
        os.chdir(folder)
        die_with_parent()

    def fill(self, spare_bytes):
        """Take all the room but `spare_bytes` with the file `ballast`."""
        with (self.path / "ballast").open("ab", buffering=0) as ballast:
            for step in (2**25, 2**20, 2**12):
                with suppress(OSError):
                    # A large step that failed would fill the disk, and then free it again.
                    while step == 2**12 or shutil.disk_usage(self.path).free > 2 * step:
                        os.posix_fallocate(ballast.fileno(), ballast.seek(0, os.SEEK_END), step)
            ballast.truncate(ballast.seek(0, os.SEEK_END) - spare_bytes)

    def free(self):
        (self.path / "ballast").unlink(missing_ok=True)


@contextmanager
def small_disk(folder, megabytes=16):
    folder.mkdir()
    mounts = ["--dev-bind", "/", "/", "--size", str(megabytes * 2**20), "--tmpfs", folder]
    command = [programs.ensure("bwrap"), *mounts, "--die-with-parent", "sh", "-c", "echo $$; exec cat"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        holder = int(process.stdout.readline())
        try:
            yield SmallDisk(holder, Path(f"/proc/{holder}/root{folder}"))
        finally:
            process.kill()
