"""Real processes and servers are killed, frozen and wiped under a stream of missions.

CHAOS_FAULTS sets how long it goes on and CHAOS_SEED which faults are dealt. Timing still differs from run to run.
"""

import hashlib
import json
import os
import random
import signal
import time
from collections import Counter
from contextlib import suppress

import pytest

from mission import Unavailable
from mission.ledger.connection import Ledger
from mission.proof.ledger_audit import audit_ledger
from tests.support.missions import graph

FAULTS = int(os.environ.get("CHAOS_FAULTS", "9"))
SEED = int(os.environ.get("CHAOS_SEED", "1"))
LEASE_SECONDS = 2
AT_ONCE = 4
NEEDS = {"a": ["seed"], "b": ["a"], "c": ["a"], "d": ["a"], "e": ["b", "c"], "f": ["d", "e"]}
# A task lists the items of one group, and another follows it item for item. The item 0 fails, and is tolerated.
SIZE = 12
QUICK = ["list", "first", "second", *(f"{group}.{n}" for group in ("first", "second") for n in range(1, SIZE))]
ROLES = ("scheduler", "verifier", "worker")
KINDS = [
    *(f"{verb} {role}" for verb in ("kill", "freeze") for role in ROLES),
    *("wipe redis", "restart redis", "crash postgres"),
]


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


class Chaos:
    def __init__(self, fleet, postgres):
        self.fleet, self.postgres = fleet, postgres
        self.dice = random.Random(SEED)
        self.roles = {(role, number): self.launch(role) for role in ROLES for number in range(2)}
        self.frozen, self.missions = {}, []

    def launch(self, role):
        slots = () if role == "scheduler" else ("--concurrency", 2)
        return self.fleet.launch(role, *slots, MISSION_LEASE_SECONDS=LEASE_SECONDS)

    def tend(self, submit=True):
        """Do what an operator's process manager would, and keep missions coming."""
        for key, role in self.roles.items():
            if role.process.poll() is not None:
                # Only a role that was killed, or that started while Postgres was down, may have ended.
                assert role.process.returncode in (-signal.SIGKILL, 4), role.log.read_text()
                self.roles[key] = self.launch(key[0])
        for role in [role for role, until in self.frozen.items() if time.monotonic() > until]:
            role.signal_all(signal.SIGCONT)
            del self.frozen[role]
        ((unfinished,),) = self.fleet.sql("SELECT count(*) FROM mission.missions WHERE outcome IS NULL")
        with suppress(Unavailable):
            for _ in range(AT_ONCE - unfinished if submit else 0):
                file = self.fleet.file(mission(), {"seed": seed_of(len(self.missions))})
                self.missions.append(self.fleet.client.submit(file, key=str(len(self.missions))))
        return unfinished

    def strike(self, kind):
        verb, target = kind.split()
        number, frozen_seconds = self.dice.randrange(2), self.dice.uniform(0.5, 3 * LEASE_SECONDS)
        if verb == "kill":
            self.roles[target, number].kill()
        elif verb == "freeze":
            self.roles[target, number].signal_all(signal.SIGSTOP)
            self.frozen[self.roles[target, number]] = time.monotonic() + frozen_seconds
        elif verb == "wipe":
            self.fleet.redis_client.flushall()
        elif verb == "restart":
            self.fleet.restart_redis()
        else:
            self.postgres.crash_and_restart()


@pytest.mark.slow
def test_every_mission_ends_verified_with_the_right_bytes(fleet, postgres):
    chaos, began = Chaos(fleet, postgres), time.monotonic()
    fleet.wait_until_registered(*chaos.roles.values())
    dealt = (KINDS * FAULTS)[:FAULTS]
    chaos.dice.shuffle(dealt)
    for kind in dealt:
        for _ in range(chaos.dice.randrange(4, 12)):
            chaos.tend()
            time.sleep(0.2)
        chaos.strike(kind)
    deadline = time.monotonic() + 180
    # On a busy machine, none of the first missions may have ended yet to make room for another.
    while chaos.tend(submit=(too_few := len(chaos.missions) <= AT_ONCE)) or too_few:
        assert time.monotonic() < deadline, "a mission is stuck"
        time.sleep(0.2)

    ledger, lost, batched, cut, reused = Ledger(fleet.url()), 0, 0, 0, 0
    for number, mission_id in enumerate(chaos.missions):
        status, seed = fleet.client.status(mission_id), seed_of(number)
        assert (status.outcome, status.tolerated) == ("verified", 1), status
        written = fleet.client.result(mission_id, fleet.folder / "results")
        assert {"seed": seed} | {path.name: path.read_text() for path in written} == expected(seed)
        verdicts = [(event["task"], event["passed"]) for event in fleet.events(mission_id, "task-verified")]
        assert sorted(verdicts) == sorted([("first.0", False), *((name, True) for name in (*NEEDS, *QUICK))])
        audit_ledger(ledger, mission_id)
        lost += len(fleet.events(mission_id, "task-lost"))
        batched += sum("batch" in event for event in fleet.events(mission_id, "task-claimed"))
        cut += sum("cut" in event for event in fleet.events(mission_id, "task-released"))
        reused += sum(bool(task.reused_from) for task in status.tasks.values())
    assert len(chaos.missions) > AT_ONCE and batched and reused
    print(f"\nseed {SEED}: {dict(Counter(dealt))} in {time.monotonic() - began:.0f} s")
    tasks = len(chaos.missions) * (len(NEEDS) + len(QUICK) + 1)
    print(f"{len(chaos.missions)} missions verified, {tasks} tasks, {reused} reused, {lost} attempts lost")
    print(f"{batched} claims were in batches, and {cut} of those were cut off or handed back")
