"""A verifier's Celery task: judge reported attempts or a whole mission."""

import logging
import time
from collections.abc import Mapping
from functools import partial

from mission.domain.jobs import Consultation, VerificationJob
from mission.domain.records import Evidence
from mission.errors import MissionError
from mission.ledger import leases
from mission.ledger.unit_of_work import Tokens, UnitOfWork, filter_tokens
from mission.llm.gateway import ProviderDown
from mission.rules import batching
from mission.rules.handoff import job_builder
from mission.rules.lifecycle import attempt_commands
from scheduler.coordinator import Coordinator
from tasks.batch_runner import BatchRunner, Turn
from tasks.consult import consult
from tasks.runtime import Runtime, retry_while_unavailable
from workers.checks.verification import run_checks
from workers.context import WorkerContext
from workers.interrupt import Stopped, StopSignal

# For each mission, its tokens with the number of this verifier's take.
Takes = Mapping[str, Mapping[str, int]]

log = logging.getLogger(__name__)


class Verifier:
    def __init__(self, runtime: Runtime, context: WorkerContext, coordinator: Coordinator) -> None:
        self._runtime, self._context, self._coordinator = runtime, context, coordinator

    def verify(self, tokens: Tokens | None = None) -> None:
        """Those named, or else the fresh reports that have gathered since a verifier last looked."""
        runtime, takes = self._runtime, dict[str, dict[str, int]]()
        try:
            # With the lease kept, each goes alone next time. One that can't be read would else stop them all.
            with runtime.ledger.transaction(durable=False, commit_on_error=True) as connection:
                brief_seconds = attempt_commands.brief_lease_seconds(runtime.lease_seconds)
                taken = leases.take_reports(connection, tokens, runtime.lease_seconds, brief_seconds)
                verifier_jobs = [(attempt, job_builder.verifier_job(state, attempt)) for state, attempt in taken]
            for state, attempt in taken:
                takes.setdefault(state.mission.id, {})[attempt.token] = attempt.verifier_epoch
            if tokens is None and len(taken) == batching.LARGEST_BATCH:
                runtime.broker.wake_verifier()
            turns = [
                Turn(each.token, partial(self._examine, verifier_job), each.verifier_epoch)
                for each, verifier_job in verifier_jobs
            ]
            if verifier_jobs and isinstance(asked := verifier_jobs[0][1], Consultation):
                self._consult(asked)
            elif turns:
                BatchRunner(runtime, turns, partial(self._judge, takes), brief=len(turns) > 1).run()
            time.sleep(batching.pause_seconds([attempt.report for _, attempt in taken]))
        except Stopped:
            log.info("verification stopped, as it is no longer wanted", extra={"mission": " ".join(takes)})
        except MissionError as error:
            log.warning("verification left to the scheduler: %s", error, extra={"mission": " ".join(takes)})

    def _consult(self, asked: Consultation) -> None:
        try:
            consult(self._runtime, self._context.gateway, asked)
        except ProviderDown as down:
            retry_while_unavailable(
                partial(self._judge, {asked.mission.id: {asked.token: asked.epoch}}, {asked.token: down}, None, [])
            )
        else:
            self._coordinator.advance_if_able()

    def _examine(
        self, verifier_job: VerificationJob | Consultation | None, stop: StopSignal
    ) -> list[Evidence] | ProviderDown:
        try:
            return run_checks(verifier_job, self._context, stop) if isinstance(verifier_job, VerificationJob) else []
        except ProviderDown as down:
            return down

    def _judge(
        self, takes: Takes, findings: Mapping[str, list[Evidence] | ProviderDown], going_on: str | None, rest: list[str]
    ) -> None:
        def rule(unit: UnitOfWork) -> None:
            held = unit.lock_attempts(filter_tokens(takes, {*findings, going_on, *rest}), with_work=True)
            steps = [(state, step) for state, _ in held for step in state.step_rows.values()]
            unit.prefetch(((state, name) for state, step in steps for name in step.dependents), steps=False)
            for state, _ in held:
                for token, take in takes[state.mission.id].items():
                    if isinstance(found := findings.get(token), ProviderDown):
                        attempt_commands.defer(state, token, take, found.outage, found.usage)
                    elif found is not None:
                        attempt_commands.judge(state, token, take, found, self._runtime.name)
                    elif token == going_on:
                        attempt_commands.extend_lease(state, token, take, self._runtime.lease_seconds)
                    elif token in rest:
                        attempt_commands.requeue(state, token, take)

        self._coordinator.judge(rule)
