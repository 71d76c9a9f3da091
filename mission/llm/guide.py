"""The mission file, explained for a model or an MCP client, and what the fleet could do with one."""

from collections.abc import Iterator, Mapping
from typing import Any

from mission.domain.check_kinds import CHECK_KINDS
from mission.domain.fleet import Contract, Member, pools
from mission.domain.kinds import Kind
from mission.domain.mission_file import Task
from mission.domain.task_kinds import BUILT_IN_ADAPTERS, BUILT_IN_KINDS, TASK_KINDS
from mission.errors import Fault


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
To assess, each deliverable has to come from an inspection: a fetch, an inspect, or a command given the inputs."""


def fleet(members: list[Member]) -> str:
    """Describe what the workers that are present can do."""
    lines = {
        f"- {', '.join(_adapters(pool))}, up to the authority {pool.authority}"
        + (f', for tasks whose "requires" is among: {", ".join(pool.capabilities)}' if pool.capabilities else "")
        for pool in pools(members)
    }
    return "\n".join(sorted(lines)) or "No worker is present."


def _adapters(pool: Contract) -> list[str]:
    return [name if name in BUILT_IN_KINDS else f"uses {name}" for name in sorted(pool.adapters) if _plannable(name)]


def _plannable(adapter: str) -> bool:
    return adapter in BUILT_IN_KINDS or adapter not in BUILT_IN_ADAPTERS


def beyond(members: list[Member], tasks: Mapping[str, Task]) -> Iterator[Fault]:
    """Find the tasks that no present worker can do. A person may plan for a worker to come, but a model may not."""
    present = pools(members)
    for name, task in tasks.items() if present else ():
        able = (pool for pool in present if task.adapter in pool.adapters)
        if not any({*task.requires} <= {*pool.capabilities} for pool in able):
            wanted = f"`{task.adapter}`" + (f" with {', '.join(task.requires)}" if task.requires else "")
            yield Fault(("tasks", name), f"no worker can do {wanted}", "use only what the workers can do")
