"""Decides which ready tasks get the free slots. Priority and fairness are settled here, so queues stay short."""

import heapq
from collections.abc import Mapping
from dataclasses import dataclass, field
from operator import attrgetter

from mission.domain.records import Demand
from mission.domain.task_kinds import BUILT_IN_ADAPTERS
from mission.ledger.scheduling import Candidate, FairnessKey
from mission.rules import batching
from scheduler.routing import Capacity, Route, Scores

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


def assign_slots(
    candidates: list[Candidate], routes: Mapping[Demand, list[Route]], scores: Scores, capacity: Capacity
) -> list[Assignment]:
    """Serve higher priority first, then the mission with the fewest tasks under way, then the longest unserved."""
    by_mission: dict[str, list[Candidate]] = {}
    for candidate in sorted(candidates, key=lambda each: (each.priority, -each.position)):
        by_mission.setdefault(candidate.mission_id, []).append(candidate)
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
