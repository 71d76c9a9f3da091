"""Times one pipeline of commands on files with Mission, Snakemake and make. `make bench` installs them and runs this.

Each figure is one whole command, from its start to its exit, with 4 slots. Every round has new folders and a new stack.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from mission.local import control
from mission.local.home import Home

SAMPLES = [f"s{number:03}" for number in range(100)]
SLOTS = 4
MISSION = Path(sys.executable).with_name("mission")
CHECK = "grep -q '^total [0-9]'"

COUNT = """\
sleep 0.1
awk '{ sum += $1 } END { print "total", sum }' "$1" > "$2"
"""
MERGE = "cat counts/*.txt > all.txt\n"
EDITED_MERGE = "cat counts/*.txt | sort -k2,2nr > all.txt\n"

MISSION_FILE = """\
objective: Add up each sample
reuse: true
inputs: [samples/]
deliverables:
  table: {{file: all.txt, checks: [{whole}]}}
tasks:
  count:
    each: {{files: samples/*.txt}}
    inputs: ["{{{{ item }}}}"]
    files: [count.sh]
    run: mkdir -p counts; sh count.sh "$MISSION_ITEM" "counts/$MISSION_ITEM_NAME"
    outputs: ["counts/{{{{ item.name }}}}"]
    checks: [{each}]
  merge:
    needs: [count]
    inputs: []
    files: [merge.sh]
    run: sh merge.sh
    outputs: [all.txt]
"""
COMMAND_CHECKS = {"each": f'{{run: "{CHECK} counts/$MISSION_ITEM_NAME"}}', "whole": f'{{run: "{CHECK} all.txt"}}'}
BUILT_IN_CHECKS = dict.fromkeys(COMMAND_CHECKS, '{matches: "^total [0-9]"}')

# The peers run a check in the same shell as its command, which is their cheapest way.
SNAKEFILE = f"""\
SAMPLES, = glob_wildcards("samples/{{sample}}.txt")

rule merge:
    input: "merge.sh", expand("counts/{{sample}}.txt", sample=SAMPLES)
    output: "all.txt"
    shell: "sh merge.sh && {CHECK} {{output}}"

rule count:
    input: "count.sh", "samples/{{sample}}.txt"
    output: "counts/{{sample}}.txt"
    shell: "sh {{input}} {{output}} && {CHECK} {{output}}"
"""
MAKEFILE = f"""\
all.txt: merge.sh $(patsubst samples/%,counts/%,$(wildcard samples/*.txt))
\tsh merge.sh && {CHECK} $@

counts/%.txt: count.sh samples/%.txt
\tmkdir -p counts; sh $^ $@ && {CHECK} $@
"""

FIRST, EDITED = "100 commands and a merge", "after an edit to the merge"
# For each contender, the seconds of its two runs.
Timings = Iterator[tuple[str, tuple[float, float]]]


class Project:
    """A folder with the samples, the scripts and one tool's description of the pipeline."""

    def __init__(self, folder: Path, name: str, description: str, variables: dict[str, str]) -> None:
        self.folder = Path(tempfile.mkdtemp(dir=folder))
        self.variables = {key: value for key, value in os.environ.items() if not key.startswith(("MISSION_", "MAKE"))}
        self.variables |= variables
        (self.folder / "samples").mkdir()
        # No two projects have the same samples, so a first run has nothing to reuse.
        numbers = {sample: list(os.urandom(200)) for sample in SAMPLES}
        self.totals = [sum(each) for each in numbers.values()]
        files = {f"samples/{sample}.txt": "".join(f"{n}\n" for n in each) for sample, each in numbers.items()}
        for path, text in (files | {"count.sh": COUNT, "merge.sh": MERGE, name: description}).items():
            (self.folder / path).write_text(text)

    def run(self, *command: str | Path) -> str:
        done = subprocess.run(command, cwd=self.folder, env=self.variables, capture_output=True, text=True, timeout=600)
        require(done.returncode == 0, f"{command[0]} failed:\n{done.stdout}{done.stderr}")
        return done.stdout

    def timed(self, command: list[str | Path], edited: bool, table: str = "all.txt") -> float:
        """Return the seconds that a command took, if it left the right table."""
        if edited:
            (self.folder / "merge.sh").write_text(EDITED_MERGE)
        began = time.perf_counter()
        self.run(*command)
        seconds = time.perf_counter() - began
        expected = [f"total {each}" for each in (sorted(self.totals, reverse=True) if edited else self.totals)]
        require((self.folder / table).read_text().splitlines() == expected, f"{command[0]} left a wrong table")
        return seconds


def require(holds: bool, problem: str) -> None:
    if not holds:
        sys.exit(problem)


def peer(project: Project, command: list[str | Path]) -> tuple[float, float]:
    """After the edit, a peer runs the merge and its check, and none of the other commands or checks."""

    def written() -> list[int]:
        return [(project.folder / f"counts/{sample}.txt").stat().st_mtime_ns for sample in SAMPLES]

    first, before = project.timed(command, edited=False), written()
    second = project.timed(command, edited=True)
    require(written() == before, f"{command[0]} did more than the merge")
    return first, second


def snakemake(folder: Path) -> Timings:
    command = [Path(sys.prefix, "peers/bin/snakemake"), "--cores", str(SLOTS)]
    variables = {"XDG_CACHE_HOME": str(folder / "cache")}
    for name, options in (("snakemake", []), ("snakemake --scheduler greedy", ["--scheduler", "greedy"])):
        project = Project(folder, "Snakefile", SNAKEFILE, variables)
        project.run(*command, "--dry-run")
        yield name, peer(project, [*command, *options])


def make(folder: Path) -> Timings:
    yield f"make -j{SLOTS}", peer(Project(folder, "Makefile", MAKEFILE, {}), ["make", f"-j{SLOTS}"])


def mission(folder: Path, program: Path = MISSION, name: str = "mission") -> Timings:
    home, config = Home(folder / "home"), folder / "config.toml"
    config.write_text(f"[pools.default]\nconcurrency = {SLOTS}\n")
    variables = {"MISSION_HOME": str(home.root), "MISSION_CONFIG": str(config)}

    def both(checks: dict[str, str], before: Callable[[], object] = lambda: None) -> tuple[float, float]:
        project, seconds = Project(folder, "mission.yaml", MISSION_FILE.format(**checks), variables), []
        for edited in (False, True):
            before()
            seconds.append(project.timed([program, "run", "mission.yaml", "--out", "out"], edited, "out/all.txt"))
            audit(project.run(program, "events", "last", "--json"), reused=len(SAMPLES) * edited)
        return seconds[0], seconds[1]

    try:
        # This makes the database, as happens once on a machine.
        Project(folder, "mission.yaml", "", variables).run(program, "list")
        yield f"{name}, starting its stack", both(COMMAND_CHECKS, before=lambda: control.stop(home))
        yield name, both(COMMAND_CHECKS)
        yield f"{name}, with `matches` as the check", both(BUILT_IN_CHECKS)
    finally:
        control.stop(home)


def audit(events: str, reused: int) -> None:
    """Require that each command ran or was reused once, and that this mission ran each of the checks."""
    recorded = list(map(json.loads, events.splitlines()))
    reports = [each["report"] for each in recorded if each["type"] == "mission/task-reported"]
    found = [item for each in recorded for item in each.get("evidence", []) if item["kind"] != "receipt"]
    require(len(reports) == len(SAMPLES) + 1, f"mission made {len(reports)} attempts")
    require(sum("reused" in each for each in reports) == reused, f"mission did not reuse {reused} outputs")
    require([each["result"] for each in found] == ["passed"] * len(reports), f"mission's checks gave {found}")


CONTENDERS: dict[str, Callable[[Path], Timings]] = {each.__name__: each for each in (mission, snakemake, make)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=CONTENDERS, default=list(CONTENDERS))
    parser.add_argument("--baseline", type=Path, help="another checkout of Mission, installed, to time beside this one")
    given = parser.parse_args()
    contenders = [CONTENDERS[name] for name in given.only]
    if given.baseline:
        contenders.append(lambda folder: mission(folder, given.baseline.absolute() / ".venv/bin/mission", "baseline"))
    rounds: dict[str, list[tuple[float, float]]] = {}
    for contender in contenders * given.rounds:
        with tempfile.TemporaryDirectory(prefix="bench-") as folder:
            for name, seconds in contender(Path(folder)):
                rounds.setdefault(name, []).append(seconds)
                print(name, [round(each, 2) for each in seconds], file=sys.stderr)
    print(f"| seconds: median (range) | {FIRST} | {EDITED} |\n| --- | --- | --- |")
    for name, results in rounds.items():
        cells = (f"{statistics.median(t):.2f} ({min(t):.2f} to {max(t):.2f})" for t in zip(*results, strict=True))
        print(f"| {name} |", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
