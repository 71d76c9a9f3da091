"""What the plan and earlier verdicts on a change mean for a later attempt."""

from mission.domain.jobs import Patches
from mission.domain.rows import AttemptRow, TaskRow
from mission.rules import groups
from mission.rules.coding.change_questions import SETUP
from mission.rules.state import State


def _passed_attempts(state: State, tasks: list[TaskRow]) -> list[AttemptRow]:
    return state.attempts([task.passed_token for task in tasks if task.status == "done" and task.passed_token])


def approved_setups(state: State, attempt: AttemptRow) -> list[Patches]:
    """List the trees, this attempt's or an upstream one's, on which the operator has let `setup` run."""
    repository = state.request.specification.repository
    if not (repository and repository.again_if and attempt.task):
        return []
    upstream = state.tasks([patch.task for patch in groups.step(state, attempt.task).patches])
    found = []
    for each in [attempt, *_passed_attempts(state, upstream)]:
        answers = (item for item in each.evidence if (item.key, item.kind) == (SETUP.key, "confirmation"))
        if each.task and each.report and any(item.result == "passed" for item in answers):
            files = state.consumed(each) | each.report.outputs
            found.append({patch: files[patch.path] for patch in groups.step(state, each.task).final_patches})
    return found


def earlier_exceptions(state: State, attempt: AttemptRow) -> list[str]:
    """For the review of all patches, list the exceptions found so far by checks that it won't run again."""
    if not (attempt.task and (step := state.step(attempt.task)).combines):
        return []
    own = {each.key for each in step.required or []}
    passed = _passed_attempts(state, state.all_tasks())
    others = (item for each in passed for item in each.evidence if item.key not in own)
    return [each for item in [*others, *attempt.evidence] for each in item.exceptions]


def edits_by_a_person(state: State, attempt: AttemptRow) -> list[str]:
    """List the `edits` of the tasks whose patches an attempt is judged with, unless a model chose them."""
    if not (attempt.task and state.request.base and state.mission.planning.author == "person"):
        return []
    editors = state.steps([attempt.task, *(patch.task for patch in groups.step(state, attempt.task).patches)])
    return [glob for step in editors for glob in step.task.edits]
