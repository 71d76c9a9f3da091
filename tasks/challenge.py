"""Challenges a verified mission on this machine, for `mission challenge`. It only reads the ledger."""

from mission.config.settings import Settings
from mission.domain.challenge import Challenge
from mission.ledger import unit_of_work
from mission.local.operator_ledger import operator_ledger
from mission.rules.jobs import challenge_job, job_builder
from mission.system.linux import die_with_parent
from tasks.standalone import standalone_context
from workers.checks.challenge import scoring
from workers.interrupt import StopSignal


def challenge(settings: Settings, mission_id: str) -> Challenge:
    die_with_parent()
    ledger = operator_ledger(settings)
    with ledger.transaction(snapshot=True) as session:
        state = unit_of_work.read_state(session, mission_id)
        job = challenge_job.build(state, challenge_job.whole_attempt(state), job_builder.verification_job)
    with standalone_context(settings, ledger.artifacts) as context:
        return scoring.run(job, context, StopSignal())
