"""Runs one round of dispatch: it claims the tasks that get a slot, and blocks those that no pool can run."""

import secrets
from collections.abc import Iterator

from mission.domain.fleet import Policy, policy
from mission.domain.records import Blocker
from mission.ledger import membership, scheduling
from mission.ledger.scheduling import Candidate, FairnessKey
from mission.ledger.unit_of_work import UnitOfWork
from mission.rules.lifecycle import scheduler_commands
from mission.rules.lifecycle.journal import settle
from scheduler.routing import Capacity, routes
from scheduler.slot_assignment import Assignment, assign_slots

SPARE_MISSIONS = 8


def claim_round(unit: UnitOfWork, all_missions: bool = False) -> bool:
    """Run a round under the `dispatch` lock, and return False if it left something for another round.

    A unit of work that has missions open already changes no others, since locking more could deadlock.
    """
    session = unit.session
    members = membership.members(session)
    if (rules := policy(members)) is None:
        return True
    capacity = Capacity(members, scheduling.slots_in_use(session))
    room = max(sum(max(capacity.free(pool, margin=True), 0) for pool in capacity.pools), 1)
    # With one pool, the missions that are next in line fill it, unless they are held up. Then a tick sees the others.
    next_few = room + SPARE_MISSIONS if len(capacity.pools) == 1 and not all_missions else None
    candidates = list(_with_unflushed(scheduling.candidates(session, room, next_few), unit))
    found = {demand: routes(demand, capacity, rules) for demand in {each.demand for each in candidates}}
    options = {demand: each for demand, each in found.items() if isinstance(each, list)}
    scores = membership.scores(session) if any(each[1:] for each in options.values()) else {}
    slots = assign_slots([each for each in candidates if each.demand in options], options, scores, capacity)
    blocked = {(c.mission_id, c.demand): why for c in candidates if isinstance(why := found[c.demand], Blocker)}

    wanted = {each.mission_id for slot in slots for each in slot.tasks} | {owner for owner, _ in blocked}
    if not unit.states:
        unit.lock(wanted)
    _claim(unit, [slot for slot in slots if all(each.mission_id in unit.states for each in slot.tasks)], rules)
    for (mission_id, demand), blocker in blocked.items():
        if state := unit.states.get(mission_id):
            ready = [*scheduling.ready_tasks(session, mission_id, demand), *state.task_rows]
            scheduler_commands.wait_for_fleet(state, dict.fromkeys(ready), demand, blocker)
    for mission_id in wanted & unit.states.keys():
        settle(unit.states[mission_id])
    return wanted <= unit.states.keys()


def _claim(unit: UnitOfWork, slots: list[Assignment], rules: Policy) -> None:
    tasks = [(unit.states[each.mission_id], each.task) for slot in slots for each in slot.tasks]
    unit.prefetch(tasks, steps=True)
    steps = [(state, state.step_rows[name]) for state, name in tasks if name in state.step_rows]
    unit.prefetch(((state, need) for state, step in steps for need in step.after), steps=False)
    for slot in slots:
        batch = secrets.token_hex(16) if slot.batch_size else None
        for each in slot.tasks:
            scheduler_commands.claim(unit.states[each.mission_id], each.task, each.demand, *slot.route, rules, batch)


def _with_unflushed(stored: list[Candidate], unit: UnitOfWork) -> Iterator[Candidate]:
    """Correct the stored candidates for what the unit of work has changed and not yet written."""
    yield from (each for each in stored if each.mission_id not in unit.states)
    for owner, state in unit.states.items():
        if scheduler_commands.may_claim(state):
            mission, served_at, rows = state.mission, state.mission.served_at, state.task_rows
            key = FairnessKey(mission.active, served_at or state.now, bool(served_at), mission.batch_size)
            yield from (c._replace(fairness=key) for c in stored if c.mission_id == owner and c.task not in rows)
            for task in rows.values():
                if task.is_due(state.now):
                    yield Candidate(owner, task.id, task.demand, task.batchable, task.priority, task.position, key)
