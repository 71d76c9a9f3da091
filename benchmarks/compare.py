"""Times the same graphs on Mission and its peers. `make bench` installs the peers and runs this.

Each round starts every contender in turn on empty data, so none runs beside another's idle polling.
"""

import argparse
import json
import os
import socket
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from contenders import workload

from mission.local import control, programs
from mission.local.child import Child
from mission.local.home import Home
from mission.local.servers import Postgres

CONTENDERS = Path(__file__).resolve().with_name("contenders")
PEERS = Path(sys.prefix, "peers")


class Rig:
    """One contender's folder and processes."""

    def __init__(self, name: str, python: Path, stack: ExitStack) -> None:
        self.stack, self.folder = stack, Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="bench-")))
        self.script = [python, CONTENDERS / f"with_{name}.py"]
        self.env = {key: value for key, value in os.environ.items() if not key.startswith("MISSION_")}
        self.env |= {"BENCH_TRACE": str(self.folder / "trace"), "DO_NOT_TRACK": "1"}

    def adopt(self, child: Child) -> Child:
        self.stack.callback(child.stop, 10)
        self.stack.callback(child.ask_to_stop)
        return child

    def start(self, name: str, *command: object, says: str = "") -> None:
        log = self.folder / f"{name}.log"
        self.adopt(Child(name, list(map(str, command)), log, self.env)).wait_until(lambda: says in log.read_text())

    def workers(self, says: str = "") -> None:
        for name in ("first", "second"):
            self.start(name, *self.script, name, says=says)


def free_port() -> int:
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def mission(rig: Rig) -> None:
    rig.env |= {"MISSION_HOME": str(rig.folder / "home"), "MISSION_PLUGINS": str(rig.script[1])}
    rig.stack.callback(control.stop, Home(rig.folder / "home"))


def temporal(rig: Rig) -> None:
    rig.env |= {"BENCH_SERVER": f"127.0.0.1:{(port := free_port())}", "TEMPORAL_VERSION_CHECK_DISABLED": "1"}
    # Its defaults spread a queue over four partitions and limit how often tasks move, which only slows one host.
    tuning = ["history.transferProcessorMaxPollRPS=10000"]
    tuning += [f"matching.numTaskqueue{way}Partitions=1" for way in ("Read", "Write")]
    options = ["--headless", "--ip=127.0.0.1", f"--port={port}", f"--db-filename={rig.folder}/db", "--log-level=error"]
    options += ["--sqlite-pragma=journal_mode=WAL", "--sqlite-pragma=synchronous=FULL"]
    options += [f"--dynamic-config-value={each}" for each in tuning]
    rig.start("server", PEERS / "temporal/bin/temporal", "server", "start-dev", *options, says="Metrics:")
    rig.workers()


def dbos(rig: Rig) -> None:
    (home := Home(rig.folder / "home")).make()
    rig.adopt(Postgres(home))
    rig.env["BENCH_SERVER"] = home.database_url("postgres")
    rig.workers(says="ready")


def celery(rig: Rig) -> None:
    rig.env["BENCH_SERVER"] = f"redis://127.0.0.1:{(port := free_port())}/0"
    options = ["--bind", "127.0.0.1", "--port", port, "--dir", rig.folder, "--save", ""]
    options += ["--appendonly", "yes", "--appendfsync", "always"]
    rig.start("server", programs.ensure("redis-server"), *options, says="Ready to accept")
    rig.workers()


SET_UP: dict[str, Callable[[Rig], None]] = {each.__name__: each for each in (mission, temporal, dbos, celery)}


def one_round(name: str, python: Path, graphs: dict[str, workload.Graph]) -> dict[str, float]:
    with ExitStack() as stack:
        SET_UP[name](rig := Rig(name, python, stack))
        done = subprocess.run(
            [*rig.script, "client"],
            input=json.dumps(graphs),
            env=rig.env,
            stdout=subprocess.PIPE,
            text=True,
            timeout=1800,
        )
    if done.returncode:
        sys.exit(f"{name} failed")
    return json.loads(done.stdout.splitlines()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graphs", nargs="*", type=Path, help='more graphs, each a JSON list of {"id", "needs"}')
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=SET_UP, default=list(SET_UP))
    parser.add_argument("--baseline", type=Path, help="another checkout of Mission, installed, to time beside this one")
    given = parser.parse_args()
    graphs = {"chain of 100": workload.chain(100), "fan of 1,000": workload.fan(1000)}
    graphs |= {path.stem: workload.load(path) for path in given.graphs}
    contenders = {
        name: (name, Path(sys.executable) if name == "mission" else PEERS / "bin/python") for name in given.only
    }
    if given.baseline:
        contenders["baseline"] = ("mission", given.baseline.absolute() / ".venv/bin/python")
    rounds: dict[str, list[dict[str, float]]] = {name: [] for name in contenders}
    for _ in range(given.rounds):
        for name, results in rounds.items():
            results.append(one_round(*contenders[name], graphs))
            print(name, {graph: round(seconds, 2) for graph, seconds in results[-1].items()}, file=sys.stderr)
    print("| seconds: median (range) |", " | ".join(graphs), "|\n|", " --- |" * (len(graphs) + 1))
    for name, results in rounds.items():
        times = ([each[graph] for each in results] for graph in graphs)
        print(
            f"| {name} |", " | ".join(f"{statistics.median(t):.2f} ({min(t):.2f} to {max(t):.2f})" for t in times), "|"
        )


if __name__ == "__main__":
    main()
