"""The two roles that are Celery workers: `worker` on its pool's queue, and `verifier` on its own."""

import gc
import logging
import os
import shutil
import signal
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from celery import signals
from kombu.transport import virtual

from mission import broker
from mission.config import installed_agents
from mission.config.operator_file import Config, Pool
from mission.domain.events import TaskReported
from mission.domain.fleet import ADVANCE_QUEUE, FIRE_QUEUE, VERIFY_QUEUE, Contract, FleetMember, Offer, verifier_queue
from mission.domain.mission_file import Check, Task
from mission.domain.plans import Request, Step
from mission.domain.records import Evidence, Report
from mission.domain.rows import AttemptRow, MissionRow, TaskRow
from mission.domain.task_kinds import (
    APPLY_ADAPTER,
    BUILT_IN_KINDS,
    COMBINE_ADAPTER,
    ENVIRONMENT_ADAPTER,
    SYMPTOM_ADAPTER,
)
from mission.domain.values import rank
from mission.errors import Refused
from mission.llm.gateway import Gateway
from tasks.context_builder import build_context, lasting_sandbox_fault, load_agent, restore_sandbox
from tasks.execute import Worker
from tasks.json_logging import JsonLines
from tasks.runtime import Heartbeat, Runtime
from tasks.verifier_slots import VerifierSlots
from workers.agents import InstalledAgent
from workers.context import WorkerContext
from workers.folders import remove
from workers.plugin_host import start_orphan_killer

# The defaults. Most work waits on something, so even a small machine gets a few slots.
WORKER_SLOTS = max(len(os.sched_getaffinity(0)), 4)
VERIFIER_SLOTS = max(len(os.sched_getaffinity(0)), 2)
# A verifier that has a model spends these waiting for its plans and reviews.
MODEL_SLOTS = 2
# Built once before the slots are forked, and not again in each of them.
BUSIEST_MODELS = (Check, Task, Step, Request, Report, Evidence, MissionRow, TaskRow, AttemptRow, TaskReported)

# By the names of their Celery tasks.
Handlers = dict[str, Callable[..., None]]

log = logging.getLogger(__name__)


def run_worker(runtime: Runtime, name: str, flags: Pool) -> None:
    """Serve a pool. Flags add to its table in the operator's file, and can't raise its authority or the policy's."""
    config = runtime.config
    table = config.pools.get(name, Pool())
    context = _context(runtime, [*table.plugins, *flags.plugins], table, config.read(table.secrets))
    available = {None, *(["model"] if context.gateway else [])}
    if fault := lasting_sandbox_fault(context):
        log.warning("this worker takes no `run` tasks, as its sandbox can't start (%s); see `mission doctor`", fault)
    else:
        available.add("sandbox")
        agents = {each: load_agent(context, config, each) for each in flags.agent_names or table.agent_names}
        if first := next(iter(agents.values()), None):
            available.add("agent")
        if runtime.local and name == "default" and not (flags.agent_names or table.agents):
            agents |= _runnable_agents(context, config, [each for each in config.agents if each not in agents])
        context = replace(context, agent=first, agents=agents)
    offers = dict(context.plugins.offers) | dict.fromkeys(
        [SYMPTOM_ADAPTER, ENVIRONMENT_ADAPTER], Offer(authority="observe")
    )
    kinds = [kind for kind in BUILT_IN_KINDS.values() if kind.requires in available]
    offers |= {kind.key: Offer(authority=kind.authority) for kind in kinds}
    repositories = [str(folder.resolve()) for folder in (*table.repositories, *flags.repositories)]
    if shutil.which("git"):
        offers |= {COMBINE_ADAPTER: Offer(authority="propose"), APPLY_ADAPTER: Offer(authority="create")}
    _serve(runtime, context, name, flags, offers, repositories or (["/"] if runtime.local else []))


def run_agent_worker(runtime: Runtime, pool: str, name: str) -> None:
    """Serve only the tasks that name one agent, which may be an installed preset with no table."""
    config = runtime.config
    table, declared = config.pools.get(pool, Pool()), installed_agents.declaring(config, os.environ, name)
    # The operator has given the pool's secrets to no agent that was only found.
    context = _context(runtime, [], table, config.read(table.secrets) if name in config.agents else {})
    if fault := lasting_sandbox_fault(context):
        raise Refused(f"the agent `{name}` can't be run, as the sandbox can't start ({fault}); see `mission doctor`")
    _serve(runtime, replace(context, agents={name: load_agent(context, declared, name)}), pool, Pool(), {}, [])


