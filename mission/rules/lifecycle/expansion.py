"""When a group gets its members, which those are, and whether they are admitted."""

from mission.domain.events import GroupExpanded, GroupRefused
from mission.domain.groups import MOST_MEMBERS_OF_MISSION, Member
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
    step, event = state.step(name), GroupExpanded(task=name)
    try:
        if step.task.each and step.task.each.file:
            blob = members.require_readable(step, item_file(state, name))
            event = GroupExpanded(task=name, source=blob, items=members.read_items(step, state.read_artifact(blob)))
        member_steps(state, event)
    except Invalid as invalid:
        problem = "; ".join(f"{fault.problem}; {fault.remedy}" for fault in invalid.faults[:1])
    except Unavailable:
        raise
    except MissionError as error:
        problem = str(error)
    else:
        return event
    return GroupRefused(task=name, problem=problem[:LONGEST_PROBLEM].encode(errors="replace").decode())


def member_steps(state: State, event: GroupExpanded) -> dict[str, Step]:
    """Return the admitted members that an event gives. The command, the guard and the effect share one computation."""
    if state.expansion is None or state.expansion[0] is not event:
        step = state.step(event.task)
        listed = _members(state, step, event)
        if len(listed) + sum(tally.size or 0 for tally in state.mission.groups.values()) > MOST_MEMBERS_OF_MISSION:
            problem = f"the mission's groups would have over {MOST_MEMBERS_OF_MISSION:,} members"
            members.refuse(step.id, problem, "give each member several items")
        made = members.steps(state.request, step, listed)
        if step.task.each and step.task.each.files and step.task.inputs is not None:
            made = _narrowed(state, step, made)
        state.rules.admit_members(state.request, made, _rivals(state, step))
        state.expansion = event, made
    return state.expansion[1]


def _members(state: State, step: Step, event: GroupExpanded) -> list[Member]:
    assert step.task.each
    if source := step.task.each.of:
        twins = state.steps([twin.id for twin in state.members(source)])
        listed = sorted((twin.member for twin in twins if twin.member), key=lambda member: member.index)
        listed = [member.model_copy(update={"group": step.id}) for member in listed]
    else:
        listed = members.listed(step, _files(state, step) if step.task.each.files else {}, event.items)
    if len(listed) > MANY and state.loader:
        state.loader.expect_long_work()
    return listed


def _narrowed(state: State, group: Step, made: dict[str, Step]) -> dict[str, Step]:
    """Of the outputs that are the group's items, give each member only those that its `inputs` names."""
    outputs = {path: None for need in state.tasks(group.task.needs) for path in need.outputs}
    items = {member.member.item for member in made.values() if member.member}
    shared = sorted(outputs.keys() - items)
    return {
        name: member.model_copy(update={"selected": [*shared, *(p for p in member.task.inputs or () if p in outputs)]})
        for name, member in made.items()
    }


def _rivals(state: State, step: Step) -> dict[str, Step]:
    """Collect the other tasks, and members, whose paths an item could give."""
    found = state.steps(step.rivals)
    several = (rival.id for rival in found if rival.task.each and not rival.task.keep)
    found += state.steps([member.id for group in several for member in state.members(group)])
    return {rival.id: rival for rival in found}
