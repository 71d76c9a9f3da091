"""A verifier's Celery task: judge reported attempts, evaluate a whole mission, or consult a model."""

import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import partial

from mission.domain.fleet import plans_wait
from mission.domain.jobs import Consultation, VerificationJob
from mission.domain.outages import OutageError
from mission.domain.records import Evidence
from mission.domain.rows import AttemptRow
from mission.ledger import leases, membership
from mission.rules import batching
from mission.rules.jobs import job_builder
from mission.rules.lifecycle import attempt_commands
from scheduler import advisers
from tasks.batch_runner import BatchItem, BatchResult, BatchRunner, log_if_given_up
from tasks.runtime import Runtime
from tasks.spending import metered
from tasks.verifier_slots import VerifierSlots
from workers.checks.verification import run_checks
from workers.context import WorkerContext
from workers.interrupt import StopSignal

JobResult = list[Evidence] | advisers.Advice | OutageError
# For each mission, its tokens with the epoch at which this verifier took them.
Epochs = Mapping[str, Mapping[str, int]]


@dataclass(frozen=True)
class Verifier:
    runtime: Runtime
    context: WorkerContext
    slots: VerifierSlots
    capabilities: tuple[str, ...]

    def verify(self, *_: object) -> None:
        """Judge the reports that are next in line. A message of an earlier release may name some, to no effect."""
        with self.slots.held() as holders:
            began = time.monotonic()
            # A check that needs a capability may also need the whole of it, so the spare takes none.
            own = self.capabilities if holders is None else ()
            self._judge_next(own, holders or ())
        if time.monotonic() - began > batching.SLOW_SECONDS:
            # Meanwhile the spare has taken the wake-ups for the reports that it had to leave.
            self.runtime.broker.wake_verifier(self.capabilities)

    def _judge_next(self, capabilities: Collection[str], left: Collection[str]) -> None:
        runtime, epochs, items = self.runtime, dict[str, dict[str, int]](), []
        with log_if_given_up("verification", epochs):
            # With the leases kept, each goes alone next time. Otherwise one that can't be read would stop them all.
            with runtime.ledger.transaction(durable=False, commit_on_error=True) as session:
                taken, more = leases.take_reports(session, runtime.lease_seconds, capabilities, left)
                for state, attempt in taken:
                    epochs.setdefault(state.mission.id, {})[attempt.token] = attempt.verifier_epoch
                    work = partial(self._run, job_builder.verification_or_consultation(state, attempt), attempt)
                    items.append(BatchItem(attempt.token, work, attempt.verifier_epoch))
            if more:
                runtime.broker.wake_verifier()
            if items:
                BatchRunner(runtime, items, partial(self._commit, epochs)).run(batched=len(items) > 1)

    def _run(self, job: VerificationJob | Consultation | None, attempt: AttemptRow, stop: StopSignal) -> JobResult:
        if job is None:
            return []
        self.slots.begin(job.mission.id)
        context = metered(self.context, self.runtime, job.mission, attempt.token, attempt.verifier_epoch)
        try:
            if not isinstance(job, Consultation):
                return run_checks(job, context, stop)
            with self.runtime.ledger.transaction() as session:
                members = membership.members(session)
            # The gateway has its own, shorter limits. This one is only so that a cancel can cut in.
            with stop.time_limit(2 * advisers.PLANNING_SECONDS):
                return advisers.consult(job, context.gateway, context.meter, members, self.runtime, self.runtime.name)
        except OutageError as down:
            return down

    def _commit(self, epochs: Epochs, result: BatchResult[JobResult]) -> None:
        with self.runtime.coordinator.commit_and_dispatch() as unit:
            locked = unit.lock_attempts(result.select(epochs), with_work=True)
            steps = [(state, step) for state, _ in locked for step in state.step_rows.values()]
            unit.prefetch(((state, name) for state, step in steps for name in step.dependents), steps=False)
            for state, token in ((state, token) for state, own in locked for token in own):
                epoch, found = epochs[state.mission.id][token], result.finished.get(token)
                if isinstance(found, OutageError):
                    attempt_commands.defer(state, token, epoch, found.outage, found.usage)
                elif isinstance(found, advisers.Advice):
                    needs_approval = plans_wait(membership.members(unit.session), self.runtime.config.policy)
                    attempt_commands.conclude(state, epoch, found.event, found.plan, needs_approval)
                elif found is not None:
                    attempt_commands.judge(state, token, epoch, found, self.runtime.name)
                elif token == result.running:
                    attempt_commands.extend_lease(state, token, epoch, self.runtime.lease_seconds)
                else:
                    attempt_commands.requeue(state, token, epoch)
