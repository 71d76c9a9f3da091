"""One history: a fleet, an operator and faults, until every mission has ended. Its seed decides all of it."""

import logging
import random
import sys
from contextlib import ExitStack, contextmanager, nullcontext
from types import SimpleNamespace
from unittest.mock import patch

from mission.domain.events import TaskClaimed
from mission.domain.fleet import Policy
from mission.domain.values import grouped
from mission.errors import Unavailable
from scheduler import advisers
from tasks import execute, verifier_slots, verify
from tests.support.missions import groups_in_parts
from tests.support.simulation import queries
from tests.support.simulation.faults import HARMLESS, Faults
from tests.support.simulation.history_checker import MEMBERS_AT_ONCE
from tests.support.simulation.kernel import Kernel, Process
from tests.support.simulation.ledger import MemoryLedger
from tests.support.simulation.operator import Operator
from tests.support.simulation.redis import MemoryRedis
from tests.support.simulation.roles import Role, choose_fleet
from tests.support.simulation.scripted_work import ScriptedWork
from tests.support.simulation.workload import FLAVORS
from workers import interrupt, reuse

FAULTY_SECONDS = 25
# After a model's outage, a mission may wait for five minutes.
MOST_SECONDS_TO_END = 500
ROLES_CODE = ("scheduler.", "tasks.", "workers.interrupt", "mission.system.threads")


class World:
    """After `run`, `trace` tells what happened, `seen` names what it came across, and `faults.count` counts those."""

    def __init__(self, seed, new_ledger=MemoryLedger):
        self.seed, self.random, self.flavor = seed, random.Random(seed), FLAVORS[seed % len(FLAVORS)]
        self.kernel, self.missions, self.roles, self.trace, self.seen = Kernel(), {}, [], [], set()
        self.lease_seconds = self.random.choice([2, 2, 4])
        self.policy = Policy(approve_plans=self.chance(0.3), approval_from=self.random.choice(["modify", "never"]))
        self.faults = Faults(self)
        self.ledger = new_ledger(self.kernel, self.random, self._committing, self.faults.may_strike)
        self.redis = MemoryRedis(self.kernel, self.random, self.faults.strikes)
        self.cleanup, self._has_ended = ExitStack(), False

    @groups_in_parts(MEMBERS_AT_ONCE)
    def run(self):
        for member in choose_fleet(self.random, self.policy):
            Role(self, member)
        self.kernel.spawn(Process("operator", "operator"), Operator(self).run)
        self.kernel.spawn(Process("the end"), self._await_the_end, after=FAULTY_SECONDS)
        try:
            with self.cleanup, self._standing_in():
                self.kernel.run(until=lambda: self._has_ended)
            for mission in (each for each in self.missions.values() if each.watch.history):
                mission.watch.audit(self.ledger.tables)
        except Exception as error:
            error.add_note(f"To see this history again: make simulate SEED={self.seed}")
            raise
        return self

    def chance(self, probability):
        return self.random.random() < probability

    def note(self, text):
        self.trace.append(f"{self.kernel.now:8.3f} {text}")

    def role_of(self, process):
        return next(role for role in self.roles if process in role.processes)

    def is_busy(self):
        return not all(mission.outcome for mission in self.ledger.tables["missions"].values())

    def may_lose_work(self):
        return bool(self.faults.count.keys() - HARMLESS)

    def until_reachable(self, step):
        """Start again whatever gives up when the ledger is away, as a supervisor or a person would."""
        while True:
            try:
                return step()
            except Unavailable:
                self.kernel.sleep(1)

    def _await_the_end(self):
        """Whatever has happened, every mission ends once the faults stop and the operator agrees to everything."""
        self.faults.are_on = False
        while self.is_busy():
            stuck = [mission.id for mission in self.ledger.tables["missions"].values() if not mission.outcome]
            assert self.kernel.now < FAULTY_SECONDS + MOST_SECONDS_TO_END, f"a mission never ended: {stuck}"
            self.kernel.sleep(1)
        self._has_ended = True

    def _committing(self, session):
        written = session.written.get("events", {})
        try:
            for mission_id, entries in grouped((key[0], entry) for key, entry in written.items()).items():
                self.missions[mission_id].watch.committing(session, entries)
            if any(entry.type == TaskClaimed.type for entry in written.values()):
                limits = {role.member.contract.pool: role.member.limit for role in self.roles if role.member.limit}
                for pool, _, used in queries.slots_in_use(session):
                    assert used <= limits.get(pool, used), "a pool is over its limit"
        except Exception as error:
            self.kernel.fail(error)

    @contextmanager
    def _standing_in(self):
        work, modules = ScriptedWork(self), self.kernel.modules()
        modules["secrets"] = SimpleNamespace(token_hex=lambda size: self.random.randbytes(size).hex())
        code = [module for name, module in sys.modules.items() if name.startswith(ROLES_CODE)]
        stand_ins = [
            *queries.stand_ins(),
            *((module, name, fake) for module in code for name, fake in modules.items() if name in vars(module)),
            (execute, "run_attempt", work.run_attempt),
            (reuse, "key", work.reuse_key),
            (verify, "run_checks", work.run_checks),
            (verifier_slots, "current_process_index", lambda base: self.kernel.process.index),
            (advisers, "consult", work.consult),
            (interrupt.StopSignal, "time_limit", lambda stop, seconds: nullcontext()),
            # A role logs an error that it didn't expect, and goes on.
            (logging.Logger, "exception", lambda *_, **__: self.kernel.fail(sys.exception())),
        ]
        with ExitStack() as patches:
            patches.callback(logging.disable, logging.root.manager.disable)
            logging.disable(logging.WARNING)
            for stand_in in stand_ins:
                patches.enter_context(patch.object(*stand_in))
            yield
