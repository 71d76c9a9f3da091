"""The promises hold in seeded histories of the real roles, with faults. `make simulate` runs many more."""

import os
import subprocess
import sys
from contextlib import ExitStack, closing
from functools import partial

import pytest

from mission.domain import events as e
from mission.ledger.connection import Ledger
from mission.ledger.privileges import EVENTS
from mission.proof.ledger_audit import audit_ledger
from tests.support.missions import groups_in_parts
from tests.support.paths import ROOT
from tests.support.simulation import faults
from tests.support.simulation.history_checker import MEMBERS_AT_ONCE
from tests.support.simulation.shadow import MAKE_CLOCKS, ShadowedLedger
from tests.support.simulation.workload import BLOBS
from tests.support.simulation.world import World

SEEDS = 32
# More seeds are tried, up to this many, while something that is wanted has not been reached.
MOST_SEEDS = 320

# The promises mean little unless the histories get this far.
REACHED = {
    *e.TYPES,
    *faults.KINDS,
    *("verified", "cancelled", "timed_out", "budget_exhausted", "task_failed", "objective_failed"),
    *("a refused command", "work stopped", "an effect in doubt", "metered work lost", "resumed", "a claim moved"),
    *("reused outputs passed", "reused outputs failed", "reused outputs failed the whole"),
    *("rechecked outputs passed", "rechecked outputs failed", "passed in a batch", "a batch cut"),
    *("a group passed", "a member kept", "a member tolerated", "a member skipped", "a race won"),
    *("items from an output", "growth beside live work"),
    *("planner answered", "planner refused", "planner failed", "planner no_model", "decider answered"),
    *("a first plan by model", "a replan by model", "a replan by mcp", "a review's veto"),
    *("outage of work", "outage of review", "outage of planner"),
    *("combined-review passed", "a send-back", "apply passed"),
}


def test_the_promises_hold_under_faults():
    missing = REACHED
    for seed in range(MOST_SEEDS):
        world = World(seed).run()
        missing = missing - world.seen - {*world.faults.count}
        if seed + 1 >= SEEDS and not missing:
            break
    assert missing == set()


def test_a_seed_gives_the_same_history_in_another_process():
    command = [sys.executable, "-m", "tests.support.simulation", "--seed", "1"]
    shown = subprocess.check_output(command, cwd=ROOT, env=os.environ | {"PYTHONHASHSEED": "1"}, text=True)
    assert e.Evaluated.type in shown and shown == "\n".join(World(1).run().trace) + "\n"


@pytest.mark.parametrize("seed", range(int(os.environ.get("SHADOW_SEEDS", 2))))
def test_postgres_answers_each_query_as_the_ledger_in_memory_does(fleet, seed):
    fleet.write({text: text for text in BLOBS})
    files = {blob: fleet.folder / text for text, blob in BLOBS.items()}
    fleet.sql(MAKE_CLOCKS)
    with groups_in_parts(MEMBERS_AT_ONCE), ExitStack() as stack:
        real = {role: stack.enter_context(closing(Ledger(fleet.url(f"mission_{role}")))) for role in EVENTS}
        world = World(seed, partial(ShadowedLedger, real, files)).run()
        for mission_id in world.ledger.tables["missions"]:
            assert audit_ledger(real["operator"], mission_id)[1] == world.missions[mission_id].watch.history