def _serve(
    runtime: Runtime, context: WorkerContext, name: str, flags: Pool, offers: dict[str, Offer], repositories: list[str]
) -> None:
    config = runtime.config
    table = config.pools.get(name, Pool())
    contract = Contract(
        pool=name,
        adapters=offers,
        capabilities=tuple(sorted({*table.capabilities, *flags.capabilities})),
        authority=min(filter(None, [config.policy.authority, table.authority, flags.authority]), key=rank),
        approval_from=config.policy.approval_from,
        auto_apply=config.policy.auto_apply,
        repositories=tuple(sorted(repositories)),
        agents=dict.fromkeys(context.agents, Offer(authority=BUILT_IN_KINDS["agent"].authority)),
    )
    slots = flags.concurrency or table.concurrency or WORKER_SLOTS
    limit = min(filter(None, [table.limit, flags.limit]), default=None)
    member = FleetMember(id=runtime.name, role="worker", slots=slots, contract=contract, limit=limit)
    _consume(
        runtime, context, member, [contract.queue], {broker.EXECUTE: Worker(runtime, context, contract).execute}, slots
    )


def _runnable_agents(context: WorkerContext, config: Config, names: list[str]) -> dict[str, InstalledAgent]:
    """Load agents that the pool doesn't list. One may be meant for another host, and so a fault stops nothing."""
    loaded = {}
    for name in names:
        try:
            loaded[name] = load_agent(context, config, name)
        except Refused as error:
            log.warning("no task can name the agent `%s` here: %s", name, error)
    return loaded


def run_verifier(runtime: Runtime, flags: Pool) -> None:
    # Loaded here, so that a worker carries none of the checks' libraries.
    from scheduler.firing import fire_due
    from tasks.verify import Verifier

    def fire() -> None:
        fire_due(runtime.ledger, runtime.broker, runtime.lease_seconds)

    context = _context(runtime, flags.plugins, Pool(), dict(_readable_secrets(runtime)))
    if fault := lasting_sandbox_fault(context):
        log.warning("checks that run commands will wait, as the sandbox can't start (%s)", fault)
    table = runtime.config.verifier
    count = flags.concurrency or table.concurrency or VERIFIER_SLOTS + (MODEL_SLOTS if context.gateway else 0)
    slots, capabilities = VerifierSlots(count), tuple(sorted({*table.capabilities, *flags.capabilities}))
    signals.worker_process_init.connect(lambda **_: slots.release(), weak=False)
    member = FleetMember(id=runtime.name, role="verifier", slots=count, capabilities=capabilities or None)
    handlers: Handlers = {broker.ADVANCE: runtime.coordinator.try_dispatch}
    handlers[broker.VERIFY] = Verifier(runtime, context, slots, capabilities).verify
    handlers[broker.FIRE] = fire
    queues = sorted({VERIFY_QUEUE, verifier_queue(capabilities), ADVANCE_QUEUE, FIRE_QUEUE})
    _consume(runtime, context, member, queues, handlers, slots.processes)


def _context(runtime: Runtime, plugins: list[Path], pool: Pool, secrets: dict[str, str]) -> WorkerContext:
    settings, config = runtime.settings, runtime.config
    context = build_context(settings, config, runtime, plugins, pool.mounts, secrets, runtime.local, pool.devices)
    gateway = Gateway(runtime.settings.model) if runtime.settings.model else None
    return replace(context, gateway=gateway, snapshot=runtime.snapshot)


def _readable_secrets(runtime: Runtime) -> Iterator[tuple[str, str]]:
    """Yield the secrets that can be read here. A verifier masks them, as a check may print what a task wrote."""
    for name, secret in runtime.config.secrets.items():
        with suppress(Refused):
            yield name, secret.read(name)


def _consume(
    runtime: Runtime, context: WorkerContext, member: FleetMember, queues: list[str], handlers: Handlers, processes: int
) -> None:
    JsonLines.secrets = context.masked
    app = runtime.broker.app
    # When a connection breaks, Kombu would queue the messages in hand again, and leave a dump in /tmp if it couldn't.
    virtual.QoS.restore_at_shutdown = False
    for name, handler in handlers.items():
        app.task(name=name, shared=False, lazy=False)(handler)
    member = member.model_copy(update={"model": context.gateway and context.gateway.model})
    tests = (context.scratch.require_ready, partial(restore_sandbox, context), runtime.require_same_store)
    heartbeat = Heartbeat(runtime, member, *tests)

    def in_each_slot(**_: object) -> None:
        # Celery would raise SystemExit inside the work, which would then look like the work's own failure.
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        if context.plugins.adapters or context.plugins.checks:
            start_orphan_killer()

    signals.worker_process_init.connect(in_each_slot, weak=False)
    signals.worker_shutting_down.connect(lambda **_: heartbeat.drain(), weak=False)
    for model in BUSIEST_MODELS:
        model.model_rebuild()
    # The same for Celery's search of every installed package for backends.
    _ = app.backend
    # What is loaded by now stays shared between the forked slots only if the collector leaves it alone.
    gc.freeze()
    try:
        with heartbeat.running():
            app.Worker(
                hostname=runtime.name,
                queues=queues,
                concurrency=processes,
                pool_cls="prefork",
                quiet=True,
                without_gossip=True,
                without_mingle=True,
                redirect_stdouts=False,
            ).start()
    finally:
        remove(context.scratch.root)
