"""When a group gets its members, which those are, and whether they are admitted."""

from mission.domain.events import GroupExpanded, GroupRefused
from mission.domain.groups import MOST_MEMBERS_OF_MISSION, Part
from mission.domain.plans import Step
from mission.domain.records import Blob, Files
from mission.errors import Invalid, MissionError, Unavailable
from mission.rules import groups, members
from mission.rules.state import State
from mission.rules.verification import visibility

LONGEST_PROBLEM = 2000
# Making this many members may take longer than the ledger lets a transaction go without a word.
MANY = 1000


def is_due(state: State, name: str) -> bool:
    """Whether a group's items can be known now. A group that it is `of` needs only to have its own."""
    tallies = state.mission.groups
    if name not in tallies or tallies[name].size is not None or state.task(name).status != "pending":
        return False
    step = state.step(name)
    source = step.task.each and step.task.each.of
    return all(
        tallies[need.id].size is not None if need.id == source else need.status == "done"
        for need in state.tasks(step.after)
    )


def _files(state: State, step: Step) -> Files:
    """Collect the files that a group's items may be in, or be."""
    patches = {patch.path for patch in groups.with_member_patches(state, step).patches}
    files = visibility.consumed(state, step) | state.request.inputs
    return {path: blob for path, blob in files.items() if path not in patches}


def item_file(state: State, name: str) -> Blob | None:
    step = state.step(name)
    return _files(state, step).get(step.task.each.file) if step.task.each and step.task.each.file else None


def event_for(state: State, name: str) -> GroupExpanded | GroupRefused:
    """Read a group's items, and find out whether its members are admitted."""
    if state.loader:
        state.loader.expect_long_work()
    step, event = state.step(name), GroupExpanded(task=name)
    try:
        if step.task.each and step.task.each.file:
            blob = members.require_readable(step, item_file(state, name))
            event = GroupExpanded(task=name, source=blob, items=members.read_items(step, state.read_artifact(blob)))
        admitted_parts(state, event)
    except Invalid as invalid:
        problem = "; ".join(f"{fault.problem}; {fault.remedy}" for fault in invalid.faults[:1])
    except Unavailable:
        raise
    except MissionError as error:
        problem = str(error)
    else:
        return event
    return GroupRefused(task=name, problem=problem[:LONGEST_PROBLEM].encode(errors="replace").decode())


def admitted_parts(state: State, event: GroupExpanded) -> list[Step]:
    """Return the parts that an event gives. The command, the guard and the effect share one computation."""
    if state.expansion is None or state.expansion[0] is not event:
        step = state.step(event.task)
        parts = _parts(state, step, event)
        size = sum(len(part.items) for part in parts)
        if size + sum(tally.size or 0 for tally in state.mission.groups.values()) > MOST_MEMBERS_OF_MISSION:
            problem = f"the mission's groups would have over {MOST_MEMBERS_OF_MISSION:,} members"
            members.refuse(step.id, problem, "give each member several items")
        if step.task.each and step.task.each.files and step.task.inputs is not None:
            # Of the outputs that are the group's items, each member gets only those that its `inputs` names.
            shared = _outputs_of_needs(state, step) - {item for part in parts for item in part.items}
            step = step.model_copy(update={"selected": sorted(shared)})
        holders = [members.with_part(step, part) for part in parts]
        rivals = {rival.id: rival for rival in state.steps(step.rivals)}
        several = (name for name, rival in rivals.items() if rival.task.each and not rival.task.keep)
        others = (member_steps(state, holder) for name in several for holder in _stored_parts(state, name))
        state.rules.admit_members(state.request, (member_steps(state, h) for h in holders), rivals, others)
        state.expansion = event, holders
    return state.expansion[1]


def member_steps(state: State, holder: Step) -> dict[str, Step]:
    """Make the members of a part."""
    if holder.part and len(holder.part.items) > MANY and state.loader:
        state.loader.expect_long_work()
    made = members.steps(state.request, holder)
    if (shared := holder.selected) is None:
        return made
    outputs = _outputs_of_needs(state, holder)
    return {
        name: member.model_copy(update={"selected": [*shared, *(p for p in member.task.inputs or () if p in outputs)]})
        for name, member in made.items()
    }


def _parts(state: State, step: Step, event: GroupExpanded) -> list[Part]:
    assert step.task.each
    if source := step.task.each.of:
        return [holder.part for holder in _stored_parts(state, source) if holder.part]
    files = _files(state, step) if step.task.each.files else {}
    return members.parts(step, state.rules.members_at_once, files, event.items)


def _stored_parts(state: State, group: str) -> list[Step]:
    size = state.mission.groups[group].size
    starts = range(0, 0 if size is None else size or 1, state.rules.members_at_once)
    return state.steps([members.part_id(group, start) for start in starts])


def _outputs_of_needs(state: State, step: Step) -> set[str]:
    return {path for need in state.tasks(step.task.needs) for path in need.outputs}


def next_part(state: State, name: str) -> Step | None:
    """Return the part that a group can get next. Its members can't come before those that they are `of`."""
    tallies = state.mission.groups
    if name not in tallies or not tallies[name].unadded:
        return None
    holder = state.step(members.part_id(name, tallies[name].added))
    source = holder.task.each and holder.task.each.of
    return None if source and tallies[source].added <= tallies[name].added else holder


def running_short(state: State) -> str | None:
    """Name a group that is to get its next part now, as under a part's worth of its members are left to start."""
    mission = state.mission
    for name, tally in sorted(mission.groups.items()) if state.may_extend else ():
        is_short = tally.added - tally.ended - mission.active < state.rules.members_at_once
        if tally.unadded and is_short and next_part(state, name):
            return name
    return None
