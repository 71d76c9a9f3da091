"""Asking a model for a plan or an order, under a lease and outside any transaction."""

from functools import partial

from mission.ledger import fleet, store
from mission.llm.gateway import Gateway
from mission.model.fleet import plans_wait
from mission.model.jobs import Consultation
from mission.rules import consulting
from scheduler import strategies
from tasks.runtime import Runtime, patiently
from workers.interrupt import Halt

# The gateway has its own, shorter limits. This is only so that a cancel can cut in.
LONGEST_SECONDS = 2 * strategies.PLANNING_SECONDS


def consult(runtime: Runtime, gateway: Gateway | None, asked: Consultation, halt: Halt) -> None:
    with runtime.ledger.transaction() as connection:
        members = fleet.members(connection)
    with halt.after(LONGEST_SECONDS):
        advice = strategies.consult(asked, gateway, members, runtime, runtime.name)
    patiently(partial(_conclude, runtime, asked, advice))


def _conclude(runtime: Runtime, asked: Consultation, advice: strategies.Advice) -> None:
    with runtime.ledger.transaction() as connection:
        asks = plans_wait(fleet.members(connection), runtime.config.policy)
        with store.locked(runtime.ledger, connection, asked.site.mission) as state:
            consulting.conclude(state, asked.take, advice.event, advice.plan, asks)
    runtime.broker.deliver(state)
