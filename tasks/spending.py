"""Keeps what an attempt is spending in the ledger, where its mission's other attempts see it."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

from mission.domain.jobs import MissionContext
from mission.domain.records import Cost, Estimate, Shortfall, Usage
from mission.errors import MissionError
from mission.ledger.unit_of_work import UnitOfWork, committed
from mission.llm.metering import Meter
from mission.rules import budget
from mission.rules.lifecycle import attempt_commands
from tasks.runtime import Runtime, retry_while_unavailable
from workers.context import WorkerContext


def metered(context: WorkerContext, runtime: Runtime, mission: MissionContext, token: str, epoch: int) -> WorkerContext:
    """Give a context the meter of one attempt. `epoch` is 0 for a worker."""

    def hold(used: Cost, call: Estimate | None) -> Shortfall | bool:
        with runtime.ledger.transaction(durable=False) as session:
            locked = (unit := UnitOfWork(session)).lock_attempts({mission.id: [token]}, with_work=False)
            answer = budget.hold(locked[0][0], token, epoch, used, call) if locked else False
            unit.flush()
        return answer

    def record(usage: Usage) -> None:
        # If the ledger is away, the agent's next call or its report stores the total.
        with suppress(MissionError), committed(runtime.ledger, then=runtime.broker.deliver) as unit:
            for state, _ in unit.lock_attempts({mission.id: [token]}, with_work=False):
                attempt_commands.meter(state, token, usage)

    context = replace(context, record_usage=record) if context.agent or context.agents else context
    if not mission.metered:
        return context
    return replace(context, meter=Meter(lambda used, call: retry_while_unavailable(partial(hold, used, call))))
