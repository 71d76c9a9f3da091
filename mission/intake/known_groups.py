"""Makes the members of each group whose items are known at intake, to report their faults with the file's."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from graphlib import TopologicalSorter
from pathlib import Path

from mission.domain.groups import MOST_MEMBERS_OF_MISSION, Member
from mission.domain.plans import Request, Step
from mission.errors import Fault, Invalid
from mission.rules import members
from mission.rules.rule_set import Plan, RuleSet


def faults(request: Request, plan: Plan, rules: RuleSet, sources: Mapping[str, Path]) -> Iterator[Fault]:
    """Judge an admitted plan. `sources` says where on this machine the bytes of each hash are."""
    each_of = {name: each for name, planned in plan.items() if (each := planned.task.each)}
    steps = rules.compile("", request, plan) if each_of else {}
    listed: dict[str, list[Member]] = {}
    made: dict[str, dict[str, Step]] = {}
    for name in TopologicalSorter(
        {name: [each.of] if each.of else [] for name, each in each_of.items()}
    ).static_order():
        step = steps[name]
        try:
            if step.items_from_a_task or (own := _members(request, step, listed, sources)) is None:
                continue
            if len(own) + sum(map(len, listed.values())) > MOST_MEMBERS_OF_MISSION:
                members.refuse(name, f"the groups have over {MOST_MEMBERS_OF_MISSION:,} members", "split the mission")
            listed[name], own_steps = own, members.steps(request, step, own)
            rivals = {rival: steps[rival] for rival in step.rivals}
            rivals |= {member.id: member for rival in step.rivals for member in made.get(rival, {}).values()}
            rules.admit_members(request, own_steps, rivals)
            made[name] = {} if step.task.keep else own_steps
        except Invalid as invalid:
            yield from (replace(fault, place=("tasks", name, "each")) for fault in invalid.faults)


def _members(
    request: Request, step: Step, listed: Mapping[str, list[Member]], sources: Mapping[str, Path]
) -> list[Member] | None:
    each, files = step.task.each, step.files | request.inputs
    assert each
    if each.of:
        return listed.get(each.of)
    if each.file is None:
        return members.listed(step, files)
    # A replan need not bring the inputs again.
    path = sources.get(members.require_readable(step, files.get(each.file)).sha256)
    return members.listed(step, files, members.read_items(step, path.read_bytes())) if path else None
