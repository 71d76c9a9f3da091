"""The real scheduler, worker and verifier, as processes of the kernel. Only Celery's loops are stood in for."""

import os
from functools import partial
from types import SimpleNamespace

from mission import broker
from mission.config.operator_file import Config
from mission.domain.fleet import (
    ADVANCE_QUEUE,
    VERIFY_QUEUE,
    Contract,
    FleetMember,
    LanguageModel,
    Offer,
    verifier_queue,
)
from mission.domain.task_kinds import APPLY_ADAPTER, BUILT_IN_KINDS, COMBINE_ADAPTER
from scheduler.coordinator import Coordinator
from scheduler.lease_clock import TICK_SECONDS
from tasks.execute import Worker
from tasks.runtime import Heartbeat
from tasks.verifier_slots import VerifierSlots
from tasks.verify import Verifier
from tests.support.simulation.kernel import Process
from tests.support.simulation.scripted_work import Context

OFFERS = {key: Offer(authority=BUILT_IN_KINDS[key].authority) for key in ("run", "model", "agent")}
OFFERS |= {COMBINE_ADAPTER: Offer(authority="propose"), APPLY_ADAPTER: Offer(authority="create")}
MODEL = LanguageModel(name="scripted", priced=False)
# The capabilities of the first verifier, and of the second.
HOSTS = [("gpu",), None]


def choose_fleet(random, policy):
    """Declare one or two of each role, and a second pool that has a capability. The first pool may have a limit."""
    limit, member = random.choice([None, 1, 2]), partial(FleetMember, id="")
    contract = partial(Contract, adapters=OFFERS, repositories=("/",), approval_from=policy.approval_from)
    default, gpu = contract(pool="default"), contract(pool="gpu", capabilities=("gpu",))

    def one_or_two():
        return random.randint(1, 2)

    return [
        *(member(role="scheduler", policy=policy) for _ in range(one_or_two())),
        *(member(role="verifier", slots=one_or_two(), model=MODEL, capabilities=c) for c in HOSTS[: one_or_two()]),
        *(member(role="worker", slots=one_or_two(), contract=default, limit=limit) for _ in range(one_or_two())),
        member(role="worker", slots=1, contract=gpu),
    ]


class Role:
    """One life of a role. Its first process sends the heartbeats, and each slot has another."""

    def __init__(self, world, member, after=0):
        self._world, name = world, f"{member.role}-{len(world.roles)}"
        self.member, self.processes = member.model_copy(update={"id": name}), [Process(name, member.role)]
        self._slots = VerifierSlots(member.slots) if member.role == "verifier" else None
        if self._slots:
            world.cleanup.callback(os.close, self._slots._file)
        world.roles.append(self)
        world.kernel.spawn(self.processes[0], partial(world.until_reachable, self._run), after)

    def _runtime(self):
        world, name = self._world, self.member.id
        coordinator = Coordinator(world.ledger, world.redis.broker, world.lease_seconds, name)
        shared = {"ledger": world.ledger, "broker": world.redis.broker, "lease_seconds": world.lease_seconds}
        return SimpleNamespace(name=name, config=Config(policy=world.policy), coordinator=coordinator, **shared)

    def _run(self):
        runtime, kernel = self._runtime(), self._world.kernel
        with Heartbeat(runtime, self.member).running():
            for index in range(self._slots.processes if self._slots else self.member.slots):
                self.start_slot(index)
            while self.member.role == "scheduler":
                runtime.coordinator.tick()
                kernel.sleep(TICK_SECONDS)
            kernel.sleep()

    def start_slot(self, index):
        self.processes.append(slot := Process(f"{self.member.id}/{len(self.processes)}", self.member.role, index))
        self._world.kernel.spawn(slot, partial(self._consume, self._runtime()))

    def _consume(self, runtime):
        if pool := self.member.contract:
            queues, handlers = [pool.queue], {broker.EXECUTE: Worker(runtime, Context(), pool).execute}
        else:
            self._slots.release()
            capabilities = self.member.capabilities or ()
            queues = sorted({VERIFY_QUEUE, verifier_queue(capabilities), ADVANCE_QUEUE})
            handlers = {broker.VERIFY: Verifier(runtime, Context(), self._slots, capabilities).verify}
            handlers[broker.ADVANCE] = runtime.coordinator.try_dispatch
        while True:
            name, arguments = self._world.redis.receive(queues)
            handlers[name](*arguments)
