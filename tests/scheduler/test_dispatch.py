"""Which tasks get the free slots, and which of them share one."""

from datetime import UTC, datetime

import pytest

from mission.domain.fleet import Contract, FleetMember, Offer
from mission.domain.records import Demand
from mission.ledger.scheduling import Candidate, FairnessKey
from scheduler.dispatch import assign_slots
from scheduler.routing import Capacity

POOL = Contract(pool="default", adapters={name: Offer(authority="analyze") for name in ("run", "plugin")})


def ready(mission, count, batch_size, adapter="plugin", served=True, alone=()):
    demand = Demand(adapter=adapter, authority="analyze", ceiling="create")
    key = FairnessKey(0, datetime(2026, 1, 1, tzinfo=UTC), served, batch_size)
    return [Candidate(mission, f"{mission}{n}", demand, n not in alone, 0, n, key) for n in range(count)]


def assigned(candidates, slots, authority="analyze"):
    """The limit leaves the pool no margin, so exactly `slots` messages fit."""
    capacity = Capacity([FleetMember(id="w", role="worker", slots=slots, limit=slots, contract=POOL)], [])
    routes = {each.demand: [(POOL, authority)] for each in candidates}
    return [[each.task for each in slot.tasks] for slot in assign_slots(candidates, routes, {}, capacity)]


def test_a_missions_tasks_fill_each_slot_up_to_its_batch_size():
    assert assigned(ready("a", 4, batch_size=3), slots=2) == [["a0", "a1", "a2"], ["a3"]]


def test_a_task_that_is_not_batchable_gets_a_slot_to_itself():
    assert assigned(ready("a", 4, batch_size=8, alone=[2]), slots=3) == [["a0", "a1"], ["a2"], ["a3"]]


def test_nothing_is_batched_on_a_route_that_gives_it_an_effect():
    assert assigned(ready("a", 2, 8) + ready("b", 2, 8), slots=1, authority="create") == [["a0"]]


def test_missions_share_a_batch_only_when_no_slot_is_free():
    candidates = ready("a", 2, 8) + ready("b", 2, 8)
    assert assigned(candidates, slots=2) == [["a0", "a1"], ["b0", "b1"]]
    assert assigned(candidates, slots=1) == [["a0", "a1", "b0", "b1"]]


def test_a_shared_batch_holds_at_most_four_missions_full_batches():
    candidates = [task for mission in "abcdef" for task in ready(mission, 1, batch_size=1)]
    assert assigned(candidates, slots=1) == [["a0", "b0", "c0", "d0"]]


@pytest.mark.parametrize(("adapter", "joining"), [("plugin", ["b0"]), ("run", [])])
def test_one_plugin_task_of_a_new_mission_is_guessed_to_be_short(adapter, joining):
    known = [task._replace(priority=1) for task in ready("a", 1, 8, adapter)]
    assert assigned(known + ready("b", 3, 0, adapter, served=False), slots=1) == [["a0", *joining]]
