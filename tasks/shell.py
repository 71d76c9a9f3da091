"""Opens a task's or a check's sandbox on this machine, for `mission shell`. It only reads the ledger."""

import sys

from mission.config.settings import Settings
from mission.domain.jobs import Job, VerificationJob
from mission.domain.text import safe
from mission.errors import Refused
from mission.ledger import unit_of_work
from mission.local.operator_ledger import operator_ledger
from mission.rules.jobs import shell_job
from tasks.standalone import standalone_context
from workers import shell
from workers.adapters.attempt import FAILURES
from workers.environments.installer import BuildFailed


def open_shell(settings: Settings, mission_id: str, task: str, check: int | None, script: str) -> int:
    ledger = operator_ledger(settings)
    with ledger.transaction(snapshot=True) as session:
        state = unit_of_work.read_state(session, mission_id)
        job = shell_job.of_check(state, task, check) if check else shell_job.of_task(state, task)
    if not script:
        print(safe(_greeting(task, job)), file=sys.stderr)
    with standalone_context(settings, ledger.artifacts) as context:
        try:
            return shell.run(job, context, script)
        except (*FAILURES, BuildFailed) as error:
            raise Refused(str(error)) from None


def _greeting(task: str, job: Job | VerificationJob) -> str:
    if isinstance(job, Job):
        what = f"`{task}` runs: {job.task.kind.value}" if job.task.adapter == "run" else f"`{task}` runs no command"
    else:
        kind = job.check_jobs[0].required.check.kind
        what = f"the check runs: {kind.command}" if kind.command else f"the check is `{kind.label}`"
    return f"{what.strip()}\nnothing here is recorded; `exit` leaves"
