"""Which stored files each attempt and each check may see."""

from collections import ChainMap
from collections.abc import Callable, Collection, Iterator

from mission.domain.jobs import CheckJob, Patches
from mission.domain.mission_file import BESIDE_THE_WORK
from mission.domain.paths import select, under
from mission.domain.plans import Patch, Request, RequiredCheck, Step
from mission.domain.records import Files, Lock
from mission.domain.rows import AttemptRow
from mission.domain.values import digest
from mission.domain.variables import of_params
from mission.rules import environments, groups
from mission.rules.state import State


def inputs(request: Request, step: Step | None) -> Files:
    """Select the inputs that a task and its own checks see, or with None those of the specification's checks."""
    if step is None or step.task.inputs is None:
        return request.inputs
    return {path: blob for each in step.task.inputs for path, blob in select(request.inputs, each).items()}


def variables(request: Request, step: Step | None) -> dict[str, str]:
    """Collect the plain variables of a task and its own checks, or with None those of the specification's checks."""
    specification = request.specification
    if step is None:
        return request.variables
    own = step.task.env | (step.member.variables if step.member else {})
    # No task can be kept from the time, so outputs are never reused for another.
    time = request.schedule.variables if request.schedule else {}
    return specification.env | own | of_params(specification.params, step.task.only_params) | time


def consumed(state: State, step: Step) -> Files:
    """Collect what a task is given beside the mission's inputs: its files, its needs' outputs and upstream patches."""
    files, step = dict(step.files), groups.with_member_patches(state, step)
    for need in state.tasks(step.task.needs):
        paths = step.selected
        files.update(need.outputs if paths is None else {p: need.outputs[p] for p in paths if p in need.outputs})
    for patch, editor in zip(step.patches, state.tasks([patch.task for patch in step.patches]), strict=True):
        files.update(under(editor.outputs, patch.path))
    return files


def fingerprint(state: State, task: str) -> str:
    """Hash all that a task's work and its verdict depend on, beside the specification."""
    step = state.step(task)
    read = {name: deliverable_files(state, name) for name, maker in step.reads.items() if maker != step.id}
    if not state.rules.reuses:
        return digest([step.task, consumed(state, step), read, step.sources])
    work = step.task.model_dump(mode="json", exclude=BESIDE_THE_WORK, exclude_defaults=True)
    locks = environments.keys(state, step)
    of_work = digest([work, consumed(state, step), step.sources, *locks, *_of_groups(state, step)])
    return of_work + digest([step.task.checks, read])


def is_same_work(one: str, other: str) -> bool:
    """Compare the halves of two fingerprints that stand for the work. The others stand for the checks."""
    return one[: len(one) // 2] == other[: len(other) // 2]


def _of_groups(state: State, step: Step) -> Iterator[object]:
    """Yield what else a step depends on, if it is a group or a member, or comes after a group that lost some."""
    if step.task.each:
        yield groups.digest_of_results(state, step.id)
    if member := step.member:
        task = step.task
        # Only a command can read its index without a placeholder.
        has_command = task.kind.requires in ("sandbox", "agent") or any(check.kind.runs_code for check in task.checks)
        yield [member.item, member.index if has_command else None]
    if step.tolerant and (lost := groups.tolerated(state, step.tolerant)):
        yield lost


def deliverable_files(state: State, name: str, outputs: Files | None = None) -> Files:
    """Select a deliverable's files from the given outputs, or else from those that its task passed with."""
    path = state.request.specification.deliverables[name].file
    if path is None:
        return {}
    return under(state.task(state.mission.covers[name]).outputs if outputs is None else outputs, path)


def _all_deliverables(state: State) -> Files:
    return {path: blob for name in state.mission.covers for path, blob in deliverable_files(state, name).items()}


def produced(state: State, attempt: AttemptRow) -> Files:
    """Collect the files that an attempt's verdict is about."""
    if attempt.task:
        return attempt.report.outputs if attempt.report else {}
    closing = state.mission.closing
    return _all_deliverables(state) | (state.task(closing[0]).outputs if closing else {})


def _patches(state: State, attempt: AttemptRow) -> tuple[list[Patch], list[Patch]]:
    """List the patches that an attempt's checks see, and those of them that make up the tree that is checked."""
    if attempt.task:
        step = groups.step(state, attempt.task)
        return [*step.patches, *step.final_patches], step.final_patches
    final = state.step(state.mission.closing[0]).final_patches if state.mission.closing else []
    return final, final


def subject(state: State, attempt: AttemptRow, required: RequiredCheck) -> Files:
    """Collect what the plan puts in a check's folder."""
    outputs = produced(state, attempt)
    everything = state.consumed(attempt) | outputs
    if required.scope == "task":
        return everything
    if required.scope == "whole":
        return everything | _all_deliverables(state)
    files = {path: everything[path] for _, path in _patches(state, attempt)[0] if path in everything}
    if required.deliverable:
        files |= deliverable_files(state, required.deliverable, outputs)
        for other in state.request.specification.deliverables[required.deliverable].reads:
            is_own = attempt.task and state.mission.covers[other] in (attempt.task, state.task(attempt.task).member_of)
            files |= deliverable_files(state, other, outputs if is_own else None)
    return files


def check_job(state: State, attempt: AttemptRow, required: RequiredCheck) -> CheckJob:
    """Build a check's job. Checks that see the same files share them, as there may be thousands of both."""

    def shared(key: object, make: Callable[[], Files]) -> Files:
        if (found := state.shared_files.get(key := (attempt.token, key))) is None:
            found = state.shared_files[key] = make()
        return found

    request, scope = state.request, required.scope
    # A plan's sealed files are hidden from its own checks alone. It can't take a fixture from the specification's.
    sealed = state.mission.sealed if scope == "task" else []
    owner = state.step(attempt.task) if attempt.task and scope == "task" else None
    files = shared((scope, required.deliverable), lambda: subject(state, attempt, required))
    given = shared((scope == "task", required.blind), lambda: _given(request, required, sealed, owner))
    patches = {patch: files[patch.path] for patch in _patches(state, attempt)[1]}
    return _job(request, required, files, given, patches, owner, environments.lock(state, owner))


def check_job_on(
    request: Request,
    required: RequiredCheck,
    files: Files,
    patches: Patches,
    sealed: Collection[str] = (),
    owner: Step | None = None,
    environment: Lock | None = None,
) -> CheckJob:
    """Add the inputs and fixtures that a check may see to the files that it is about. A task's own has an `owner`."""
    return _job(request, required, files, _given(request, required, sealed, owner), patches, owner, environment)


def _given(request: Request, required: RequiredCheck, sealed: Collection[str], owner: Step | None) -> Files:
    fixtures = {} if required.blind else request.fixtures
    unseen = {*sealed, *(check.kind.sealed_file for check in request.specification.all_checks)} if fixtures else ()
    return inputs(request, owner) | {path: blob for path, blob in fixtures.items() if path not in unseen}


def _job(
    request: Request,
    required: RequiredCheck,
    files: Files,
    given: Files,
    patches: Patches,
    owner: Step | None,
    environment: Lock | None,
) -> CheckJob:
    sealed_file = None if required.blind else request.fixtures.get(required.check.kind.sealed_file or "")
    # The specification's files are on top, so that nothing that a plan chose can stand in for them.
    seen = ChainMap(given, files) if given else files
    return CheckJob(required, seen, patches, sealed_file, variables(request, owner), environment)
