"""Which checks a verdict needs, and what each attempt and check may see."""

from mission.model import change
from mission.model.file import Check, Specification
from mission.model.jobs import Duty, Inserted
from mission.model.paths import under
from mission.model.records import Changed, Evidence, Files, Step
from mission.model.rows import AttemptRow, TaskRow
from mission.model.values import digest
from mission.rules.state import State

INSERTED_KEY = "repository."
NOT_SHOWN = "Nothing that fails at the base is shown to pass with this change. Accept it?"
OUT_OF_REACH = "The verifier can't reach the repository. Does it have this commit?"


def only_file(paths: list[str]) -> str | None:
    return paths[0] if len(paths) == 1 and not paths[0].endswith("/") else None


def _listed(owner: str, checks: list[Check], deliverable: str | None, own: list[str]) -> list[Duty]:
    return [
        Duty(f"{owner}checks[{index}]", check, deliverable, check.file or only_file(own))
        for index, check in enumerate(checks)
    ]


def of_whole(specification: Specification) -> list[Duty]:
    return _listed("", specification.checks, None, [d.file for d in specification.deliverables.values() if d.file])


def of_deliverable(specification: Specification, name: str) -> list[Duty]:
    deliverable = specification.deliverables[name]
    return _listed(f"deliverables.{name}.", deliverable.checks, name, [deliverable.file] if deliverable.file else [])


def _inserted(kind: Inserted, check: Check) -> Duty:
    return Duty(INSERTED_KEY + kind, check, None, None, kind)


def _of_edits(specification: Specification) -> list[Duty]:
    tests = specification.repository and specification.repository.tests
    return [_inserted("guard", Check()), *([_inserted("tests", Check(timeout=tests.timeout))] if tests else [])]


SHOWN, APPLIED = _inserted("shown", Check(confirm=NOT_SHOWN)), _inserted("applied", Check(confirm=OUT_OF_REACH))


def of_change(specification: Specification, name: str) -> list[Duty]:
    """All that a change has to pass on its way."""
    applied = specification.repository and specification.repository.apply != "patch"
    shown = [SHOWN] if name in specification.unconfirmed_changes else []
    return [*_of_edits(specification), *of_deliverable(specification, name), *shown, *([APPLIED] if applied else [])]


def duties(state: State, attempt: AttemptRow) -> list[Duty]:
    specification = state.request.specification
    if attempt.task is None:
        # Where there is a change, these were run before it was applied.
        return [] if specification.changes else of_whole(specification)
    step = state.step(attempt.task)
    if step.inserted:
        return [APPLIED] if step.id == change.APPLY else _of_review(specification)
    found = _of_edits(specification) if step.patch else []
    found += _listed(f"tasks.{step.id}.", step.task.checks, None, step.task.outputs)
    for name in step.deliverables:
        # The operator confirms a change once, when it is whole.
        later = specification.is_change(name)
        found += [duty for duty in of_deliverable(specification, name) if not (later and duty.check.confirm)]
    return found


def _of_review(specification: Specification) -> list[Duty]:
    own = (duty for name in specification.changes for duty in of_deliverable(specification, name))
    shown = [SHOWN] if specification.unconfirmed_changes else []
    return [*_of_edits(specification), *(duty for duty in own if duty.check.counts), *of_whole(specification), *shown]


def closing(state: State) -> list[TaskRow]:
    """The inserted tasks, the review first."""
    return state.tasks([change.REVIEW, change.APPLY]) if state.request.specification.changes else []


def reviewed(state: State) -> list[Evidence]:
    """The evidence on which the combined change passed."""
    return state.attempt(state.task(change.REVIEW).passed_token or "").evidence


def merging(state: State, step: Step) -> Changed | None:
    """For the task that merges, what the verifier found that it would change."""
    if not (step.inserted and step.task.authority == "modify"):
        return None
    return next((item.changed for item in reviewed(state) if item.changed), {})


def hidden_key(duty: Duty) -> str:
    """By content, so that renaming a task or reordering its checks buys no more guesses."""
    return f"{duty.deliverable or ''}:{digest(duty.check)[:16]}"


def consumed(state: State, step: Step) -> Files:
    files = dict(step.files)
    for need in state.tasks(step.task.needs):
        files.update(need.outputs)
    for editor in state.tasks(step.editors):
        files.update(under(editor.outputs, change.PATCHES))
    return files


def deliverable_files(state: State, name: str, outputs: Files | None = None) -> Files:
    """A deliverable's bytes, out of the given outputs or else those that its task passed with."""
    path = state.request.specification.deliverables[name].file
    if path is None:
        return {}
    return under(state.task(state.mission.covers[name]).outputs if outputs is None else outputs, path)


def fingerprint(state: State, step: Step) -> str:
    """All that a task's work and its verdict depend on, beside the specification."""
    read = {name: deliverable_files(state, name) for name, maker in step.reads.items() if maker != step.id}
    return digest([step.task, consumed(state, step), read])


def _assembled(state: State) -> Files:
    return {path: blob for name in state.mission.covers for path, blob in deliverable_files(state, name).items()}


def produced(state: State, attempt: AttemptRow) -> Files:
    """The bytes that an attempt's verdict is about."""
    if attempt.task is None:
        return _assembled(state) | (state.task(change.REVIEW).outputs if state.request.specification.changes else {})
    return attempt.report.outputs if attempt.report else {}


def subject(state: State, attempt: AttemptRow, duty: Duty) -> Files:
    """What the plan puts in a check's folder."""
    outputs = produced(state, attempt)
    patches = {path: blob for path, blob in (attempt.consumed | outputs).items() if change.is_patch(path)}
    files = patches if state.request.base else {}
    if duty.inserted:
        return files
    if duty.deliverable is None:
        on_the_whole = attempt.task and state.step(attempt.task).inserted
        return attempt.consumed | outputs | (_assembled(state) if on_the_whole else {})
    files |= deliverable_files(state, duty.deliverable, outputs)
    for other in state.request.specification.deliverables[duty.deliverable].reads:
        files |= deliverable_files(state, other, outputs if state.mission.covers[other] == attempt.task else None)
    return files


def check_folder(state: State, attempt: AttemptRow, duty: Duty) -> Files:
    request = state.request
    sealed = {check.cases.file for check in request.specification.all_checks if check.cases}
    # A plan can't take a fixture away from the specification's checks.
    if duty.key.startswith("tasks."):
        sealed.update(state.mission.sealed)
    fixtures = {path: blob for path, blob in request.fixtures.items() if path not in sealed}
    # The specification's bytes go last, so that nothing that a plan chose can stand in for them.
    return subject(state, attempt, duty) | request.inputs | fixtures
