"""What a running mission's groups have made, as the steps after them see it."""

import hashlib

from mission.domain.groups import member_patch
from mission.domain.plans import Patch, Step
from mission.domain.records import Files
from mission.domain.rows import TaskRow
from mission.rules.state import State


def passed(state: State, group: str) -> list[TaskRow]:
    return [member for member in state.members(group) if member.status == "done"]


def outputs(state: State, group: str) -> Files:
    """Collect the outputs of the members that have passed."""
    done = (member for member in state.member_results(group) if member.status == "done")
    return {path: blob for member in done for path, blob in member.outputs.items()}


def first_pass(state: State, group: str) -> str | None:
    return next((member.passed_token for member in state.member_results(group) if member.status == "done"), None)


def digest_of_results(state: State, group: str) -> str:
    found = hashlib.sha256()
    for member in state.member_results(group):
        found.update(f"{member.id} {member.status} {member.passed_token}\n".encode())
    return found.hexdigest()


def tolerated(state: State, groups: list[str]) -> list[str]:
    """List the members that failed in some groups, each of which is done."""
    lossy = state.tasks([name for name in groups if state.mission.groups[name].failed])
    reports = (state.attempt(group.passed_token or "").report for group in lossy if group.status == "done")
    return [name for report in reports if report for name in report.tolerated]


def step(state: State, name: str) -> Step:
    """Return a step that is ready or under way, with every patch that it has to do with."""
    return with_member_patches(state, state.step(name))


def with_member_patches(state: State, step: Step, passed_only: bool = True) -> Step:
    """Put the patches of a group's members in the place of the group's own, wherever a step has that."""
    tallies = state.mission.groups

    def is_several(name: str) -> bool:
        return name in tallies and not tallies[name].keeps_first

    patches = step.final_patches if is_several(step.id) else step.patches
    if not (tallies and any(is_several(patch.task) for patch in patches)):
        return step
    found: list[Patch] = []
    for group, path in patches:
        if is_several(group):
            members = passed(state, group) if passed_only else state.members(group)
            found += [Patch(member.id, member_patch(path, group, member.id)) for member in members]
        else:
            found.append(Patch(group, path))
    return step.model_copy(update={"patches": found, "patch": None if is_several(step.id) else step.patch})
