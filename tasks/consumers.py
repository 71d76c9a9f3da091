"""The two roles that are Celery workers: `worker` on its pool's queue, and `verifier` on its own."""

import gc
import logging
import os
import shutil
import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import partial

from celery import signals

from mission import broker
from mission.config.operator_file import Pool
from mission.domain.events import TaskReported
from mission.domain.fleet import ADVANCE_QUEUE, FRESH_QUEUE, VERIFY_QUEUE, Contract, LanguageModel, Member, Offer
from mission.domain.mission_file import Check, Task
from mission.domain.plans import Request, Step
from mission.domain.records import Evidence, Report
from mission.domain.rows import AttemptRow, MissionRow, TaskRow
from mission.domain.task_kinds import APPLY_ADAPTER, BUILT_IN_KINDS, COMBINE_ADAPTER, SYMPTOM_ADAPTER
from mission.domain.values import rank
from mission.errors import Refused
from mission.ledger import inspection
from mission.llm.gateway import Gateway
from scheduler.coordinator import Coordinator
from tasks import json_logging
from tasks.context_builder import equip, sandbox_fault, with_agent
from tasks.execute import execute
from tasks.heartbeat import Presence
from tasks.runtime import Runtime
from workers.context import WorkerContext
from workers.plugins.child_processes import start_orphan_killer
from workers.scratch import remove

# Most work waits on something, so even a small machine gets a few slots.
FEWEST_WORKER_SLOTS = 4
FEWEST_VERIFIER_SLOTS = 2
# A verifier that has a model spends these waiting for its plans and reviews.
MODEL_SLOTS = 2
OBJECTS_BETWEEN_COLLECTIONS = 20_000
# Built once before the slots are forked, and not again in each of them.
BUSIEST_MODELS = (Check, Task, Step, Request, Report, Evidence, MissionRow, TaskRow, AttemptRow, TaskReported)

log = logging.getLogger(__name__)


def worker(runtime: Runtime, name: str, flags: Pool) -> None:
    """Flags add to the pool's table in the operator's file, and can't raise its authority or the policy's."""
    config = runtime.config
    table = config.pools.get(name, Pool())
    plugins, secrets = [*table.plugins, *flags.plugins], config.read(table.secrets)
    context = equip(runtime.settings, config, runtime, plugins, table.mounts, secrets, runtime.local)
    context = replace(context, gateway=_gateway(runtime), snapshot=partial(_snapshot, runtime))
    available = {None, *(["model"] if context.gateway else [])}
    if fault := sandbox_fault(context):
        log.warning("this worker takes no `run` tasks, as its sandbox can't start (%s); see `mission doctor`", fault)
    else:
        available.add("sandbox")
        if agent := flags.agent or table.agent:
            context = with_agent(context, config, agent)
            available.add("agent")
    offers = dict(context.plugins.offers) | {SYMPTOM_ADAPTER: Offer(authority="observe")}
    offers |= {
        key: Offer(authority=kind.authority) for key, kind in BUILT_IN_KINDS.items() if kind.requires in available
    }
    repositories = [str(folder.resolve()) for folder in (*table.repositories, *flags.repositories)]
    if shutil.which("git"):
        offers |= {COMBINE_ADAPTER: Offer(authority="propose"), APPLY_ADAPTER: Offer(authority="create")}
    contract = Contract(
        pool=name,
        adapters=offers,
        capabilities=tuple(sorted({*table.capabilities, *flags.capabilities})),
        authority=min(filter(None, [config.policy.authority, table.authority, flags.authority]), key=rank),
        approval_from=config.policy.approval_from,
        auto_apply=config.policy.auto_apply,
        repositories=tuple(sorted(repositories or (["/"] if runtime.local else []))),
    )
    slots = flags.concurrency or table.concurrency or max(_cores(), FEWEST_WORKER_SLOTS)
    limit = min(filter(None, [table.limit, flags.limit]), default=None)
    member = Member(id=runtime.name, role="worker", slots=slots, contract=contract, limit=limit, model=_model(context))
    _consume(runtime, context, member, [contract.queue], {broker.EXECUTE: partial(execute, runtime, context, contract)})


def verifier(runtime: Runtime, flags: Pool) -> None:
    # Loaded here, so that a worker carries none of the checks' libraries.
    from tasks.verify import Verifier

    config = runtime.config
    context = equip(
        runtime.settings, config, runtime, flags.plugins, (), dict(_readable_secrets(runtime)), runtime.local
    )
    context = replace(context, gateway=_gateway(runtime))
    if fault := sandbox_fault(context):
        log.warning("checks that run commands will be errors, as the sandbox can't start (%s)", fault)
    coordinator = Coordinator(runtime.ledger, runtime.broker, runtime.lease_seconds)
    slots = flags.concurrency or max(_cores(), FEWEST_VERIFIER_SLOTS) + (MODEL_SLOTS if context.gateway else 0)
    member = Member(id=runtime.name, role="verifier", slots=slots, model=_model(context))
    handlers: dict[str, Callable[..., None]] = {
        broker.VERIFY: Verifier(runtime, context, coordinator).verify,
        broker.ADVANCE: coordinator.advance_if_able,
    }
    _consume(runtime, context, member, [VERIFY_QUEUE, FRESH_QUEUE, ADVANCE_QUEUE], handlers)


def _gateway(runtime: Runtime) -> Gateway | None:
    return Gateway(runtime.settings.model) if runtime.settings.model else None


def _model(context: WorkerContext) -> LanguageModel | None:
    return context.gateway.model if context.gateway else None


def _snapshot(runtime: Runtime) -> tuple[datetime, dict[str, object]]:
    with runtime.ledger.transaction(snapshot=True) as connection:
        return inspection.snapshot(connection)


def _readable_secrets(runtime: Runtime) -> Iterator[tuple[str, str]]:
    """A verifier needs no secret, but masks those that it can read, as a check may print what a task wrote."""
    for name, secret in runtime.config.secrets.items():
        with suppress(Refused):
            yield name, secret.read(name)


def _cores() -> int:
    return len(os.sched_getaffinity(0))


def _consume(
    runtime: Runtime,
    context: WorkerContext,
    member: Member,
    queues: Sequence[str],
    handlers: dict[str, Callable[..., None]],
) -> None:
    json_logging.mask(context.masked)
    app = runtime.broker.app
    for name, handler in handlers.items():
        app.task(name=name, shared=False, lazy=False)(_plain(handler))
    presence = Presence(runtime, member)

    def in_each_slot(**_: object) -> None:
        # Celery would raise SystemExit inside the work, which would then look like the work's own failure.
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        if context.plugins.adapters or context.plugins.checks:
            start_orphan_killer()

    signals.worker_process_init.connect(in_each_slot, weak=False)
    signals.worker_shutting_down.connect(lambda **_: presence.drain(), weak=False)
    for model in BUSIEST_MODELS:
        model.model_rebuild()
    # The same for Celery's search of every installed package for backends.
    _ = app.backend
    # What is loaded by now stays shared between the forked slots only if the collector leaves it alone.
    gc.freeze()
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    try:
        with presence.kept():
            app.Worker(
                hostname=runtime.name,
                queues=list(queues),
                concurrency=member.slots,
                pool_cls="prefork",
                quiet=True,
                without_gossip=True,
                without_mingle=True,
                redirect_stdouts=False,
            ).start()
    finally:
        remove(context.scratch.root)


def _plain(handler: Callable[..., None]) -> Callable[..., None]:
    """Celery wants a function with a name and a signature."""

    def task(*arguments: object) -> None:
        handler(*arguments)

    return task
