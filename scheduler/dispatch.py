"""Claiming ready tasks for free slots. Priority and fairness are settled here, so queues stay short."""

import heapq
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from mission.ledger import backlog, fleet, locks, store
from mission.ledger.backlog import Candidate
from mission.ledger.connection import Ledger
from mission.model.fleet import policy
from mission.model.records import Blocker, Demand
from mission.rules import batching, dispatch
from mission.rules.journal import settle
from mission.rules.state import State
from scheduler.routing import Capacity, Route, routes


class Placed(NamedTuple):
    """What one slot gets."""

    candidates: list[Candidate]
    route: Route
    as_a_batch: bool


def claim_round(ledger: Ledger) -> list[State]:
    """Commit one round of claims and blockers, and return the missions that it looked at."""
    with ledger.transaction() as connection:
        # One round at a time over the whole fleet, or two schedulers would fill the same slots.
        locks.hold(connection, "dispatch")
        members = fleet.members(connection)
        if (rules := policy(members)) is None:
            return []
        capacity = Capacity(members, backlog.load(connection))
        room = sum(max(capacity.free(pool, margin=True), 0) for pool in capacity.pools)
        candidates = backlog.candidates(connection, max(room, 1))
        demands = {text: Demand.model_validate_json(text) for text in {each.demand for each in candidates}}
        found = {text: routes(demand, capacity, rules) for text, demand in demands.items()}
        learnt = fleet.scores(connection) if candidates and len(capacity.pools) > 1 else {}
        scores = {
            text: {pool: score for (pool, adapter), score in learnt.items() if adapter == demand.adapter}
            for text, demand in demands.items()
        }

        blockers: dict[str, dict[str, Blocker]] = {}
        for candidate in candidates:
            if isinstance(blocker := found[candidate.demand], Blocker):
                blockers.setdefault(candidate.mission_id, {})[candidate.demand] = blocker
        options = {text: each for text, each in found.items() if isinstance(each, list)}
        claims: dict[str, list[Placed]] = {}
        joining = {text for text, demand in demands.items() if demand.joins}
        for each in placed([each for each in candidates if each.demand in options], options, joining, scores, capacity):
            claims.setdefault(each.candidates[0].mission_id, []).append(each)

        states = []
        for mission_id in {**claims, **blockers}:
            with store.locked(ledger, connection, mission_id) as state:
                mine = claims.get(mission_id, [])
                state.gather([candidate.task for each in mine for candidate in each.candidates], needs=True)
                for together, (pool, authority), brief in mine:
                    batch: list[str] | None = [] if brief else None
                    for candidate in together:
                        dispatch.claim(state, candidate.task, candidate.demand, pool, authority, rules, batch)
                for demand, blocker in blockers.get(mission_id, {}).items():
                    dispatch.wait_for_fleet(state, backlog.ready(connection, mission_id, demand), demand, blocker)
                settle(state)
            states.append(state)
    return states


def placed(
    candidates: list[Candidate],
    options: Mapping[str, list[Route]],
    joining: Collection[str],
    scores: Mapping[str, Mapping[str, float]],
    capacity: Capacity,
) -> Iterator[Placed]:
    """Higher priority first. Among equals, the mission with the fewest tasks under way, then the longest unserved."""
    waiting: dict[str, list[Candidate]] = {}
    for candidate in sorted(candidates, key=lambda each: (each.priority, -each.position)):
        waiting.setdefault(candidate.mission_id, []).append(candidate)
    turns = [(-own[-1].priority, own[-1].active, own[-1].served_at, mission_id) for mission_id, own in waiting.items()]
    heapq.heapify(turns)
    while turns:
        _, active, served_at, mission_id = heapq.heappop(turns)
        own = waiting[mission_id]
        candidate = own.pop()
        if route := capacity.choose(options[candidate.demand], scores[candidate.demand]):
            capacity.add(route[0])
            size = candidate.batch_size if candidate.demand in joining and batching.is_harmless(route[1]) else 0
            together = [candidate]
            while (
                own
                and len(together) < size
                and (own[-1].demand, own[-1].priority) == (candidate.demand, candidate.priority)
            ):
                together.append(own.pop())
            active += len(together)
            yield Placed(together, route, size > 0)
        if own:
            heapq.heappush(turns, (-own[-1].priority, active, served_at, mission_id))
