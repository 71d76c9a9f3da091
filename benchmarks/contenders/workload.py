"""What every contender runs: graphs of steps that do nothing but leave a line, by which the run is audited."""

import json
import os
import sys
import time
from collections.abc import Callable
from graphlib import TopologicalSorter
from pathlib import Path

# Each task's needs, by its id.
Graph = dict[str, list[str]]


def chain(length: int) -> Graph:
    return {f"t{n}": [f"t{n - 1}"] if n else [] for n in range(length)}


def fan(width: int) -> Graph:
    middle = {f"t{n}": ["source"] for n in range(width)}
    return {"source": [], **middle, "sink": list(middle)}


def layered(size: int, width: int = 100) -> Graph:
    """Each task needs two of the layer before."""
    return {
        f"t{n}": [f"t{n - width}", f"t{n - n % width - width + (n + 1) % width}"] * (n >= width) for n in range(size)
    }


def load(path: Path) -> Graph:
    """A JSON list of `{"id", "needs"}`."""
    return {task["id"]: task["needs"] for task in json.loads(path.read_text("utf-8-sig"))}


def layers(graph: Graph) -> list[tuple[str, ...]]:
    sorter, found = TopologicalSorter(graph), []
    sorter.prepare()
    while sorter.is_active():
        found.append(sorter.get_ready())
        sorter.done(*found[-1])
    return found


def steps(graph: Graph) -> list[tuple[str, str, list[str]]]:
    """Each step's id, queue and needs, in an order that works. A task waits for its needs' checks."""
    found = []
    for layer in layers(graph):
        found += [(name, "work", [f"{need}?" for need in graph[name]]) for name in layer]
        found += [(f"{name}?", "check", [name]) for name in layer]
    return found


def step(name: str) -> None:
    with Path(os.environ["BENCH_TRACE"]).open("a") as trace:
        trace.write(f"{name}\n")


def audited(graph: Graph, run: Callable[[Graph], object]) -> float:
    """Seconds from submission to the result, if each step ran once and after its needs."""
    trace = Path(os.environ["BENCH_TRACE"])
    trace.write_text("")
    began = time.perf_counter()
    run(graph)
    seconds = time.perf_counter() - began
    ran, planned = trace.read_text().splitlines(), steps(graph)
    order = {name: index for index, name in enumerate(ran)}
    if sorted(ran) != sorted(name for name, _, _ in planned):
        sys.exit(f"{len(ran)} runs of {len(order)} steps, where {len(planned)} were planned")
    if any(order[need] > order[name] for name, _, needs in planned for need in needs):
        sys.exit("a step ran before one of its needs")
    return seconds


def serve(run: Callable[[Graph], object]) -> None:
    """A contender's client. It warms up, and then times the graphs that come on its stdin."""
    graphs = json.load(sys.stdin)
    for _ in range(2):
        audited(fan(20), run)
    print(json.dumps({name: audited(graph, run) for name, graph in graphs.items()}), flush=True)
