"""Which ready tasks get the free slots. Priority and fairness are settled here, so queues stay short."""

import heapq
from collections.abc import Mapping
from dataclasses import dataclass

from mission.domain.records import Demand
from mission.domain.task_kinds import BUILT_IN_ADAPTERS
from mission.ledger.scheduling import Candidate, FairnessKey
from mission.rules import batching
from scheduler.routing import Capacity, Route


@dataclass
class Placed:
    """What one slot gets."""

    candidates: list[Candidate]
    route: Route
    # How many of its first mission's tasks would fill it, or 0 for a task that goes alone.
    size: int
    # How much of a batch's time its tasks are expected to take.
    share: float = 0


def place(
    candidates: list[Candidate],
    options: Mapping[Demand, list[Route]],
    scores: Mapping[Demand, Mapping[str, float]],
    capacity: Capacity,
) -> list[Placed]:
    """Higher priority first. Among equals, the mission with the fewest tasks under way, then the longest unserved."""
    waiting: dict[str, list[Candidate]] = {}
    for candidate in sorted(candidates, key=lambda each: (each.priority, -each.position)):
        waiting.setdefault(candidate.mission_id, []).append(candidate)
    turns = [(-own[-1].priority, own[-1].turn, mission_id) for mission_id, own in waiting.items()]
    heapq.heapify(turns)
    placed: list[Placed] = []
    while turns:
        _, turn, mission_id = heapq.heappop(turns)
        # Workers can outrun verifiers, and every other mission's reports would queue behind this one's.
        if turn.active >= batching.LARGEST_BATCH * (capacity.slots + 1):
            continue
        own = waiting[mission_id]
        first = own.pop()
        size = turn.batch_size if first.batchable else 0
        slot: Placed | None
        if route := capacity.choose(options[first.demand], scores[first.demand]):
            capacity.add(route[0])
            placed.append(slot := Placed([], route, size if batching.is_harmless(route[1]) else 0))
        else:
            slot = _with_room(placed, first, turn)
        if slot:
            together, most = [first], min(size if slot.size else 0, batching.LARGEST_BATCH - len(slot.candidates))
            while own and len(together) < most and own[-1][2:5] == first[2:5]:
                together.append(own.pop())
            slot.candidates += together
            slot.share += len(together) / (size or slot.size or 1)
            turn = turn._replace(active=turn.active + len(together), served=True)
        if own:
            heapq.heappush(turns, (-own[-1].priority, turn, mission_id))
    return placed


def _with_room(placed: list[Placed], candidate: Candidate, turn: FairnessKey) -> Placed | None:
    """With no slot left, the emptiest batch of other missions' tasks that it could travel in."""
    # A plugin that is short in one mission is likely to be so in a new one. A command could be anything.
    guessed = not turn.served and candidate.demand.adapter not in BUILT_IN_ADAPTERS
    if not (candidate.batchable and (turn.batch_size or guessed)):
        return None
    roomy = (
        slot
        for slot in placed
        if slot.size and len(slot.candidates) < batching.LARGEST_BATCH and slot.share <= batching.MOST_SHARES - 1
        if slot.candidates[0].demand == candidate.demand
        if all(each.mission_id != candidate.mission_id for each in slot.candidates)
    )
    return min(roomy, key=lambda slot: slot.share, default=None)
