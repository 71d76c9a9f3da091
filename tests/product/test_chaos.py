"""Real processes, servers, disks, links and the ledger's clock fail under a stream of missions.

CHAOS_FAULTS sets how many faults are dealt, by default one of each kind, and CHAOS_SEED in what order. Timing still
differs from run to run.
"""

import hashlib
import json
import os
import random
import sys
import time
from collections import Counter
from contextlib import suppress

import psycopg
import pytest

from mission import Unavailable
from mission.domain import events as e
from mission.ledger.connection import Ledger
from mission.proof.ledger_audit import audit_ledger
from tests.support.chaos import chaotic_fleet
from tests.support.missions import graph
from tests.support.waiting import eventually

FAULTS = int(os.environ.get("CHAOS_FAULTS", "0"))
SEED = int(os.environ.get("CHAOS_SEED", "1"))
STUCK_SECONDS = 180
SHARE_AFTER_PROGRESS = 2 / 3
AT_ONCE = 4
NEEDS = {"a": ["seed"], "b": ["a"], "c": ["a"], "d": ["a"], "e": ["b", "c"], "f": ["d", "e"]}
# A task lists the items of one group, and another follows it item for item. The item 0 fails, and is tolerated.
SIZE = 12
QUICK = ["list", "first", "second", *(f"{group}.{n}" for group in ("first", "second") for n in range(1, SIZE))]
PROGRESS = """
    SELECT (SELECT count(*) FROM mission.missions WHERE outcome IS NULL),
           (SELECT count(*) FROM mission.attempts WHERE status = 'passed')
"""


def mission():
    tasks = {
        name: {
            "run": f"sleep 0.2; echo {name} | cat - {' '.join(after)} | sha256sum > {name}",
            "needs": [need for need in after if need in NEEDS],
            "checks": [{"plugin": "returns", "with": {"seconds": 0.1}}],
        }
        for name, after in NEEDS.items()
    }
    made = graph(tasks, {"inputs": ["seed"], "reuse": True})
    # These come first and are short, so that the faults strike batches too.
    quick = {"uses": "write", "with": {"seconds": 0.01}, "checks": [{"plugin": "returns"}]}
    unless_zero = [{"plugin": "returns", "with": {"value": "{{ item.good }}"}}]
    items = json.dumps([{"id": n, "good": n > 0} for n in range(SIZE)])
    made["tasks"] |= {
        "list": {"run": f"echo '{items}' > items.json", "outputs": ["items.json"], "inputs": []},
        "first": quick | {"needs": ["list"], "each": {"from": "items.json"}, "tolerate": 1, "checks": unless_zero},
        "second": quick | {"each": {"of": "first"}},
    }
    made["tasks"]["a"]["needs"] = ["second"]
    return made


def seed_of(number):
    """Every third mission repeats the first, and may take all its commands' outputs. The rest may take `list`'s."""
    return str(number if number % 3 else 0)


def expected(seed):
    made = {"seed": seed}
    for name, after in NEEDS.items():
        text = "".join([f"{name}\n", *(made[need] for need in after)])
        made[name] = f"{hashlib.sha256(text.encode()).hexdigest()}  -\n"
    return made


@pytest.fixture
def chaos(tmp_path, empty_cluster):
    with chaotic_fleet(tmp_path, empty_cluster, random.Random(SEED), 300 + FAULTS) as chaos:
        yield chaos


class Load:
    """Keeps missions coming."""

    def __init__(self, chaos):
        self._chaos, self.missions, self.unfinished, self.passed = chaos, [], 0, 0

    def tend(self, submit):
        """Return whether the ledger could be read, and written to if that was needed."""
        time.sleep(0.05)
        self._chaos.tend()
        fleet = self._chaos.fleet
        with suppress(psycopg.OperationalError, Unavailable):
            ((self.unfinished, self.passed),) = fleet.sql(PROGRESS)
            for _ in range(AT_ONCE - self.unfinished if submit else 0):
                file = fleet.file(mission(), {"seed": seed_of(len(self.missions))})
                self.missions.append(fleet.client.submit(file, key=str(len(self.missions))))
            return True
        return False

    def until(self, condition, submit=True):
        deadline = time.monotonic() + STUCK_SECONDS
        while not (self.tend(submit) and condition()):
            assert time.monotonic() < deadline, "a mission is stuck"

    def until_tasks_pass(self):
        self.until(lambda: True)
        before = self.passed
        self.until(lambda: self.passed > before)


@pytest.mark.slow
def test_every_mission_ends_verified_with_the_right_bytes(chaos):
    fleet, load, began = chaos.fleet, Load(chaos), time.monotonic()
    dealt = (chaos.kinds * (FAULTS or 1))[: FAULTS or len(chaos.kinds)]
    chaos.dice.shuffle(dealt)
    for number, kind in enumerate(dealt):
        # The others follow at once, and so strike a fleet that is still recovering.
        if not number or chaos.dice.random() < SHARE_AFTER_PROGRESS:
            load.until_tasks_pass()
        print(f"{time.monotonic() - began:.1f} s: {kind}", file=sys.stderr)
        chaos.strike(kind)
    load.until(lambda: chaos.is_calm and len(load.missions) > AT_ONCE)
    load.until(lambda: not load.unfinished, submit=False)
    seconds = time.monotonic() - began

    ledger, counts = Ledger(fleet.url()), Counter()
    for number, mission_id in enumerate(load.missions):
        status, seed = fleet.client.status(mission_id), seed_of(number)
        events = [entry.event() for entry in audit_ledger(ledger, mission_id)[1]]
        verdicts = [event for event in events if isinstance(event, e.TaskVerified)]
        failed = [each for each in verdicts if not each.passed]
        # As text, since pytest would cut a list short.
        why = "\n".join(f"{each.task}: {x.label}: {x.output}" for each in failed for x in each.evidence if x.against)
        assert [each.task for each in failed] == ["first.0"], why
        assert sorted(each.task for each in verdicts if each.passed) == sorted([*NEEDS, *QUICK])
        assert (status.outcome, status.tolerated) == ("verified", 1), status
        written = fleet.client.result(mission_id, fleet.folder / "results")
        assert {"seed": seed} | {path.name: path.read_text() for path in written} == expected(seed)
        counts["verdicts"] += len(verdicts)
        counts["reused"] += sum(bool(task.reused_from) for task in status.tasks.values())
        counts["lost"] += sum(isinstance(event, e.TaskLost) for event in events)
        counts["deferred"] += sum(isinstance(event, e.Deferred) for event in events)
        counts["batched"] += sum(isinstance(event, e.TaskClaimed) and bool(event.batch) for event in events)
        counts["cut"] += sum(isinstance(event, e.TaskReleased) and event.cut for event in events)
    assert counts["batched"] and counts["reused"]
    # No part has died quietly.
    eventually(lambda: chaos.tend() or chaos.all_are_able())
    print(f"\nseed {SEED}: {dict(Counter(dealt))} in {seconds:.0f} s")
    print(f"{len(load.missions)} missions verified: {dict(counts)}")
