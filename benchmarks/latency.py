"""How long a small mission takes on the local stack. Prints the median and range of each measure, in seconds."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from mission import Client, adapter, check

MISSION = Path(sys.executable).with_name("mission")
RUNS = 5
ONE = {
    "objective": "One task",
    "deliverables": {"result": {"file": "out", "checks": [{"contains": "ok"}]}},
    "tasks": {"work": {"run": "echo ok > out", "outputs": ["out"]}},
}


@adapter("nothing", authority="analyze")
@check("nothing")
def nothing(_: object) -> bool:
    return True


def chain(length: int) -> dict[str, object]:
    checks = [{"plugin": "nothing"}]
    tasks = {
        f"t{n}": {"uses": "nothing", "needs": [f"t{n - 1}"] if n else []}
        | ({"delivers": ["end"]} if n == length - 1 else {"checks": checks})
        for n in range(length)
    }
    return {"objective": "A chain", "deliverables": {"end": {"checks": checks}}, "tasks": tasks}


def measure(name: str, work: Callable[[], object], before: Callable[[], object] = lambda: None) -> None:
    times = []
    for _ in range(RUNS):
        before()
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    print(f"{name}: {statistics.median(times):.2f} ({min(times):.2f} to {max(times):.2f})", flush=True)


def main(folder: Path) -> None:
    def command(*arguments: str) -> None:
        subprocess.run([MISSION, *arguments], cwd=folder, check=True, capture_output=True)

    def empty_home() -> None:
        command("down")
        os.environ["MISSION_HOME"] = tempfile.mkdtemp(dir=folder)

    os.environ |= {"MISSION_HOME": str(folder / "home"), "MISSION_PLUGINS": __file__}
    (folder / "one.json").write_text(json.dumps(ONE))
    try:
        measure("one task, empty MISSION_HOME", lambda: command("run", "one.json"), empty_home)
        measure("one task, running stack", lambda: command("run", "one.json"))
        with Client() as client:

            def run_chain() -> None:
                assert client.wait(client.submit(chain(100))).outcome == "verified"

            measure("chain of 100", run_chain)
    finally:
        command("down")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
