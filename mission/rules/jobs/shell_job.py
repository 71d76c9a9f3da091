"""Builds the job that a task or one of its checks last had, for `mission shell`."""

from itertools import islice

from mission.domain.jobs import Job, VerificationJob
from mission.domain.rows import AttemptRow
from mission.errors import Refused
from mission.rules.jobs import job_builder
from mission.rules.lifecycle.guards import known_task
from mission.rules.state import State
from mission.rules.verification import required_checks


def _attempts(state: State, name: str) -> list[AttemptRow]:
    """List the attempts that a task's row still names and that had its present files, the latest first."""
    task = known_task(state, name)
    tokens = [task.token, task.passed_token if task.status == "done" else None, task.failures and task.failed_token]
    # A failed review of all the patches is also the failure of the tasks that it sends back.
    return [each for each in state.attempts([token for token in tokens if token]) if each.task == name]


def of_task(state: State, name: str) -> Job:
    if name in state.mission.groups:
        example = "".join(f", such as `{member.id}`" for member in islice(state.member_results(name), 1))
        raise Refused(f"`{name}` is a group; name one of its members{example}")
    if not (attempts := _attempts(state, name)):
        raise Refused(f"`{name}` has not run in this revision; see `mission status {state.mission.id}`")
    return job_builder.job(state, attempts[0])


def of_check(state: State, name: str, number: int) -> VerificationJob:
    if (attempt := next((each for each in _attempts(state, name) if each.report), None)) is None:
        raise Refused(f"`{name}` has stored nothing to check in this revision; leave `--check` out")
    checks = [each for each in required_checks.of_attempt(state, attempt) if not each.built_in]
    if number > len(checks):
        listed = "".join(f"\n  {index}: {each.check.kind.label}" for index, each in enumerate(checks, 1))
        raise Refused(f"`{name}` has no check {number}; " + (f"it has these:{listed}" if checks else "it has none"))
    return job_builder.verification_job(state, attempt, [checks[number - 1]])
