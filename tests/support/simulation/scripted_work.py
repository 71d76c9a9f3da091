"""Stands in for commands, agents, checks and models. Each takes some time, and then ends as the seed decides."""

from contextlib import contextmanager
from dataclasses import dataclass, field
from types import SimpleNamespace

from mission.domain.events import Consulted
from mission.domain.records import Cost, Estimate, Outage, Report, Usage
from mission.domain.values import digest
from mission.llm.metering import Meter
from mission.llm.provider_errors import OverBudget, ProviderDown
from scheduler.advisers import Advice
from tests.support.simulation.history_checker import REVIEW
from tests.support.simulation.workload import BLOBS
from workers.interrupt import Stopped

USAGE = Usage(provider="scripted", tokens=100)
ESTIMATE = Estimate(least=Cost(tokens=50), likely=Cost(tokens=150))
OUTAGE = Outage(reason="down")


@dataclass(frozen=True)
class Context:
    """As much of a `WorkerContext` as the roles' own steps read."""

    agent: bool = True
    masked: tuple = ()
    gateway: None = None
    record_usage: None = None
    meter: Meter = field(default_factory=Meter)


class ScriptedWork:
    def __init__(self, world):
        self._world, self._random, self._chance = world, world.random, world.chance
        self._failure_rate = world.random.choice([0.03, 0.1, 0.3])

    def _goes_wrong(self, times=1):
        return self._world.faults.are_on and self._chance(self._failure_rate * times)

    def _take_time(self, job, stop=None):
        short = self._chance(0.95 if self._world.missions[job.mission.id].workload.flavor == "batches" else 0.4)
        seconds = 0.01 if short else self._random.choice([0.15, 0.15, 0.3, 0.3, 0.6, 1.2 * self._world.lease_seconds])
        self._world.faults.may_strike("work")
        for _ in range(steps := int(seconds / 0.3) + 1):
            self._world.kernel.sleep(seconds / steps)
            if stop and stop.requested:
                self._world.seen.add("work stopped")
                raise Stopped
        return seconds

    def reuse_key(self, job, context):
        return job.reuse and digest([job.task.kind.value, job.task.outputs, job.patch])

    @contextmanager
    def run_attempt(self, job, context, log, stop, paths, earlier):
        key, taken = earlier.find(job, context)
        if taken:
            yield taken.model_copy(update={"seconds": 0.01})
            return
        self._world.missions[job.mission.id].watch.work_begins(job)
        try:
            report = self._work(job, context, stop)
        except OverBudget as error:
            report = Report(error=str(error), shortfall=error.shortfall)
        yield report.model_copy(update={"key": key})

    def _work(self, job, context, stop):
        requires, usage = job.task.kind.requires, None
        if requires == "model":
            usage = context.meter.call(lambda: ESTIMATE, lambda: SimpleNamespace(usage=USAGE), stop.pause).usage
        seconds = self._take_time(job, stop)
        for calls in (1, 2) if requires == "agent" else ():
            context.record_usage(usage := Usage(agent="scripted", tokens=40 * calls))
            seconds += self._take_time(job, stop)
        ending = self._random.choice(["missing", "exit", "exit", "ask"]) if self._goes_wrong() else None
        paths = [] if ending == "missing" else [*job.task.outputs, *filter(None, [job.patch])]
        return Report(
            outputs=dict.fromkeys(paths, BLOBS[self._random.choice("aab")]),
            exit_code=int(ending == "exit"),
            seconds=seconds,
            question="?" if ending == "ask" else None,
            outage=OUTAGE if requires == "model" and not ending and self._goes_wrong(2) else None,
            usage=usage,
        )

    def run_checks(self, job, context, stop):
        """Pass every check, or else give one of them another result or leave it out."""
        required, watch = [each.required for each in job.check_jobs], self._world.missions[job.mission.id].watch
        self._take_time(job, stop)
        if any(each.check.kind.calls_model for each in required) and self._goes_wrong():
            raise ProviderDown(OUTAGE, USAGE)
        found = [each.evidence("passed") for each in required]
        is_the_whole = not job.step and any(task.reused_from for task in watch.state.tasks(["last"]))
        if found and self._goes_wrong(8 if is_the_whole else 3 if job.step and job.step.id == REVIEW else 1.5):
            index = self._random.choice([*range(len(found)), len(found) - 1])
            other = self._random.choice(["failed", "failed", "error", None])
            found[index : index + 1] = [required[index].evidence(other)] if other or self._chance(0.5) else []
        watch.checks_ran(job, found)
        return found

    def consult(self, job, gateway, meter, members, store, who):
        self._take_time(job)
        result = self._random.choice(["refused", "failed", "no_model", "outage"]) if self._goes_wrong(2) else "answered"
        if result == "outage":
            raise ProviderDown(OUTAGE)
        order, plan, workload = [], None, self._world.missions[job.mission.id].workload
        if result == "answered" and job.adviser == "decider":
            order = self._random.sample(list(job.plan), len(job.plan))
        elif result == "answered":
            # Admission refuses the last of these, as it leaves the deliverable out.
            plan = self._random.choice([workload.plan(), job.plan or workload.plan(), {"a": workload.task("a", [])}])
        usage = USAGE if result in ("answered", "refused") else None
        return Advice(Consulted(token=job.token, result=result, order=order, usage=usage, verifier=who), plan)
