"""Runs seeded histories until enough faults have struck, or shows the history of one seed."""

import argparse
import time
from collections import Counter
from itertools import count

from tests.support.simulation.world import World


def show(seed):
    world = World(seed)
    try:
        world.run()
    finally:
        print("\n".join(world.trace), flush=True)


def search(first_seed, wanted_faults):
    faults, outcomes, events, began = Counter(), Counter(), 0, time.process_time()
    for histories, seed in enumerate(count(first_seed), 1):
        world = World(seed).run()
        faults += world.faults.count
        outcomes.update(mission.outcome for mission in world.ledger.tables["missions"].values())
        events += len(world.ledger.tables["events"])
        if faults.total() >= wanted_faults:
            print(
                f"{histories:,} histories passed, with {events:,} events, in {time.process_time() - began:.0f} s of CPU"
            )
            break
    for title, counts in ("faults", faults), ("missions", outcomes):
        print(f"{counts.total():7,} {title}", *(f"{n:9,} {name}" for name, n in counts.most_common()), sep="\n")


parser = argparse.ArgumentParser(prog="python -m tests.support.simulation", description=__doc__)
parser.add_argument("--faults", type=int, default=12_000, help="how many faults are enough")
parser.add_argument("--first", type=int, default=0, help="the seed to start from")
parser.add_argument("--seed", type=int, help="show only this seed's history")
given = parser.parse_args()
search(given.first, given.faults) if given.seed is None else show(given.seed)
