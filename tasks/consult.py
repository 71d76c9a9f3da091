"""Asking a model for a plan or an order, under a lease and outside any transaction."""

from mission.ledger import fleet, store
from mission.llm.gateway import Gateway
from mission.model.fleet import plans_wait
from mission.model.jobs import Consultation
from mission.rules import consulting
from scheduler import strategies
from tasks.runtime import Runtime
from tasks.turns import Turn, Turns
from workers.interrupt import Halt

# The gateway has its own, shorter limits. This is only so that a cancel can cut in.
LONGEST_SECONDS = 2 * strategies.PLANNING_SECONDS


def consult(runtime: Runtime, gateway: Gateway | None, asked: Consultation) -> None:
    def ask(halt: Halt) -> strategies.Advice:
        with runtime.ledger.transaction() as connection:
            members = fleet.members(connection)
        with halt.after(LONGEST_SECONDS):
            return strategies.consult(asked, gateway, members, runtime, runtime.name)

    turn = Turn(asked.token, ask, asked.take)
    Turns(runtime, [turn], lambda done, *_: _conclude(runtime, asked, done[asked.token]), brief=False).run()


def _conclude(runtime: Runtime, asked: Consultation, advice: strategies.Advice) -> None:
    with runtime.ledger.transaction() as connection:
        asks = plans_wait(fleet.members(connection), runtime.config.policy)
        with store.locked(connection, asked.site.mission) as state:
            consulting.conclude(state, asked.take, advice.event, advice.plan, asks)
    runtime.broker.deliver(state)
