"""Makes the members of each group whose items are known at intake, to report their faults with the file's."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from graphlib import TopologicalSorter
from itertools import chain
from pathlib import Path

from mission.domain.groups import MOST_MEMBERS_OF_MISSION, Part
from mission.domain.plans import Request, Step
from mission.errors import Fault, Invalid
from mission.rules import members
from mission.rules.rule_set import Plan, RuleSet


def faults(request: Request, plan: Plan, rules: RuleSet, sources: Mapping[str, Path]) -> Iterator[Fault]:
    """Judge an admitted plan. `sources` says where on this machine the bytes of each hash are."""
    each_of = {name: each for name, planned in plan.items() if (each := planned.task.each)}
    steps = rules.compile("", request, plan) if each_of else {}
    listed: dict[str, list[Part]] = {}
    # The admitted groups whose members each have paths of their own.
    several: set[str] = set()

    def made(name: str) -> Iterator[Plan]:
        return (members.steps(request, members.with_part(steps[name], part)) for part in listed[name])

    for name in TopologicalSorter(
        {name: [each.of] if each.of else [] for name, each in each_of.items()}
    ).static_order():
        step = steps[name]
        try:
            if step.items_from_a_task or (own := _parts(request, rules, step, listed, sources)) is None:
                continue
            if sum(len(part.items) for part in chain(own, *listed.values())) > MOST_MEMBERS_OF_MISSION:
                members.refuse(name, f"the groups have over {MOST_MEMBERS_OF_MISSION:,} members", "split the mission")
            listed[name], rivals = own, {rival: steps[rival] for rival in step.rivals}
            others = (part for rival in rivals if rival in several for part in made(rival))
            rules.admit_members(request, made(name), rivals, others)
            if not step.task.keep:
                several.add(name)
        except Invalid as invalid:
            yield from (replace(fault, place=("tasks", name, "each")) for fault in invalid.faults)


def _parts(
    request: Request, rules: RuleSet, step: Step, listed: Mapping[str, list[Part]], sources: Mapping[str, Path]
) -> list[Part] | None:
    each, files, size = step.task.each, step.files | request.inputs, rules.members_at_once
    assert each
    if each.of:
        return listed.get(each.of)
    if each.file is None:
        return members.parts(step, size, files)
    # A replan need not bring the inputs again.
    path = sources.get(members.require_readable(step, files.get(each.file)).sha256)
    return members.parts(step, size, files, members.read_items(step, path.read_bytes())) if path else None
