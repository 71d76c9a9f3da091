"""Runs one round of dispatch: it claims the tasks that get a slot, and blocks those that no pool can run.

Priority, fairness and batches are settled here, so queues stay short.
"""

import heapq
import secrets
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from operator import attrgetter

from mission.domain.fleet import Policy, policy
from mission.domain.records import Blocker, Demand
from mission.domain.task_kinds import BUILT_IN_ADAPTERS
from mission.domain.values import grouped
from mission.ledger import membership, scheduling
from mission.ledger.scheduling import Candidate, FairnessKey
from mission.ledger.unit_of_work import UnitOfWork
from mission.rules import batching
from mission.rules.lifecycle import scheduler_commands
from mission.rules.lifecycle.journal import settle
from scheduler.routing import Capacity, Route, Scores, routes
from scheduler.set_aside import SetAside

SPARE_MISSIONS = 8
LIKENESS = attrgetter("demand", "priority", "batchable")


@dataclass
class Assignment:
    """The tasks that one slot gets, in one message."""

    route: Route
    # That of the first task's mission, or 0 if that task runs alone.
    batch_size: int
    tasks: list[Candidate] = field(default_factory=list)
    # How long they are expected to take, in units of `batching.BATCH_SECONDS`.
    load: float = 0

    def fill(self, waiting: list[Candidate], batch_size: int) -> int:
        """Take a mission's next task, and as many like it as fit. Return how many were taken."""
        taken = [first := waiting.pop()]
        most = min(batch_size if self.batch_size else 0, batching.LARGEST_BATCH - len(self.tasks))
        while waiting and len(taken) < most and LIKENESS(waiting[-1]) == LIKENESS(first):
            taken.append(waiting.pop())
        self.tasks += taken
        self.load += len(taken) / (batch_size or self.batch_size or 1)
        return len(taken)


@dataclass(frozen=True)
class Round:
    """What a round has decided: who gets each slot, and the demands of each mission that no pool can meet."""

    rules: Policy
    slots: list[Assignment]
    blocked: dict[tuple[str, Demand], Blocker]

    @property
    def missions(self) -> set[str]:
        return {each.mission_id for slot in self.slots for each in slot.tasks} | {owner for owner, _ in self.blocked}


def plan_round(unit: UnitOfWork, aside: SetAside, all_missions: bool = False, only: str | None = None) -> Round:
    """Decide a round. The caller holds the `dispatch` lock. With `only`, no other mission is looked at."""
    session = unit.session
    members = membership.members(session)
    if (rules := policy(members)) is None:
        return Round(Policy(), [], {})
    capacity = Capacity(members, scheduling.slots_in_use(session, aside.failed))
    room = max(sum(max(capacity.free(pool, margin=True), 0) for pool in capacity.pools), 1)
    # With one pool, the missions that are next in line fill it, unless they are held up. Then a tick sees the others.
    next_few = room + SPARE_MISSIONS if len(capacity.pools) == 1 and not all_missions else None
    stored, passed_over = scheduling.candidates(session, room, next_few), aside.missions
    stored = [each for each in stored if each.mission_id not in passed_over and only in (None, each.mission_id)]
    candidates = list(_with_unflushed(stored, unit))
    found = {demand: routes(demand, capacity, rules) for demand in {each.demand for each in candidates}}
    options = {demand: each for demand, each in found.items() if isinstance(each, list)}
    scores = membership.scores(session) if any(each[1:] for each in options.values()) else {}
    slots = assign_slots([each for each in candidates if each.demand in options], options, scores, capacity)
    blocked = {(c.mission_id, c.demand): why for c in candidates if isinstance(why := found[c.demand], Blocker)}
    return Round(rules, slots, blocked)


def carry_out(unit: UnitOfWork, planned: Round) -> bool:
    """Record a round's decisions, and return False if that left something for another round.

    A unit of work that has missions open already changes no others, since locking more could deadlock.
    """
    wanted = planned.missions
    if not unit.states:
        unit.open(wanted, lock=True)
    slots = [slot for slot in planned.slots if all(each.mission_id in unit.states for each in slot.tasks)]
    _claim(unit, slots, planned.rules)
    for (mission_id, demand), blocker in planned.blocked.items():
        if state := unit.states.get(mission_id):
            ready = [*scheduling.ready_tasks(unit.session, mission_id, demand), *state.task_rows]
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


def assign_slots(
    candidates: list[Candidate], routes: Mapping[Demand, list[Route]], scores: Scores, capacity: Capacity
) -> list[Assignment]:
    """Serve higher priority first, then the mission with the fewest tasks under way, then the longest unserved."""
    best_last = sorted(candidates, key=lambda each: (each.priority, -each.position))
    by_mission = grouped((each.mission_id, each) for each in best_last)
    heap = sorted((-own[-1].priority, own[-1].fairness, mission_id) for mission_id, own in by_mission.items())
    assignments: list[Assignment] = []
    while heap:
        _, key, mission_id = heapq.heappop(heap)
        # Workers can outrun verifiers, and every other mission's reports would queue behind this one's.
        if key.active >= batching.LARGEST_BATCH * (capacity.total_slots + 1):
            continue
        waiting = by_mission[mission_id]
        task, slot = waiting[-1], None
        size = key.batch_size if task.batchable else 0
        if route := capacity.choose(routes[task.demand], task.demand.adapter, scores):
            capacity.add(route[0])
            assignments.append(slot := Assignment(route, size if batching.may_repeat(route[1]) else 0))
        if slot := slot or _batch_to_share(assignments, task, key):
            key = key._replace(active=key.active + slot.fill(waiting, size), served=True)
        else:
            waiting.pop()
        if waiting:
            heapq.heappush(heap, (-waiting[-1].priority, key, mission_id))
    return assignments


def _batch_to_share(assignments: list[Assignment], task: Candidate, key: FairnessKey) -> Assignment | None:
    """Find the emptiest batch of other missions' tasks that a task with no slot could join."""
    # A plugin that is short in one mission is likely to be so in a new one. A command could be anything.
    guessed_short = not key.served and task.demand.adapter not in BUILT_IN_ADAPTERS
    if not (task.batchable and (key.batch_size or guessed_short)):
        return None
    with_room = (
        slot
        for slot in assignments
        if slot.batch_size and len(slot.tasks) < batching.LARGEST_BATCH and slot.load + 1 <= batching.MOST_SHARED_LOAD
        if slot.tasks[0].demand == task.demand and all(each.mission_id != task.mission_id for each in slot.tasks)
    )
    return min(with_room, key=lambda slot: slot.load, default=None)
