"""One run of an agent: how it is started, and what its end and its calls to a model mean for the attempt."""

import os
from typing import TYPE_CHECKING

from mission.domain import hosts
from mission.domain.jobs import Job
from mission.domain.records import Report, Shortfall, Usage
from workers.agents import InstalledAgent, read_transcript
from workers.context import WorkerContext
from workers.interrupt import StopSignal
from workers.network import routes
from workers.output_log import Log

if TYPE_CHECKING:
    from workers.network.key_gateway import KeyGateway


class AgentRun:
    def __init__(self, agent: InstalledAgent, job: Job, output: Log, stop: StopSignal, worker: WorkerContext) -> None:
        self.agent, self._job, self._output = agent, job, output
        self.routing = routes.route(agent.table, agent.preset, agent.secrets)
        # The gateway may stop the agent, which leaves the attempt itself to be reported.
        self.stop = StopSignal(stop)
        self.gateway: KeyGateway | None = None
        if self.routing.routes:
            # Loaded on first use, so that a worker which runs only commands carries no HTTP client and no prices.
            from workers.network import account, key_gateway

            known = Usage(agent=agent.name, version=agent.version)
            own = account.Account(known, worker.meter.hold, worker.record_usage, job.mission.priced)
            self.gateway = key_gateway.KeyGateway(self.routing, own, output.note, self.stop.set)

    @property
    def network(self) -> bool | list[str]:
        """What the agent's table allows, as far as the task allows it too."""
        wide, narrow = self.agent.table.network or False, self._job.task.network
        return hosts.narrowed(wide, narrow) if isinstance(narrow, list) else wide

    @property
    def environment(self) -> dict[str, str]:
        return self.agent.preset.environment | (self.gateway or self.routing).environment

    @property
    def host_environment(self) -> dict[str, str]:
        """Where the proxy and the certificates for its connections are looked for."""
        own = {**self.agent.table.env, **self.agent.secrets}
        replaced = {name.upper() for name in own}
        return {name: value for name, value in os.environ.items() if name.upper() not in replaced} | own

    def report(self, exit_code: int | None) -> Report:
        """Say how the run ended. It has no exit code if it was stopped."""
        if (gateway := self.gateway) is None:
            return Report(exit_code=exit_code)
        if shortfall := gateway.shortfall:
            return Report(error=f"it was stopped, as {shortfall.reason}", shortfall=shortfall)
        # Aider exits with 0 whatever its provider says. Any agent may have done its work before a last call failed.
        if exit_code == 0 and gateway.account.calls:
            return Report(exit_code=0)
        if gateway.outage:
            return Report(outage=gateway.outage)
        return Report(exit_code=exit_code, error=gateway.error or ("it was stopped" if exit_code is None else None))

    def account_for(self, report: Report) -> Report:
        """Add the agent's usage and its last message. The gateway's count comes before the agent's own."""
        usage, said = read_transcript(self.agent, self._output.finish())
        shortfall, warning = report.shortfall, self.gateway.unpriced_refusal if self.gateway else None
        if self.gateway and (account := self.gateway.account).calls:
            counted = account.usage
            if unpriced := next(iter(account.unpriced), None):
                warning = f"`{unpriced}` has no known price, so the dollars may be too low"
                counted = counted.model_copy(update={"usd": max(counted.usd or 0, usage.usd or 0) or None})
            usage = counted
        elif self._job.mission.priced and usage.tokens and usage.usd is None:
            warning = f"`{self.agent.name}` reports {usage.tokens:,} tokens and no price, so `budget.usd` can't be kept"
            shortfall = Shortfall(key="usd", reason=f"{warning}; use `budget.tokens`", unpriced=self.agent.name)
        facts = {"usage": usage, "statement": said or "", "shortfall": shortfall, "warning": warning}
        return report.model_copy(update=facts)
