"""The promises hold in seeded histories, with messages dropped, repeated and reordered.

A failure names its flavor and seed. `simulate(MemoryMission, flavor, seed)` repeats it. To search further, set SEEDS.
"""

import os
from datetime import UTC, datetime
from functools import lru_cache, partial

import pytest

from mission.domain import events as e
from tests.support.ledger_mission import LedgerMission, connect_as_each_role
from tests.support.memory_mission import MemoryMission
from tests.support.simulation import BLOBS, Simulation

SEEDS = int(os.environ.get("SEEDS", 36))
# More seeds are tried, up to this many, while something that is wanted has not been reached.
MOST_SEEDS = 500
STEPS = 60
START = datetime(2020, 1, 1, tzinfo=UTC)

# On one pytest-xdist worker, the second test finds the first one's histories in the cache.
pytestmark = pytest.mark.xdist_group("simulation")

# The promises mean little unless the runs get this far.
EVERY_FLAVOR_REACHES = {
    *("completed", "cancelled", "failed", "a stale token", "a stale epoch", "a refused command"),
    *(e.TaskLost.type, e.TaskKept.type, e.TaskAsked.type, e.ConfirmationAsked.type, e.Approved.type, e.Rejected.type),
    *("a member done", "a group passed"),
    *("reused outputs passed", "reused outputs failed", "rechecked outputs passed"),
}
REACHES = {
    "groups": {
        *("items from an output", e.GroupRefused.type, "a member kept", "a member tolerated", "a member skipped"),
        *("rechecked outputs failed", "reused outputs failed the whole"),
        *("growth beside live work", "a race won", "timed_out", "budget_exhausted", "task_failed", "objective_failed"),
    },
    "batches": {"claimed together", "passed in a batch", "a batch cut", "a batch released"},
    "models": {
        *("planner answered", "planner refused", "planner failed", "planner no_model", "decider answered"),
        *("a first plan by model", "a replan by model", "a replan by mcp", "a review's veto"),
        *("outage of work", "outage of review", "outage of planner"),
        *(e.PlanProposed.type, e.PlanApproved.type, e.PlanRejected.type),
    },
    "repository": {"combined-review passed", "a send-back", "apply passed"},
}


@lru_cache(MOST_SEEDS)
def simulate(new_mission, flavor, seed):
    simulation = Simulation(new_mission(f"{flavor}-{seed}", START), seed, flavor)
    try:
        simulation.run(STEPS)
    except Exception as error:
        events = (f"{entry.seq} {entry.type} {entry.task or ''}" for entry in simulation.mission.history)
        error.add_note("\n".join([f"flavor {flavor}, seed {seed}, after these events:", *events]))
        raise
    return simulation


@pytest.mark.parametrize("flavor", REACHES)
def test_the_rules_hold_under_any_order_of_deliveries(flavor):
    missing = EVERY_FLAVOR_REACHES | REACHES[flavor]
    for seed in range(max(SEEDS, MOST_SEEDS)):
        missing -= simulate(MemoryMission, flavor, seed).seen
        if seed + 1 >= SEEDS and not missing:
            break
    assert missing == set()


@pytest.mark.parametrize(
    ("flavor", "wanted"),
    [
        ("groups", {"completed", "a stale token", "items from an output"}),
        ("groups", {e.TaskKept.type, "a member tolerated"}),
        ("groups", {"cancelled", e.TaskLost.type}),
        ("groups", {"reused outputs failed the whole"}),
        ("batches", {"a batch cut", "a member done", "reused outputs passed"}),
        ("models", {"failed", "a first plan by model", e.Deferred.type}),
        ("repository", {"a send-back", e.TaskRechecked.type}),
    ],
)
def test_the_tables_give_the_same_history_under_the_real_database_roles(fleet, flavor, wanted):
    runs = ((seed, simulate(MemoryMission, flavor, seed)) for seed in range(MOST_SEEDS))
    seed, in_memory = next((seed, run) for seed, run in runs if run.seen >= wanted)
    fleet.write({text: text for text in BLOBS})
    files = {blob: fleet.folder / text for text, blob in BLOBS.items()}
    with connect_as_each_role(fleet) as ledgers:
        on_tables = simulate(partial(LedgerMission, ledgers, files=files), flavor, seed)
    assert on_tables.seen >= wanted and on_tables.mission.history == in_memory.mission.history
