"""Builds the job of a challenge: each deliverable's bytes, with every check that judged them."""

from collections.abc import Callable, Iterator

from mission.domain.jobs import ChallengeJob, ChallengeTarget, VerificationJob
from mission.domain.plans import RequiredCheck
from mission.domain.rows import AttemptRow
from mission.rules.coding.change_steps import TESTS
from mission.rules.state import State
from mission.rules.verification import challenge, required_checks, visibility

LONGEST_SECONDS = 600

# Makes the job in which a verifier runs some of an attempt's checks.
MakeJob = Callable[[State, AttemptRow, list[RequiredCheck]], VerificationJob]


def build(state: State, last: AttemptRow, make_job: MakeJob) -> ChallengeJob:
    """Pair each deliverable with its checks. `last` is the attempt whose checks see the whole result."""
    specification, mission = state.request.specification, state.mission
    state.attempts([task.passed_token or "" for task in state.tasks(mission.covers.values())])
    readers: dict[str, list[str]] = {}
    for name, deliverable in specification.deliverables.items():
        for other in deliverable.reads:
            readers.setdefault(other, []).append(name)
    jobs: dict[str, VerificationJob] = {}

    def target(names: list[str], checks: Iterator[tuple[AttemptRow, RequiredCheck]]) -> ChallengeTarget:
        run, left_out = [], []
        for attempt, required in [*checks, *((last, each) for each in required_checks.of_whole(specification))]:
            if why := challenge.why_left_out(state, required):
                left_out.append(f"{required.public_label}, as {why}")
            else:
                # A check that serves many deliverables is built once, as it may see thousands of files.
                jobs[required.key] = jobs.get(required.key) or make_job(state, attempt, [required])
                run.append(jobs[required.key])
        maker = state.step(mission.covers[names[0]])
        if maker.task.each and maker.task.checks and not maker.task.keep:
            left_out.append(f"the checks of `{maker.id}`, as each member has its own")
        files = visibility.deliverable_files(state, names[0])
        return ChallengeTarget(names, specification.deliverables[names[0]].file, files, run, left_out)

    targets = [
        target([name], _checks_of_file(state, last, name, readers.get(name, [])))
        for name, deliverable in specification.deliverables.items()
        if deliverable.file
    ]
    if specification.changes:
        targets.append(target(specification.changes, _checks_of_change(state, last)))
    # A challenge must not be what makes a mission miss its time budget.
    spare = (mission.deadline - state.now).total_seconds() / 2 if mission.deadline and state.is_open else None
    seconds = LONGEST_SECONDS if spare is None else min(spare, LONGEST_SECONDS)
    return ChallengeJob(targets, seconds, challenge.tells_of_hidden_checks(state))


def whole_attempt(state: State) -> AttemptRow:
    """For a verified mission, return the attempt that judged the whole result, or its like."""
    mission = state.mission
    if mission.closing:
        return state.attempt(state.task(mission.closing[0]).passed_token or "")
    number = mission.revision
    return AttemptRow(
        token="", kind="evaluation", revision=number, number=number, status="passed", claimed_at=state.now
    )


def _checks_of_file(
    state: State, last: AttemptRow, name: str, readers: list[str]
) -> Iterator[tuple[AttemptRow, RequiredCheck]]:
    specification = state.request.specification
    for owner in dict.fromkeys([name, *readers]):
        maker = state.task(state.mission.covers[owner])
        attempt = last if specification.is_change(owner) else state.attempt(maker.passed_token or "")
        yield from ((attempt, each) for each in required_checks.of_deliverable(specification, owner))
        if owner == name:
            checks = required_checks.of_step(specification, state.step(attempt.task or maker.id))
            yield from ((attempt, each) for each in checks if each.scope == "task")


def _checks_of_change(state: State, last: AttemptRow) -> Iterator[tuple[AttemptRow, RequiredCheck]]:
    specification = state.request.specification
    yield from ((last, each) for each in state.step(last.task or "").required or [] if each.key == TESTS.key)
    for name in specification.changes:
        yield from ((last, each) for each in required_checks.of_deliverable(specification, name))
