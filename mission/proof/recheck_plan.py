"""Which checks a verified mission's result stands on, and which of them can be run again from its bundle."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from mission.domain.jobs import VerificationJob
from mission.domain.paths import escapes, is_plain, without_slash
from mission.domain.plans import BaseCommit, RequiredCheck
from mission.domain.rows import AttemptRow
from mission.intake.base_tags import MOST_DISTANCE
from mission.rules.coding.change_questions import EXCEPTIONS, SETUP
from mission.rules.coding.change_steps import APPLIED, EFFECT, GUARD, TESTS
from mission.rules.environments import ENVIRONMENT
from mission.rules.jobs import job_builder
from mission.rules.state import State
from mission.rules.verification import challenge, required_checks

OBJECT_ID = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
# The checks that Mission adds and that read nothing but stored bytes.
SELF_CONTAINED = (GUARD.built_in, TESTS.built_in, EFFECT.built_in, EXCEPTIONS.built_in)
# Leave to run `setup`, an environment, and the measure of the checks. They are listed only where a person decided.
NOT_OF_THE_WORK = (SETUP.built_in, ENVIRONMENT, challenge.KEY)


class Verdict(NamedTuple):
    """The checks of one passed attempt, in the order in which they run."""

    # None for the whole result.
    task: str | None
    attempt: AttemptRow
    checks: list[RequiredCheck]

    def job(self, state: State) -> VerificationJob:
        return job_builder.verification_job(state, self.attempt, self.checks)


def verdicts(state: State) -> Iterator[Verdict]:
    """Yield the verdict on each task of a verified mission's last plan, and then that on the whole."""
    tokens = dict.fromkeys(task.passed_token or "" for task in state.all_tasks() if task.status == "done")
    attempts = [state.attempt(token) for token in tokens]
    attempts += [each for each in state.attempt_rows.values() if (each.kind, each.status) == ("evaluation", "passed")]
    for attempt in attempts:
        checks = required_checks.of_attempt(state, attempt)
        checks = [each for each in checks if each.built_in not in NOT_OF_THE_WORK or _was_confirmed(attempt, each)]
        if checks:
            yield Verdict(attempt.task, attempt, sorted(checks, key=lambda each: each.order))


def _was_confirmed(attempt: AttemptRow, required: RequiredCheck) -> bool:
    return any((item.key, item.kind) == (required.key, "confirmation") for item in attempt.evidence)


def obstacle(state: State, attempt: AttemptRow, required: RequiredCheck) -> str | None:
    """Say why a check can't be run again with only the bundle and a sandbox, if it can't."""
    kind = required.check.kind
    if required.key == APPLIED.key:
        return "it looks at the repository itself, which is not in the bundle"
    if not required.for_verifier or _was_confirmed(attempt, required):
        return "a person decided it"
    if required.built_in:
        return None if required.built_in in SELF_CONTAINED else "it needs more than the bundle holds"
    if kind.calls_model:
        return "it asks a model"
    task = state.step(attempt.task).task if attempt.task else None
    if kind.reruns_task and not (task and task.kind.can_be_rerun and not task.network):
        return "its task can't run in a sandbox with no network"
    if kind.live or kind.urls:
        return "it needs the network"
    if kind.sees_effects:
        return "it is a plugin, which would run outside the sandbox"
    return None


def unsafe_name(job: VerificationJob) -> str | None:
    """Find a name that would reach the disk or git, and that Mission's own intake could not have recorded."""
    files = [*(each.files for each in job.check_jobs), job.outputs, job.job.files if job.job else {}]
    names = [path for each in files for path in each if not is_plain(path.removesuffix("/"))]
    names += filter(escapes, job.job.task.outputs if job.job else ())
    base = job.mission.request.base
    return next(iter([*names, *(_unsafe_in_base(base) if base else ())]), None)


def _unsafe_in_base(base: BaseCommit) -> Iterator[str]:
    yield from (each for each in (base.commit, base.linked_tree or base.commit) if not OBJECT_ID.fullmatch(each))
    yield from (path for path in (*base.private, base.subfolder) if path and not is_plain(without_slash(path)))
    yield from (name for name in base.author if re.search(r"^-|[\0\n]", name))
    for tag in base.tags:
        if not re.fullmatch(r"[^\0- ]+", tag.name) or not 0 <= tag.distance <= MOST_DISTANCE:
            yield tag.name
    if not base.pack.sha256.isalnum():
        yield base.pack.sha256
