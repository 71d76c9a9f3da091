"""Claiming ready tasks for free slots. Priority and fairness are settled here, so queues stay short."""

import heapq
from collections.abc import Collection, Iterator, Mapping
from contextlib import nullcontext
from functools import lru_cache
from typing import NamedTuple

from mission.ledger import backlog, fleet, store
from mission.ledger.backlog import Candidate
from mission.ledger.connection import Connection, Ledger
from mission.model.fleet import policy
from mission.model.records import Blocker, Demand
from mission.rules import batching, dispatch
from mission.rules.journal import settle
from mission.rules.state import State
from scheduler.routing import Capacity, Route, routes

SPARE_MISSIONS = 8


class Placed(NamedTuple):
    """What one slot gets."""

    candidates: list[Candidate]
    route: Route
    as_a_batch: bool


def claim_round(
    ledger: Ledger, connection: Connection, held: State | None = None, thorough: bool = False
) -> list[State]:
    """One round of claims and blockers, under the `dispatch` lock. Returns the missions that it looked at.

    `held` is one that the caller has locked and changed, and is yet to write.
    """
    members = fleet.members(connection)
    if (rules := policy(members)) is None:
        return []
    capacity = Capacity(members, backlog.load(connection))
    room = sum(max(capacity.free(pool, margin=True), 0) for pool in capacity.pools)
    # With one pool, the missions whose turn is next fill it, unless they are held up. Then a tick sees the others.
    next_few = room + SPARE_MISSIONS if len(capacity.pools) == 1 and not thorough else None
    candidates = _with_unwritten(backlog.candidates(connection, max(room, 1), next_few), held)
    demands = {text: _demand(text) for text in {each.demand for each in candidates}}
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
        own = held if held and held.mission.id == mission_id else None
        with nullcontext(own) if own else store.locked(ledger, connection, mission_id) as state:
            mine = claims.get(mission_id, [])
            state.gather([candidate.task for each in mine for candidate in each.candidates], needs=True)
            for together, (pool, authority), brief in mine:
                batch: list[str] | None = [] if brief else None
                for candidate in together:
                    dispatch.claim(state, candidate.task, candidate.demand, pool, authority, rules, batch)
            for demand, blocker in blockers.get(mission_id, {}).items():
                ready = [*backlog.ready(connection, mission_id, demand), *state.task_rows]
                dispatch.wait_for_fleet(state, dict.fromkeys(ready), demand, blocker)
            settle(state)
        states.append(state)
    return states


_demand = lru_cache(1024)(Demand.model_validate_json)


def _with_unwritten(stored: list[Candidate], held: State | None) -> list[Candidate]:
    """The tables don't know yet what has become of `held`."""
    if held is None:
        return stored
    mission = held.mission
    others = [each for each in stored if each.mission_id != mission.id]
    if not dispatch.may_claim(held):
        return others
    standing = (mission.active, mission.served_at or held.now, mission.batch_size)
    own = [each[:5] for each in stored if each.mission_id == mission.id and each.task not in held.task_rows]
    own += [(mission.id, t.id, t.demand, t.priority, t.position) for t in held.task_rows.values() if t.is_due(held.now)]
    return [*others, *(Candidate(*each, *standing) for each in own)]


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
        # Workers can outrun verifiers, and every other mission's reports would queue behind this one's.
        if active >= batching.LARGEST_BATCH * (capacity.slots + 1):
            continue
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
