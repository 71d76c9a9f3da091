"""One round of dispatch: claims for the tasks that get a slot, and blockers for those that no pool can run."""

import secrets
from collections.abc import Iterable

from mission.domain.fleet import Policy, policy
from mission.domain.records import Blocker
from mission.ledger import membership, scheduling
from mission.ledger.scheduling import Candidate, FairnessKey
from mission.ledger.unit_of_work import UnitOfWork
from mission.rules.lifecycle import scheduler_commands
from mission.rules.lifecycle.journal import settle
from mission.rules.state import State
from scheduler.routing import Capacity, routes
from scheduler.slot_assignment import Placed, place

SPARE_MISSIONS = 8


def claim_round(unit: UnitOfWork, thorough: bool = False) -> bool:
    """Under the `dispatch` lock. False if it left something for another round.

    Where the books have missions open already, it changes no others: locking more could deadlock.
    """
    connection = unit.session
    members = membership.members(connection)
    if (rules := policy(members)) is None:
        return True
    capacity = Capacity(members, scheduling.slots_in_use(connection))
    room = max(sum(max(capacity.free(pool, margin=True), 0) for pool in capacity.pools), 1)
    # With one pool, the missions whose turn is next fill it, unless they are held up. Then a tick sees the others.
    next_few = room + SPARE_MISSIONS if len(capacity.pools) == 1 and not thorough else None
    candidates = _with_unwritten(scheduling.candidates(connection, room, next_few), unit)
    found = {text: routes(text, capacity, rules) for text in {each.demand for each in candidates}}
    options = {text: each for text, each in found.items() if isinstance(each, list)}
    learnt = membership.scores(connection) if any(each[1:] for each in options.values()) else {}
    scores = {
        text: {pool: score for (pool, adapter), score in learnt.items() if adapter == text.adapter} for text in options
    }
    placed = place([each for each in candidates if each.demand in options], options, scores, capacity)
    blocked = {
        (each.mission_id, each.demand): why for each in candidates if isinstance(why := found[each.demand], Blocker)
    }

    wanted = {each.mission_id for slot in placed for each in slot.candidates} | {owner for owner, _ in blocked}
    if not unit.states:
        unit.lock(wanted)
    _claim(unit, [slot for slot in placed if all(each.mission_id in unit.states for each in slot.candidates)], rules)
    for (mission_id, demand), blocker in blocked.items():
        if state := unit.states.get(mission_id):
            ready = [*scheduling.ready_tasks(connection, mission_id, demand), *state.task_rows]
            scheduler_commands.wait_for_fleet(state, dict.fromkeys(ready), demand, blocker)
    for mission_id in wanted & unit.states.keys():
        settle(unit.states[mission_id])
    return wanted <= unit.states.keys()


def _claim(unit: UnitOfWork, placed: list[Placed], rules: Policy) -> None:
    tasks = [(unit.states[each.mission_id], each.task) for slot in placed for each in slot.candidates]
    unit.prefetch(tasks, steps=True)
    steps = [(state, state.step_rows[name]) for state, name in tasks if name in state.step_rows]
    unit.prefetch(((state, need) for state, step in steps for need in step.after), steps=False)
    for slot in placed:
        batch = secrets.token_hex(16) if slot.size else None
        for each in slot.candidates:
            scheduler_commands.claim(unit.states[each.mission_id], each.task, each.demand, *slot.route, rules, batch)


def _with_unwritten(stored: list[Candidate], unit: UnitOfWork) -> list[Candidate]:
    """The tables don't know yet what has become of the missions that are open."""
    open_ones: dict[str, list[Candidate]] = {mission_id: [] for mission_id in unit.states}
    others: list[Candidate] = []
    for each in stored:
        open_ones.get(each.mission_id, others).append(each)
    return [*others, *(each for owner, own in open_ones.items() for each in _as_of_now(unit.states[owner], own))]


def _as_of_now(state: State, stored: list[Candidate]) -> Iterable[Candidate]:
    mission = state.mission
    if not scheduler_commands.may_claim(state):
        return []
    turn = FairnessKey(mission.active, mission.served_at or state.now, bool(mission.served_at), mission.batch_size)
    due = (task for task in state.task_rows.values() if task.is_due(state.now))
    return [
        *(each._replace(turn=turn) for each in stored if each.task not in state.task_rows),
        *(
            Candidate(mission.id, task.id, task.demand, task.batchable, task.priority, task.position, turn)
            for task in due
        ),
    ]
