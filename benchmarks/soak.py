"""Runs many small missions on a new local stack while `mission prune` runs on a schedule, and sees what grows.

It fails if memory, MISSION_HOME or the database peaks clearly higher in the last third than in the middle third.
The logs are only shown, as it takes a longer run to reach the size at which they are rotated.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections import deque
from contextlib import suppress
from pathlib import Path

import psutil
import psycopg

from mission import Client, adapter
from mission.local import control
from mission.local.home import Home

MISSION = Path(sys.executable).with_name("mission")
MB = 2**20
SAMPLES = 60
MOST_UNDER_WAY = 16
# A peak has levelled off if it is within both of these of the one before, added up.
SLACK_SHARE, SLACK_MB = 0.05, 2

Sample = dict[str, float]


@adapter("note", authority="analyze")
def note(task):
    (task.folder / "out.txt").write_text(f"ok {task.params['number']} {os.urandom(1000).hex()}")


def mission(number: int) -> dict:
    """Each has its own plan and bytes, so that no cache is spared. A tenth run in the sandbox, and a fiftieth fail."""
    work, check = {"uses": "note", "with": {"number": number}}, {"contains": f"ok {number} "}
    if number % 10 == 0:
        word = "ok" if number % 50 else "wrong"
        work = {"run": f"echo working; echo {word} {number} $(head -c 1500 /dev/urandom | base64) > out.txt"}
        check = {"run": f"grep -q '^ok {number} ' out.txt"}
    return {
        "objective": f"Mission {number} of the soak",
        "deliverables": {"result": {"file": "out.txt", "checks": [check]}},
        "tasks": {"work": work | {"outputs": ["out.txt"], "attempts": 1}},
    }


def disk_mb(folder: Path) -> float:
    blocks = 0
    for parent, _, names in os.walk(folder):
        for name in [".", *names]:
            with suppress(OSError):
                blocks += os.lstat(f"{parent}/{name}").st_blocks
    return blocks * 512 / MB


def measure(home: Home) -> Sample:
    stack, sample = control.inspect(home), {}
    for name, pid in stack.pids.items():
        own, total = psutil.Process(pid), 0
        for process in [own] if name == "supervisor" else [own, *own.children(recursive=True)]:
            with suppress(psutil.Error):
                total += anonymous_bytes(process.pid)
        sample[f"memory: {name}"] = total / MB
    with psycopg.connect(home.database_url("postgres")) as connection:
        ((size, kept),) = connection.execute("SELECT pg_database_size('postgres'), count(*) FROM mission.missions")
    parts = {"scratch": home.root / "scratch", "write-ahead log": home.data / "pg_wal"}
    logs = disk_mb(home.root / "logs")
    sample |= {"memory: client": anonymous_bytes(os.getpid()) / MB, "logs": logs}
    sample["the rest of MISSION_HOME"] = disk_mb(home.root) - logs
    sample |= {f"  {name}": disk_mb(folder) for name, folder in parts.items()}
    return sample | {"  database": size / MB, "missions kept": kept}


def anonymous_bytes(pid: int) -> int:
    """Count a process's share of the memory that no file backs, in RAM or swap. Other programs don't change that."""
    with suppress(OSError):
        lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
        return 1024 * sum(int(line.split()[1]) for line in lines if line.startswith(("Pss_Anon:", "SwapPss:")))
    return 0


def prune_on_schedule(seconds: float, ended: threading.Event, failures: list[str]) -> None:
    while not ended.wait(seconds):
        done = subprocess.run([MISSION, "prune", "--older-than", f"{seconds}s"], capture_output=True, text=True)
        failures += [done.stderr] if done.returncode else []


def soak(client: Client, home: Home, missions: int, rate: float) -> list[Sample]:
    under_way, samples, began = deque[tuple[int, str]](), [], time.monotonic()
    for number in range(1, missions + 1):
        time.sleep(max(began + number / rate - time.monotonic(), 0))
        # A late start is not made up for, so the load stays even.
        began = max(began, time.monotonic() - number / rate - 1)
        under_way.append((number, client.submit(mission(number))))
        while len(under_way) > (MOST_UNDER_WAY if number < missions else 0):
            oldest, mission_id = under_way.popleft()
            status = client.wait(mission_id)
            assert status.outcome == ("verified" if oldest % 50 else "objective_failed"), (oldest, status.reason)
        if number % max(missions // SAMPLES, 1) == 0:
            samples.append(measure(home))
            print(number, *(f"{value:.0f}" for value in samples[-1].values()), file=sys.stderr, flush=True)
    return samples


def report(samples: list[Sample]) -> list[str]:
    """Print the peak of each third of the run, and return the names of what has not levelled off."""
    count, growing = len(samples), []
    thirds = [samples[count * n // 3 : count * (n + 1) // 3] for n in range(3)]
    print("| peak, in MB | first third | middle third | last third |\n| --- | --- | --- | --- |")
    for name in samples[0]:
        peaks = [max(sample[name] for sample in third) for third in thirds]
        print(f"| {name} | {' | '.join(f'{peak:.0f}' for peak in peaks)} |")
        if name not in ("missions kept", "logs") and peaks[2] > peaks[1] * (1 + SLACK_SHARE) + SLACK_MB:
            growing.append(name.strip())
    return growing


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--missions", type=int, default=10_000)
    parser.add_argument("--rate", type=float, default=12, help="the most missions a second")
    parser.add_argument("--prune-seconds", type=float, default=30, help="how often to prune, and what age")
    options, ended, failures = parser.parse_args(), threading.Event(), list[str]()
    with tempfile.TemporaryDirectory(prefix="soak-") as folder:
        for name in [name for name in os.environ if name.startswith("MISSION_")]:
            del os.environ[name]
        home = Home(Path(folder) / "home")
        os.environ.update(MISSION_HOME=str(home.root), MISSION_PLUGINS=__file__, XDG_CONFIG_HOME=folder)
        pruner = threading.Thread(target=prune_on_schedule, args=(options.prune_seconds, ended, failures))
        try:
            with Client() as client:
                client.wait(client.submit(mission(1)))
                first, began = control.inspect(home).pids, time.monotonic()
                pruner.start()
                samples = soak(client, home, options.missions, options.rate)
                assert control.inspect(home).pids == first, "a process was restarted, which hides what it had kept"
        finally:
            ended.set()
            if pruner.is_alive():
                pruner.join()
            control.stop(home)
    print(f"{options.missions:,} missions in {time.monotonic() - began:.0f} s")
    if problems := [*failures, *(f"{name} has not levelled off" for name in report(samples))]:
        sys.exit("\n".join(problems))


if __name__ == "__main__":
    main()
