"""What the operator is asked before a task runs, and before a verdict is given."""

from mission.domain.plans import RequiredCheck, Step
from mission.domain.records import Blocker, Changed, Evidence, Files
from mission.domain.rows import AttemptRow, TaskRow
from mission.domain.values import Level, digest
from mission.rules.state import State
from mission.rules.verification import required_checks, verdict, visibility

MOST_FILES_SHOWN = 20


def is_required(state: State, task: TaskRow, policy_asks: bool) -> bool:
    return policy_asks or task.in_doubt or state.step(task.id).task.approval


def task_digest(state: State, task: TaskRow, authority: Level) -> str:
    """Hash exactly what an approval of a task covers."""
    return digest([state.mission.id, task.id, authority, visibility.fingerprint(state, task.id)])


def for_task(state: State, task: TaskRow, authority: Level) -> Blocker:
    """Describe a task for the operator to approve."""
    step = state.step(task.id)
    lines = ["Its last attempt was cut off and may already have had its effect."] if task.in_doubt else []
    if step.summary:
        checks = [each for need in state.steps(step.task.needs) for each in need.required or []]
        lines += [step.summary, _summarize(_evidence_of_needs(state, step), checks)]
    else:
        lines += [step.task.kind.label, f"authority: {authority}", *file_lines(visibility.consumed(state, step))]
    shown = task_digest(state, task, authority)
    return Blocker(missing="approval", name=task.id, detail="\n".join(lines), digest=shown)


def change_to_approve(state: State, step: Step) -> Changed | None:
    """For a step that is approved by what it changes, return what the verifier found that to be."""
    if not step.approved_by_change:
        return None
    return next((item.changed for item in _evidence_of_needs(state, step) if item.changed), {})


def next_confirmation(state: State, attempt: AttemptRow, evidence: list[Evidence]) -> Blocker | None:
    """Return the next question for the operator, once nothing else stands in the way of a pass."""
    left = verdict.unmet_checks(state, attempt, evidence)
    if not left or not verdict.is_clean(state, attempt, evidence) or not all(each.question for each in left):
        return None
    # A built-in check goes to the operator only once the verifier has tried it.
    tried = {item.key for item in evidence}
    if any(each.built_in and each.key not in tried for each in left):
        return None
    files = visibility.subject(state, attempt, left[0])
    if attempt.task and state.step(attempt.task).inserted:
        detail = _summarize(evidence, required_checks.of_attempt(state, attempt))
    else:
        detail = "\n".join(file_lines(files))
    shown = digest([left[0].key, left[0].check, files])
    return Blocker(missing="approval", name=left[0].question or "", detail=detail, digest=shown)


def file_lines(files: Files) -> list[str]:
    return [f"{path}  sha256:{blob.sha256}" for path, blob in sorted(files.items())[:MOST_FILES_SHOWN]]


def _evidence_of_needs(state: State, step: Step) -> list[Evidence]:
    return [item for need in state.tasks(step.task.needs) for item in state.attempt(need.passed_token or "").evidence]


def _summarize(evidence: list[Evidence], checks: list[RequiredCheck]) -> str:
    """List each check's result, with what the built-in ones found, and then the diff."""
    built_in = {each.key for each in checks if each.built_in}
    lines = [
        f"{item.result or 'not shown'}: {item.label}"
        + (f"\n  {item.output}" if item.output and item.key in built_in and not item.changed else "")
        for item in evidence
        if item.key
    ]
    return "\n".join([*lines, *(f"\n{item.output}" for item in evidence if item.changed)])
