"""Which checks a verdict needs, and what each attempt and check may see."""

from collections.abc import Collection

from mission.domain import change
from mission.domain.jobs import CheckJob, CitableSource, Inserted, RequiredCheck
from mission.domain.mission_file import SYMPTOM, Check, Specification
from mission.domain.paths import only_file, under
from mission.domain.records import Changed, Evidence, Files, Request, Step
from mission.domain.rows import AttemptRow, TaskRow
from mission.domain.values import digest
from mission.rules.state import State

INSERTED_KEY = "repository."
NOT_SHOWN = "Nothing that fails at the base is shown to pass with this change. Accept it?"
OUT_OF_REACH = "The verifier can't reach the repository. Does it have this commit?"


def _listed(owner: str, checks: list[Check], deliverable: str | None, own: list[str]) -> list[RequiredCheck]:
    return [
        RequiredCheck(f"{owner}checks[{index}]", check, deliverable, check.file or only_file(own))
        for index, check in enumerate(checks)
    ]


def of_whole(specification: Specification) -> list[RequiredCheck]:
    return _listed("", specification.checks, None, [d.file for d in specification.deliverables.values() if d.file])


def of_deliverable(specification: Specification, name: str) -> list[RequiredCheck]:
    deliverable = specification.deliverables[name]
    return _listed(f"deliverables.{name}.", deliverable.checks, name, [deliverable.file] if deliverable.file else [])


def of_symptom(check: Check) -> RequiredCheck:
    return RequiredCheck(SYMPTOM, check, None, check.file, symptom=True)


def _inserted(kind: Inserted, check: Check) -> RequiredCheck:
    return RequiredCheck(INSERTED_KEY + kind, check, None, None, kind)


def _of_edits(specification: Specification) -> list[RequiredCheck]:
    tests = specification.repository and specification.repository.tests
    return [_inserted("guard", Check()), *([_inserted("tests", Check(timeout=tests.timeout))] if tests else [])]


SHOWN, APPLIED = _inserted("shown", Check(confirm=NOT_SHOWN)), _inserted("applied", Check(confirm=OUT_OF_REACH))


def of_change(specification: Specification, name: str) -> list[RequiredCheck]:
    """All that a change has to pass on its way."""
    applied = specification.repository and specification.repository.apply != "patch"
    shown = [SHOWN] if name in specification.unconfirmed_changes else []
    return [*_of_edits(specification), *of_deliverable(specification, name), *shown, *([APPLIED] if applied else [])]


def duties(state: State, attempt: AttemptRow) -> list[RequiredCheck]:
    specification = state.request.specification
    if attempt.task is None:
        live = (required for name in specification.deliverables for required in of_deliverable(specification, name))
        # Where there is a change, the checks on the whole were run before it was applied.
        whole = (required for required in of_whole(specification) if required.check.http or not specification.changes)
        return [*(required for required in live if required.check.http), *whole]
    step = state.step(attempt.task)
    if step.inserted and specification.symptom:
        return [of_symptom(specification.symptom)]
    if step.inserted:
        return [APPLIED] if step.id == change.APPLY else _of_review(specification)
    found = _of_edits(specification) if step.patch else []
    found += _listed(f"tasks.{step.id}.", step.task.checks, None, step.task.outputs)
    for name in step.deliverables:
        # The operator confirms a change once, when it is whole.
        later = specification.is_change(name)
        found += [
            required for required in of_deliverable(specification, name) if not (later and required.check.confirm)
        ]
    return found


def _of_review(specification: Specification) -> list[RequiredCheck]:
    own = (required for name in specification.changes for required in of_deliverable(specification, name))
    shown = [SHOWN] if specification.unconfirmed_changes else []
    return [
        *_of_edits(specification),
        *(required for required in own if required.check.counts),
        *of_whole(specification),
        *shown,
    ]


def needs_a_model(specification: Specification, step: Step) -> bool:
    """Whether it has a `review`. One on the whole holds up every task, or work would be done that can't be judged."""
    own = (check for name in step.deliverables for check in specification.deliverables[name].checks)
    return any(check.review for check in (*step.task.checks, *own, *specification.checks))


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


def hidden_key(required: RequiredCheck) -> str:
    """By content, so that renaming a task or reordering its checks buys no more guesses."""
    return f"{required.deliverable or ''}:{digest(required.check)[:16]}"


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
    return digest([step.task, consumed(state, step), read, step.sources])


def sources(state: State, step: Step) -> list[CitableSource]:
    found = []
    for need in state.tasks(step.sources):
        report = state.attempt(need.passed_token or "").report
        if report and report.observation:
            found += [CitableSource(path, blob, report.observation) for path, blob in need.outputs.items()]
    return found


def _assembled(state: State) -> Files:
    return {path: blob for name in state.mission.covers for path, blob in deliverable_files(state, name).items()}


def produced(state: State, attempt: AttemptRow) -> Files:
    """The bytes that an attempt's verdict is about."""
    if attempt.task is None:
        return _assembled(state) | (state.task(change.REVIEW).outputs if state.request.specification.changes else {})
    return attempt.report.outputs if attempt.report else {}


def subject(state: State, attempt: AttemptRow, required: RequiredCheck) -> Files:
    """What the plan puts in a check's folder."""
    outputs = produced(state, attempt)
    patches = {path: blob for path, blob in (attempt.consumed | outputs).items() if change.is_patch(path)}
    files = patches if state.request.base else {}
    if required.inserted or required.symptom:
        return files
    if required.deliverable is None:
        on_the_whole = attempt.task and state.step(attempt.task).inserted
        return attempt.consumed | outputs | (_assembled(state) if on_the_whole else {})
    files |= deliverable_files(state, required.deliverable, outputs)
    for other in state.request.specification.deliverables[required.deliverable].reads:
        files |= deliverable_files(state, other, outputs if state.mission.covers[other] == attempt.task else None)
    return files


def check_job(state: State, attempt: AttemptRow, required: RequiredCheck) -> CheckJob:
    request, sealed = state.request, []
    if attempt.task and required.key.startswith("tasks."):
        # Only here, as a plan can't take a fixture away from the specification's checks.
        sealed = state.mission.sealed
        if any(required.key.endswith(f"[{index}]") for index in state.step(attempt.task).blind):
            request = request.model_copy(update={"fixtures": {}})
    return laid_out(request, required, subject(state, attempt, required), sealed)


def laid_out(request: Request, required: RequiredCheck, subject: Files, sealed: Collection[str] = ()) -> CheckJob:
    unseen = {*sealed, *(check.cases.file for check in request.specification.all_checks if check.cases)}
    fixtures = {path: blob for path, blob in request.fixtures.items() if path not in unseen}
    cases = request.fixtures.get(required.check.cases.file) if required.check.cases else None
    # The specification's bytes go last, so that nothing that a plan chose can stand in for them.
    return CheckJob(required, subject | request.inputs | fixtures, cases)
