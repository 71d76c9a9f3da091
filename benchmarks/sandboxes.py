"""Times the same commands in each sandbox, with no server: `python benchmarks/sandboxes.py`."""

import statistics
import tempfile
import time
from pathlib import Path

import psutil

from mission.artifacts import LocalStore
from mission.config.operator_file import Config
from mission.config.settings import Settings
from tasks.context_builder import build_context
from workers.context import WorkerContext
from workers.folders import remove
from workers.interrupt import StopSignal
from workers.sandbox.interface import Command

# Each with the number of times that it is run.
COMMANDS = {
    "true": 200,
    "python3 -c 'import pytest'": 10,
    """python3 -Sc 'import os; [os.stat("/usr") for _ in range(100_000)]'""": 3,
}


def cpu_seconds() -> float:
    """Count this process, Landlock's launcher, and all that they have waited for."""
    time.sleep(0.2)
    return sum(sum(each.cpu_times()[:4]) for each in [psutil.Process(), *psutil.Process().children()])


def seconds(context: WorkerContext, script: str) -> float:
    with context.scratch.folder({}, sandboxed=True) as folder:
        began = time.perf_counter()
        assert context.sandbox.run(Command(script, folder, StopSignal(), 600, print, private=())) == 0
        return time.perf_counter() - began


def main() -> None:
    for kind in ("bubblewrap", "landlock"):
        with tempfile.TemporaryDirectory() as home:
            context = build_context(Settings.model_construct(home=Path(home), sandbox=kind), Config(), LocalStore({}))
            seconds(context, "true")
            for script, times in COMMANDS.items():
                before = cpu_seconds()
                median = statistics.median(seconds(context, script) for _ in range(times))
                cpu = (cpu_seconds() - before) / times
                print(f"{kind:10} {median * 1000:7.1f} ms, {cpu * 1000:7.1f} ms of CPU: {script}")
            remove(context.scratch.root)


if __name__ == "__main__":
    main()
