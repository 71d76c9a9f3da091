"""Decides which pools may run a task. Only declared contracts count, never a word in the task's text."""

from collections import Counter
from collections.abc import Iterable, Mapping

from mission.domain.fleet import Contract, FleetMember, Policy, pools
from mission.domain.records import AuthorityLimit, Blocker, Demand
from mission.domain.values import Level, highest, rank

Route = tuple[Contract, Level]
# By pool and adapter.
Scores = Mapping[tuple[str, str], float]


def routes(demand: Demand, capacity: "Capacity", rules: Policy) -> list[Route] | Blocker:
    """List the pools that can meet a demand, each with the authority that it has there, or else say what is missing."""
    offers = {pool.queue: offer for pool in capacity.pools if (offer := pool.offer(demand.adapter, demand.agent))}
    offering = [pool for pool in capacity.pools if pool.queue in offers]
    if rank(demand.authority) > rank(demand.submitted_limit):
        return _over_limit(demand.authority, "submitter", demand.submitted_limit)
    if rank(demand.authority) > rank(rules.authority):
        return _over_limit(demand.authority, "policy", rules.authority)
    if demand.repository and not (offering := [pool for pool in offering if pool.reaches(demand.repository)]):
        path = demand.repository
        return Blocker(missing="capability", name=f"repository {path}", detail=path, repository=path)
    if not offering and (capacity.pools or not demand.requires):
        name = f"agent {demand.agent}" if demand.agent else demand.adapter
        return Blocker(missing="adapter", name=name, agent=demand.agent)
    if demand.reviewed and not capacity.has_model:
        return Blocker(missing="adapter", name="model", detail="no verifier that is present has one for its `review`")
    for needed_there in (demand.verifier, demand.last_verifier):
        if needed_there and not capacity.verifiers_with(needed_there):
            return Blocker(missing="capability", name=needed_there[0], detail=" ".join(needed_there), verifier=True)

    def lacks(pool: Contract) -> list[str]:
        return sorted({*demand.requires, *offers[pool.queue].capabilities} - {*pool.capabilities})

    capable = [pool for pool in offering if not lacks(pool)]
    if not capable:
        nearest = min(offering, key=lambda pool: (len(lacks(pool)), pool.queue), default=None)
        needed = {*demand.requires, *(offers[nearest.queue].capabilities if nearest else ())}
        first = lacks(nearest)[0] if nearest else demand.requires[0]
        return Blocker(missing="capability", name=first, detail=" ".join(sorted(needed)))
    found = [(pool, highest(demand.authority, offers[pool.queue].authority)) for pool in capable]
    least = min((level for _, level in found), key=rank)
    if rank(least) > rank(demand.ceiling):
        return _over_limit(least, "mission", demand.ceiling)
    if rank(least) > rank(demand.submitted_limit):
        return _over_limit(least, "submitter", demand.submitted_limit)
    if rank(least) > rank(rules.authority):
        return _over_limit(least, "policy", rules.authority)
    limit = min(rank(demand.ceiling), rank(demand.submitted_limit), rank(rules.authority))
    allowed = [(pool, level) for pool, level in found if rank(level) <= min(limit, rank(pool.authority))]
    return allowed or _over_limit(least, "pool", highest(*(pool.authority for pool in capable)))


def _over_limit(level: Level, limit: AuthorityLimit, ceiling: Level) -> Blocker:
    whose = "submitter's policy" if limit == "submitter" else limit
    return Blocker(missing="authority", name=level, detail=f"the {whose} allows `{ceiling}` at most", limit=limit)


class Capacity:
    """The slots of the pools that are present, and how many of them are in use."""

    def __init__(self, members: list[FleetMember], load: Iterable[tuple[str, str, int]]) -> None:
        self._slots: Counter[str] = Counter()
        self._limits: dict[str, int] = {}
        self._by_queue: Counter[str] = Counter()
        self._by_pool: Counter[str] = Counter()
        for member in members:
            if member.present and (pool := member.contract):
                self._slots[pool.queue] += member.slots
                if member.limit:
                    self._limits[pool.pool] = min(member.limit, self._limits.get(pool.pool, member.limit))
        self.pools, self.total_slots = pools(members), self._slots.total()
        self.has_model = any(member.present and member.role == "verifier" and member.model for member in members)
        self._verifiers = {member.capabilities for member in members if member.present and member.capabilities}
        for name, queue, count in load:
            self._by_pool[name] += count
            self._by_queue[queue] += count

    def verifiers_with(self, capabilities: Iterable[str]) -> list[tuple[str, ...]]:
        """List the capabilities of each sort of verifier that is present and has these, which are at least one."""
        return sorted(own for own in self._verifiers if {*own}.issuperset(capabilities))

    def free(self, pool: Contract, margin: bool = False) -> int:
        """Count a pool's free slots. `margin` adds a few, so that a worker finds its next task queued."""
        slots = self._slots[pool.queue]
        room = slots + (margin and slots and max(1, slots // 4)) - self._by_queue[pool.queue]
        return min(room, self._limits[pool.pool] - self._by_pool[pool.pool]) if pool.pool in self._limits else room

    def choose(self, options: list[Route], adapter: str, scores: Scores) -> Route | None:
        """Pick the best-scored pool that has a free slot. A task is queued only if it has one pool to go to."""
        usable = [route for route in options if self.free(route[0], margin=len(options) == 1) > 0]
        return max(usable, key=lambda each: (scores.get((each[0].pool, adapter), 0), self.free(each[0])), default=None)

    def add(self, pool: Contract, count: int = 1) -> None:
        self._by_queue[pool.queue] += count
        self._by_pool[pool.pool] += count
