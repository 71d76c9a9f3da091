"""What a task costs when it is given many files: `python benchmarks/trees.py [inputs] [consumed]`.

`inputs` makes 20,000 files, unless BENCH_TREE names a folder to copy in their place.
"""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import psycopg
from scale import cpu_seconds, home, stack

from mission import Client

FILES, OUTPUTS, TASKS = 20_000, 2000, 20


def make_tree(top: Path) -> None:
    if real := os.environ.get("BENCH_TREE"):
        shutil.copytree(real, top, ignore=lambda at, names: [name for name in names if Path(at, name).is_symlink()])
        return
    for number in range(FILES):
        (folder := top / f"part{number // 100}").mkdir(parents=True, exist_ok=True)
        (folder / f"file{number}.txt").write_text(f"{number:09}\n" * 100)


def checked_tasks(count: int, reads: str, chained: bool, needs: tuple[str, ...] = ()) -> dict:
    """Each task is a command, and has a command as its check. So it takes two sandboxes, both with all the files."""
    return {
        f"t{n}": {
            "run": f"ls {reads} > t{n}.txt",
            "needs": [*needs, *([f"t{n - 1}"] if chained and n else [])],
            "outputs": [f"t{n}.txt"],
            "checks": [{"run": f"ls {reads} | cmp - t{n}.txt"}],
        }
        for n in range(count)
    }


def mission(tasks: dict, **more: object) -> dict:
    deliverables = {"first": {"file": "t0.txt", "checks": [{"matches": "."}]}}
    return {"objective": "A benchmark", "deliverables": deliverables, "tasks": tasks, **more}


def verified(client: Client, given: dict) -> str:
    status = client.wait(client.submit(given))
    assert status.outcome == "verified", status.reason or status.blockers
    return status.id


def inputs(client: Client) -> Iterator[str]:
    """Seconds of CPU in every process of the stack, with their sandboxes, from submission to the end.

    A task's cost is what a mission takes beyond one that has a single task. A role needs a copy of the tree for each
    task or check that it runs at one time, so the first fan makes more of them and the second has them.
    """

    def cpu(count: int, chained: bool) -> dict[str, float]:
        before = cpu_seconds()
        verified(client, mission(checked_tasks(count, "data", chained), inputs=["data/"]))
        return {role: after - before[role] for role, after in cpu_seconds().items() if role != "client"}

    with tempfile.TemporaryDirectory(prefix="bench-") as folder:
        make_tree(Path(folder, "data"))
        os.chdir(folder)
        first, single = cpu(1, False), cpu(1, False)
        yield f"a mission of one task: {sum(first.values()):.1f} s at first, then {sum(single.values()):.1f} s"
        for name, chained in (("a chain", True), ("a first fan", False), ("a second fan", False)):
            each = {role: round((used - single[role]) / TASKS, 3) for role, used in cpu(TASKS + 1, chained).items()}
            yield f"{name}: {sum(each.values()):.2f} s a task {each}"
        os.chdir("/")


def consumed(client: Client) -> Iterator[str]:
    """Bytes that a task adds to the ledger: all of its rows as text, before Postgres compresses any."""
    make = {"run": f"mkdir made; for n in $(seq {OUTPUTS}); do echo $n > made/$n.txt; done", "outputs": ["made/"]}
    make["checks"] = [{"run": "test -s made/1.txt"}]

    def size() -> int:
        with psycopg.connect(home().database_url("postgres")) as connection:
            tables = connection.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'mission'").fetchall()
            each = "SELECT coalesce(sum(length(to_json(t)::text)), 0) FROM mission.{} t"
            return sum(connection.execute(each.format(table)).fetchone()[0] for (table,) in tables)

    def growth(count: int) -> int:
        before = size()
        verified(client, mission({"make": make, **checked_tasks(count, "made", False, ("make",))}))
        return size() - before

    # The first stores the outputs themselves.
    _, single, many = growth(1), growth(1), growth(TASKS + 1)
    yield f"{(many - single) / TASKS / 1000:.1f} KB a task"


if __name__ == "__main__":
    named = {measure.__name__: measure for measure in (inputs, consumed)}
    if unknown := set(sys.argv[1:]) - named.keys():
        sys.exit(f"there is no measure {min(unknown)}; the measures are {', '.join(named)}")
    with stack() as client:
        for name in sys.argv[1:] or named:
            for line in named[name](client):
                print(f"{name}: {line}", flush=True)
