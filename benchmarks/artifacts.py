"""Sends one large output through a real S3 server, and reports how much each process and the database grow.

A task makes it, a check reads it, and a command downloads it. Growth is the kernel's own peak of resident memory, less
what the process held after the same mission with one byte. A process that starts later counts in full. The disk has to
have room for five copies.
"""

import argparse
import hashlib
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import psycopg

from mission.local import control
from mission.local.home import Home

MISSION = str(Path(sys.executable).with_name("mission"))
MB = 10**6


@contextmanager
def minio(program: str, folder: Path) -> Iterator[int]:
    """Serve one bucket on loopback, and point the environment at it."""
    (folder / "bucket").mkdir(parents=True)
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    key = os.urandom(12).hex()
    own = {"MINIO_ROOT_USER": "bench", "MINIO_ROOT_PASSWORD": key, "MINIO_UPDATE": "off", "MINIO_BROWSER": "off"}
    command = [program, "server", "--quiet", "--address", address, folder]
    with subprocess.Popen(command, env=own | {"HOME": str(folder.parent)}) as server:
        try:
            while server.poll() is None and not is_ready(address):
                time.sleep(0.1)
            os.environ.update(MISSION_ARTIFACTS="s3://bucket", AWS_ENDPOINT_URL=f"http://{address}")
            os.environ.update(AWS_ACCESS_KEY_ID="bench", AWS_SECRET_ACCESS_KEY=key, AWS_EC2_METADATA_DISABLED="true")
            yield server.pid
        finally:
            server.kill()


def is_ready(address: str) -> bool:
    with suppress(OSError), urllib.request.urlopen(f"http://{address}/minio/health/cluster"):
        return True
    return False


def peak_bytes(process: psutil.Process) -> int:
    found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
    return int(found[1]) * 1024 if found else 0


class Growth:
    """The most that any one process has grown, for each named process together with its descendants."""

    def __init__(self, pids: dict[str, int]) -> None:
        self._names = {pid: name for name, pid in pids.items()}
        self._before: dict[psutil.Process, int] = {}
        self.most = dict.fromkeys(pids, 0)
        for _, process in self._processes():
            with suppress(OSError):
                # This sets the peak to the present size.
                Path(f"/proc/{process.pid}/clear_refs").write_text("5")
                self._before[process] = peak_bytes(process)

    def _processes(self) -> Iterator[tuple[str, psutil.Process]]:
        for pid, name in self._names.items():
            process = psutil.Process(pid)
            for each in [process, *(process.children(recursive=True) if name != "supervisor" else ())]:
                yield name, each

    def sample(self) -> None:
        for name, process in self._processes():
            with suppress(OSError):
                self.most[name] = max(self.most[name], peak_bytes(process) - self._before.get(process, 0))


def send(folder: Path, size: int, growth: Growth | None = None) -> int:
    """Run a mission with an output of this size, download that, and return the command's peak memory."""
    make = f"head -c {size} /dev/urandom | tee out.bin | sha256sum > out.sum"
    mission = {
        "objective": "One large output",
        "deliverables": {"data": {"file": "out.bin", "checks": [{"run": f"test $(wc -c < out.bin) = {size}"}]}},
        "tasks": {"work": {"run": make, "outputs": ["out.bin", "out.sum"], "timeout": "1h", "attempts": 1}},
    }
    mission["deliverables"]["sum"] = {"file": "out.sum", "checks": [{"matches": "^[0-9a-f]{64}"}]}
    (folder / "mission.json").write_text(json.dumps(mission))
    out = folder / f"out{size}"
    command = subprocess.Popen([MISSION, "run", "mission.json", "--out", out], cwd=folder, stdout=sys.stderr)
    while not (ended := os.wait4(command.pid, os.WNOHANG))[0]:
        time.sleep(0.5)
        if growth:
            growth.sample()
    assert ended[1] == 0, "the mission was not verified"
    with (out / "out.bin").open("rb") as file:
        assert hashlib.file_digest(file, "sha256").hexdigest() == (out / "out.sum").read_text()[:64]
    return ended[2].ru_maxrss * 1024


def database_bytes(home: Home) -> tuple[int, int]:
    """Return the database's size, and how much has been written to its log."""
    with psycopg.connect(home.database_url("postgres")) as connection:
        row = connection.execute("SELECT pg_database_size('postgres'), pg_current_wal_lsn() - '0/0'").fetchone()
    return int(row[0]), int(row[1])


def main(folder: Path, size: int, program: str) -> None:
    os.environ.update(MISSION_HOME=str(folder / "home"), no_proxy="127.0.0.1")
    home = Home(folder / "home")
    with minio(program, folder / "minio") as server:
        try:
            usual = send(folder, 1)
            growth, before = Growth(control.inspect(home).pids | {"MinIO": server}), database_bytes(home)
            began = time.perf_counter()
            command = send(folder, size, growth) - usual
            seconds, after = time.perf_counter() - began, database_bytes(home)
        finally:
            control.stop(home)
    stored = sum(path.stat().st_size for path in (folder / "minio/bucket").rglob("*") if path.is_file())
    print(f"{size / MB:,.0f} MB in {seconds:.0f} s; the bucket holds {stored / MB:,.0f} MB")
    for name, grown in (growth.most | {"the command": command}).items():
        print(f"{name}: {grown / MB:+.0f} MB of memory")
    print(f"the database: {(after[0] - before[0]) / MB:+.2f} MB, and {(after[1] - before[1]) / MB:.2f} MB of log")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=5000)
    parser.add_argument("--minio", default=shutil.which("minio"), help="the server; by default the one on the PATH")
    options = parser.parse_args()
    if not options.minio:
        parser.error("`python -m mission.local.programs minio-server DIR` installs MinIO as DIR/bin/minio")
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), options.megabytes * MB, options.minio)
