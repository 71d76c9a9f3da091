"""Which earlier work an attempt starts from. That is never evidence: what it leaves is judged whole, as any work is."""

from mission.domain.jobs import PriorWork
from mission.domain.mission_file import BESIDE_THE_WORK
from mission.domain.plans import Step
from mission.domain.predecessors import EarlierWork
from mission.domain.records import Files
from mission.domain.rows import AttemptRow, TaskRow
from mission.domain.values import digest
from mission.rules import groups
from mission.rules.state import State
from mission.rules.verification import visibility


def has_work(step: Step, attempt: AttemptRow) -> bool:
    """Whether an attempt has stored something to go on from. One whose patch was not stored has not."""
    outputs = attempt.report.outputs if attempt.report else {}
    return step.patch in outputs if step.patch else bool(outputs)


def note_ending(state: State, task: TaskRow, attempt: AttemptRow) -> None:
    """Remember an attempt that has ended with work, whatever its task says, as a replan may add `resume`."""
    if not (state.rules.reuses and attempt.report) or (step := state.step(task.id)).inserted or step.task.each:
        return
    if attempt.status == "passed" and not step.task.kind.prompted:
        # If it runs again, its inputs have changed, and it could take finished outputs for new ones.
        task.resume_token = None
    elif has_work(step, attempt) and (attempt.status == "passed" or not attempt.reused):
        task.resume_token = attempt.token


def prior_work(state: State, task: TaskRow, step: Step) -> PriorWork | None:
    """Return what a task's next attempt starts from, unless that is a clean folder."""
    if step.task.resume and task.resume_token:
        last = state.attempt(task.resume_token)
        assert last.report
        name = f"the work from mission {last.reused.mission}" if last.reused else f"the work of attempt {last.number}"
        return PriorWork(name, last.report.outputs, state.consumed(last))
    predecessor, work = state.request.predecessor, earlier_work(state, task.id)
    # A command is written for a clean folder, and may not be able to do its work twice.
    if predecessor and work and work.outputs and (work.revised or step.task.resume or step.task.kind.prompted):
        return PriorWork(f"the work from mission {predecessor.mission}", work.outputs, work.patches)
    return None


def earlier_work(state: State, task: str) -> EarlierWork | None:
    predecessor = state.request.predecessor
    return predecessor.work.get(task) if predecessor else None


def feedback_for(state: State, task: TaskRow) -> list[str]:
    """List what the operator has said to a task with `mission revise`, the oldest first."""
    given = state.request.predecessor.feedback if state.request.predecessor else []
    return [each.text for each in given if (task.member_of or task.id) in each.tasks]


def basis(step: Step, files: Files) -> str:
    """Hash what has to be the same for a task's work to be taken over. `files` are those it consumed, less patches."""
    task = step.task.model_dump(mode="json", exclude=BESIDE_THE_WORK | {"approval"}, exclude_defaults=True)
    return digest([task, None if _edits_by_prompt(step) else files])


def to_take(state: State, task: TaskRow) -> EarlierWork | None:
    """Return the work from the mission's predecessor that goes to a verifier in place of the task's first attempt."""
    work = earlier_work(state, task.id)
    if not (work and work.origin) or task.attempts or task.must_run or task.failed_token or task.passed_token:
        return None
    step = groups.step(state, task.id)
    files = visibility.consumed(state, step)
    patches = {patch.path: files.pop(patch.path, None) for patch in step.patches}
    return work if work.basis == basis(step, files) and (_edits_by_prompt(step) or patches == work.patches) else None


def _edits_by_prompt(step: Step) -> bool:
    """Whether its work is an agent's patch, which is worth checking on any tree. Other work follows from its files."""
    return bool(step.patch) and step.task.kind.prompted
