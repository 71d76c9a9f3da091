"""Asking a model for a plan or an order, under a lease and outside any transaction."""

from mission.domain.fleet import plans_wait
from mission.domain.jobs import Consultation
from mission.ledger import membership, unit_of_work
from mission.llm.gateway import Gateway
from mission.rules.lifecycle import consultations
from scheduler import advisers
from tasks.batch_runner import BatchRunner, Turn
from tasks.runtime import Runtime
from workers.interrupt import StopSignal

# The gateway has its own, shorter limits. This is only so that a cancel can cut in.
LONGEST_SECONDS = 2 * advisers.PLANNING_SECONDS


def consult(runtime: Runtime, gateway: Gateway | None, asked: Consultation) -> None:
    def ask(stop: StopSignal) -> advisers.Advice:
        with runtime.ledger.transaction() as connection:
            members = membership.members(connection)
        with stop.after(LONGEST_SECONDS):
            return advisers.consult(asked, gateway, members, runtime, runtime.name)

    turn = Turn(asked.token, ask, asked.epoch)
    BatchRunner(runtime, [turn], lambda done, *_: _conclude(runtime, asked, done[asked.token]), brief=False).run()


def _conclude(runtime: Runtime, asked: Consultation, advice: advisers.Advice) -> None:
    with runtime.ledger.transaction() as connection:
        asks = plans_wait(membership.members(connection), runtime.config.policy)
        with unit_of_work.lock_state(connection, asked.mission.id) as state:
            consultations.conclude(state, asked.epoch, advice.event, advice.plan, asks)
    runtime.broker.deliver(state)
