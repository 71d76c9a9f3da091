"""What a model or an MCP client is told: the mission file's format, the inputs, and what the fleet can do."""

import codecs
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from mission.artifacts import Store
from mission.domain.check_kinds import CHECK_KINDS
from mission.domain.fleet import Contract, FleetMember, pools
from mission.domain.kinds import Kind
from mission.domain.mission_file import Task
from mission.domain.records import Files
from mission.domain.task_kinds import BUILT_IN_ADAPTERS, BUILT_IN_KINDS, TASK_KINDS
from mission.errors import Fault

MOST_NAMED = 200
MOST_SHOWN = 12
SHOWN_BYTES = 600


def _listed(kinds: Mapping[str, type[Kind[Any]]]) -> str:
    return "\n".join(f'- "{key}": {kind.guide}' for key, kind in kinds.items() if kind.guide)


CHECKS = f"""\
A check is an object with one of these keys. It has to fail on an empty or a wrong result.
{_listed(CHECK_KINDS)}"""

SPECIFICATION = f"""\
"deliverables" maps an id to {{"description", "file", "checks"}}, one for each thing that is asked for. One with no
"file" is an effect on the world, and needs an "http" or "confirm" check; with a repository it is a change to the code.
{CHECKS}
"intent" is "produce" (make files), "explain", "assess" (audit something), "diagnose" or "change" (have an effect).
To explain, assess or diagnose, "authority" is "analyze" at most. To diagnose, give "symptom": a check that fails now.
"targets" is [], or for an audit some of these words: "project" (the inputs), "repository", "service", "runtime".
"freshness" is "current", or "live" if every deliverable has an "http" check that has to hold at the end.
"authority" caps every task: observe < analyze < propose < create < modify < communicate < deploy < destroy."""

PLAN = f"""\
"tasks" maps an id to a task. A task has exactly one of these keys:
{_listed(TASK_KINDS)}
It also has "outputs", the files that it writes; for model, fetch and inspect, exactly one. It may have "needs" (ids of
tasks that come first), "checks", "attempts", "delivers" (ids of deliverables with no file) and "edits" (the folders of
the repository that it may change). A task starts in a fresh folder that holds only the inputs and the outputs of its
direct needs. Each deliverable's file has to be in the outputs of exactly one task, and no output may be an input.
To repeat a task for each of many items, add "each": a list, or {{"from": FILE}} for an input or a need's output that
lists them. Its paths and prompts then take {{{{ item }}}}, and a command gets $MISSION_ITEM.
To assess, each deliverable has to come from an inspection: a fetch, an inspect, or a command given the inputs."""


def describe_fleet(members: list[FleetMember]) -> str:
    lines = {
        f"- {', '.join(_adapters(pool))}, up to the authority {pool.authority}"
        + (f', for tasks whose "requires" is among: {", ".join(pool.capabilities)}' if pool.capabilities else "")
        for pool in pools(members)
    }
    return "\n".join(sorted(lines)) or "No worker is present."


def _adapters(pool: Contract) -> list[str]:
    plannable = sorted(name for name in pool.adapters if name in BUILT_IN_KINDS or name not in BUILT_IN_ADAPTERS)
    named = (f'agent with "with": {{"agent": "{name}"}}' for name in pool.agents if "agent" not in pool.adapters)
    return [*(name if name in BUILT_IN_KINDS else f"uses {name}" for name in plannable), *named]


def capability_faults(members: list[FleetMember], tasks: Mapping[str, Task]) -> Iterator[Fault]:
    """Find the tasks that no present worker can do. A person may plan for a worker to come, but a model may not."""
    present = pools(members)
    for name, task in tasks.items() if present else ():
        agent = task.kind.named_agent
        able = (pool for pool in present if pool.offer(task.adapter, agent))
        if not any({*task.requires} <= {*pool.capabilities} for pool in able):
            needs = [*task.requires, *([f"the agent `{agent}`"] if agent else [])]
            wanted = f"`{task.adapter}`" + (f" with {', '.join(needs)}" if needs else "")
            yield Fault(("tasks", name), f"no worker can do {wanted}", "use only what the workers can do")


def describe_files(files: Files, store: Store) -> str:
    """Show a model the start of each file, so that it can plan for the files as they are."""
    lines = []
    for index, (path, blob) in enumerate(islice(files.items(), MOST_NAMED)):
        lines.append(f"- {path} ({blob.size:,} bytes)")
        start = next(store.read(blob), b"")[:SHOWN_BYTES] if index < MOST_SHOWN else b""
        if start and b"\0" not in start:
            text = codecs.getincrementaldecoder("utf-8-sig")("replace").decode(start)
            lines += [f"    {line}" for line in text.splitlines()] + ["    ..."] * (blob.size > SHOWN_BYTES)
    return "\n".join(lines + [f"- and {len(files) - MOST_NAMED:,} more"] * (len(files) > MOST_NAMED))
