"""The runtime's own time for an attempt on a repository of 10,000 files, beside a plain `git worktree add`."""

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
    git(repository, "add", ".")
    git(repository, "commit", "--message", "Start")


def one_mission(client: Client, repository: Path) -> dict[str, float]:
    mission = {
        "objective": "One edit",
        "repository": {"path": repository, "apply": "branch"},
        "deliverables": {"edit": {"checks": [{"run": "grep -q edited src/p0/m0.txt"}]}},
        "tasks": {"work": {"run": "echo edited >> src/p0/m0.txt", "edits": ["src/"], "delivers": ["edit"]}},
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


def main(folder: Path) -> None:
    fill(repository := folder / "repository")
    os.environ["MISSION_HOME"] = str(folder / "home")
    runs = []
    try:
        with Client() as client:
            for n in range(RUNS + 1):
                began = time.perf_counter()
                git(repository, "worktree", "add", "--detach", str(folder / f"peer{n}"))
                runs.append({"git worktree add": time.perf_counter() - began} | one_mission(client, repository))
    finally:
        subprocess.run([Path(sys.executable).with_name("mission"), "down"], capture_output=True)
    for name, first in runs[0].items():
        times = [run[name] for run in runs[1:]]
        print(f"{name}: {statistics.median(times):.2f} ({min(times):.2f} to {max(times):.2f}); first {first:.2f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
