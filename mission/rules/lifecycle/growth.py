"""Adds steps to a mission's graph: a revision's when it is committed, and a group's members while it runs."""

from collections.abc import Collection

from mission.domain.events import GroupExpanded, GroupJoined
from mission.domain.groups import Tally, allowed_failures
from mission.domain.network import endpoints
from mission.domain.plans import Step
from mission.domain.records import EMPTY, Demand, Report
from mission.domain.rows import TaskRow
from mission.domain.values import share_empty_values
from mission.rules import batching, groups, resuming
from mission.rules.lifecycle import expansion, planning, transitions
from mission.rules.members import part_id
from mission.rules.state import State
from mission.rules.verification import required_checks

# What a task keeps of an earlier revision.
CARRIED = (
    *("pool", "attempts", "failed_token", "resume_token", "notes", "in_doubt"),
    *("passed_token", "fingerprint", "outputs", "reused_from", "must_run"),
)
# Members come after every planned task.
FIRST_MEMBER_POSITION = 1_000_000
# Every transaction reads the hosts that a person has named, so a long list of URLs names none.
MOST_HOSTS = 100


def add_plan(state: State, steps: dict[str, Step], redo: Collection[str]) -> None:
    """Start a revision's graph. The rows of earlier revisions have been loaded."""
    mission = state.mission
    mission.ranked = any(step.task.priority for step in steps.values())
    mission.covers = {name: step.id for step in steps.values() for name in step.deliverables}
    mission.closing = [step.id for step in steps.values() if step.closing]
    mission.groups = {step.id: Tally(keeps_first=bool(step.task.keep)) for step in steps.values() if step.task.each}
    sealed = (check.kind.sealed_file for step in steps.values() for check in step.task.checks)
    mission.sealed = sorted({*mission.sealed, *filter(None, sealed)})
    kept = {task.id for task in state.task_rows.values() if task.revision == mission.revision - 1} - {*redo}
    for task in state.task_rows.values():
        # A member has no row in a revision that ended before its group had items, and still carries over.
        if task.id in redo or ((task.member_of or task.id) in steps and (task.member_of or task.id) not in kept):
            task.fingerprint = None
        if task.id in redo or task.member_of in redo:
            task.resume_token = None
    _add_steps(state, steps, 0)
    for name in redo if state.rules.reuses else ():
        state.task_rows[name].must_run = True


def _add_steps(state: State, steps: dict[str, Step], first_position: int) -> None:
    """Give each step a task row in the current revision, and make ready those that wait for nothing."""
    mission, specification = state.mission, state.request.specification
    state.step_rows |= steps
    state.new_steps += steps
    # Most of a plan's tasks have the same demand, and can share one object.
    demands: dict[Demand, Demand] = {}
    last_verifier = required_checks.capabilities_of_whole(state)
    for position, step in enumerate(steps.values(), first_position):
        demand = Demand(
            adapter=step.task.adapter,
            requires=tuple(sorted(set(step.task.requires))),
            authority=step.task.least_authority,
            ceiling=specification.ceiling,
            repository=step.location,
            reviewed=required_checks.needs_model(specification, step),
            agent=step.task.kind.named_agent,
            verifier=required_checks.capabilities_of_step(state, step),
            last_verifier=last_verifier,
            submitted_limit=state.request.policy.authority if state.request.policy else "destroy",
        )
        before = state.task_rows.get(step.id)
        task = state.task_rows[step.id] = TaskRow(
            id=step.id,
            revision=mission.revision,
            member_of=step.member.group if step.member else None,
            position=position,
            unmet=sum(name in steps or state.task(name).status != "done" for name in step.after),
            priority=step.task.priority,
            demand=demands.setdefault(demand, demand),
            batchable=batching.is_batchable(specification, step, demand),
            **({name: getattr(before, name) for name in CARRIED} if before else {}),
        )
        transitions.count(state, share_empty_values(task), +1)
        if step.task.each:
            transitions.advance_group(state, task)
        elif not task.unmet:
            transitions.make_ready(state, task)


def expand(state: State, event: GroupExpanded) -> None:
    """Give a group its items, and the members of the first part. From now on it waits for all its members, too."""
    group, step = state.task(event.task), state.step(event.task)
    holders = {holder.id: holder for holder in expansion.admitted_parts(state, event)}
    state.step_rows |= holders
    state.new_steps += holders
    size = sum(len(holder.part.items) for holder in holders.values() if holder.part)
    allowed = size if step.task.keep else allowed_failures(step.task.tolerate, size)
    transitions.update_tally(state, group.id, size=size, allowed=allowed)
    group.unmet += size
    extend(state, group.id)


def extend(state: State, name: str) -> None:
    """Add the members of a group's next part."""
    mission, group, added = state.mission, state.task(name), state.mission.groups[name].added
    step = state.step(part_id(name, added))
    members = expansion.member_steps(state, step)
    first_position = FIRST_MEMBER_POSITION + sum(tally.added for tally in mission.groups.values())
    transitions.update_tally(state, name, added=added + len(members))
    state.may_extend = True
    # This loads the rows of earlier revisions, and each member's needs.
    state.tasks({*members, *(need for member in members.values() for need in member.after)})
    _add_steps(state, members, first_position)
    # In a race that an earlier mission has run, only those go on whose work it has passed on.
    going_on = {each for each in members if step.task.keep and resuming.earlier_work(state, each)}
    for loser in state.tasks([each for each in members if going_on and each not in going_on]):
        transitions.set_status(state, loser, "cancelled")
        group.unmet -= 1
    for member in members.values() if step.task.each and step.task.each.of else ():
        lost = (need for need in state.tasks(member.task.needs) if need.status == "failed" or need.cause)
        if twin := next(lost, None):
            transitions.skip(state, state.task(member.id), twin.cause or twin.id)
    if mission.planning.author == state.request.author == "person" and not step.items_from_a_task:
        hosts = {*mission.planning.hosts, *endpoints(url for each in members.values() for url in each.task.urls)}
        if len(hosts) <= MOST_HOSTS:
            planning.update(state, hosts=sorted(hosts))
    for task in state.tasks([group.id, *step.followers]):
        transitions.advance_group(state, task)


def join(state: State, event: GroupJoined) -> None:
    """Hand what a group's members made to a verifier, as the report of an attempt that no worker has a part in."""
    if state.loader:
        state.loader.expect_long_work()
    group, step = state.task(event.task), state.step(event.task)
    lost = state.member_results(group.id) if state.mission.groups[group.id].failed else ()
    failed = [member.id for member in lost if member.status == "failed"]
    outputs = groups.outputs(state, group.id)
    folders = (state.request.specification.deliverables[name].file or "" for name in step.deliverables)
    # The verdict then says whether the deliverable may be empty.
    outputs |= {folder: EMPTY for folder in folders if folder.endswith("/") and not outputs}
    group.fingerprint = None
    transitions.add_reported_attempt(state, group, event.token, Report(outputs=outputs, tolerated=failed))
