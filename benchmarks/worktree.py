"""The runtime's own time on a repository of 10,000 files, beside a plain `git worktree add`.

It times a mission that makes one edit, and the command `mission check`. Each check is of a new change to the same
commit, with a new test, so the suite runs five times. It takes a few milliseconds, and nothing is subtracted.
"""

import argparse
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from datetime import datetime
from pathlib import Path

from mission import Client

FILES, RUNS = 10_000, 5
MISSION = Path(sys.executable).with_name("mission")
SUITE = 'for test in bench/tests/test_*.sh; do sh "$test" || exit 1; done'


def git(folder: Path, *arguments: str) -> None:
    who = ["-c", "user.name=Bench", "-c", "user.email=bench@localhost", "-c", "gc.auto=0"]
    subprocess.run(["git", *who, *arguments], cwd=folder, check=True, capture_output=True)


def fill(repository: Path) -> None:
    words = random.Random(1)
    for n in range(FILES):
        path = repository / f"src/p{n // 50}/m{n}.txt"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(f"value_{words.randrange(10**6)} = {line}\n" for line in range(200)))
    git(repository, "init")


def add_suite(repository: Path) -> None:
    (repository / "bench/tests").mkdir(parents=True)
    (repository / "bench/source.txt").write_text("start\n")
    (repository / "bench/tests/test_start.sh").write_text("grep -q start bench/source.txt\n")
    git(repository, "add", ".")
    git(repository, "commit", "--message", "Start")


def one_check(repository: Path, number: int) -> dict[str, float]:
    (repository / "bench/source.txt").write_text(f"start\nchange {number}\n")
    (test := repository / "bench/tests/test_new.sh").write_text(f"grep -q 'change {number}' bench/source.txt\n")
    began = time.perf_counter()
    done = subprocess.run([MISSION, "check", "--test", SUITE, "--setup", ""], cwd=repository, capture_output=True)
    seconds = time.perf_counter() - began
    assert done.returncode == 0, done
    test.unlink()
    git(repository, "restore", "bench")
    return {"mission check": seconds}


def one_mission(client: Client, repository: Path) -> dict[str, float]:
    mission = {
        "objective": "One edit",
        "repository": {"path": repository, "apply": "branch"},
        "deliverables": {"edit": {"checks": [{"run": "grep -q edited bench/source.txt"}]}},
        "tasks": {"work": {"run": "echo edited >> bench/source.txt", "edits": ["bench/"], "delivers": ["edit"]}},
    }
    began = time.perf_counter()
    mission_id = client.submit(mission)
    submitted = time.perf_counter()
    assert client.wait(mission_id).outcome == "verified"
    at = {e["type"]: datetime.fromisoformat(e["at"]) for e in client.events(mission_id) if e.get("task") == "work"}
    return {
        "intake": submitted - began,
        "attempt, claim to report": (at["mission/task-reported"] - at["mission/task-claimed"]).total_seconds(),
        "attempt, claim to verdict": (at["mission/task-verified"] - at["mission/task-claimed"]).total_seconds(),
        "whole mission": time.perf_counter() - began,
    }


def plain_worktree(repository: Path, target: Path) -> dict[str, float]:
    began = time.perf_counter()
    git(repository, "worktree", "add", "--detach", str(target))
    return {"git worktree add": time.perf_counter() - began}


def report(runs: list[dict[str, float]]) -> None:
    for name, first in runs[0].items():
        times = [run[name] for run in runs[1:]]
        print(f"{name}: {statistics.median(times):.2f} ({min(times):.2f} to {max(times):.2f}); first {first:.2f}")


def main(folder: Path, original: Path | None, only_check: bool) -> None:
    repository = folder / "repository"
    git(folder, "clone", str(original.resolve()), "repository") if original else fill(repository)
    add_suite(repository)
    os.environ["MISSION_HOME"] = str(folder / "home")
    numbers = range(RUNS + 1)
    try:
        report([one_check(repository, n) for n in numbers])
        if not only_check:
            with Client() as client:
                report(
                    [plain_worktree(repository, folder / f"p{n}") | one_mission(client, repository) for n in numbers]
                )
    finally:
        subprocess.run([MISSION, "down"], capture_output=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repository", type=Path, help="a repository to clone, in place of the generated one")
    parser.add_argument("--only-check", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), options.repository, options.only_check)
