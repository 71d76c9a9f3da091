"""All that a waiting approval covers, in parts that a page can lay out."""

from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import islice
from typing import Literal, NamedTuple

from mission.domain.challenge import Challenge
from mission.domain.change import is_cut
from mission.domain.paths import under_any
from mission.domain.plans import Request, Step
from mission.domain.records import Blob, Evidence, Files
from mission.domain.rows import AttemptRow, TaskRow
from mission.domain.templates import as_text
from mission.domain.values import LEVELS, rank
from mission.rules import environments, groups
from mission.rules.state import State
from mission.rules.verification import approval, visibility
from mission.views import plan_difference, yaml_text
from mission.views.blockers import BlockerView
from mission.views.named_paths import NamedPaths, with_variables
from mission.views.plan_difference import TaskDifference


class FileSet(NamedTuple):
    title: str
    files: Files
    is_open: bool = False
    # Whether they may be run. Any file can be, whatever its name, and a preview of a document or an image hides text.
    is_code: bool = False


class InRepository(NamedTuple):
    """Which of the repository's files an approval is about."""

    named: NamedPaths
    patches: list[Blob]
    # The mission's own files, which are laid over the tree.
    replaced: Collection[str]


@dataclass(frozen=True)
class Coverage:
    kind: Literal["task", "environment", "change", "confirm", "plan"]
    # Why the operator is asked, or what to beware of.
    cautions: list[str] = field(default_factory=list)
    # What will be done: in words, or as the task's own keys.
    summary: str = ""
    definition: str = ""
    facts: dict[str, list[str]] = field(default_factory=dict)
    exceptions: list[str] = field(default_factory=list)
    checks: list[Evidence] = field(default_factory=list)
    challenge: Challenge | None = None
    # The change, as the verifier found it. A long one is cut, and is whole among the files.
    diff: str = ""
    files: list[FileSet] = field(default_factory=list)
    tasks: list[TaskDifference] = field(default_factory=list)
    in_repository: InRepository | None = None

    @property
    def diff_is_cut(self) -> bool:
        return is_cut(self.diff)


def coverage(state: State, waiting: BlockerView) -> Coverage:
    if waiting.plan:
        return _of_plan(state)
    task = state.task(waiting.task) if waiting.task else None
    if token := task.token if task else state.mission.token:
        return _of_confirmation(state, state.attempt(token))
    assert task
    step = state.step(task.id)
    cautions = [approval.IN_DOUBT] if task.in_doubt else []
    if step.resolves:
        return _of_environment(state, step, cautions)
    if step.summary:
        return _of_change(state, step, cautions)
    return _of_task(state, task, step, cautions)


def _of_plan(state: State) -> Coverage:
    request, proposal = state.request, state.mission.planning.proposal
    assert proposal
    shared, tasks = request.variables, (planned.task for _, planned in proposal.tasks)
    named = NamedPaths(text for task in tasks for text in with_variables(task.kind.label, shared | task.env))
    own = {path: blob for path, blob in request.inputs.items() if path in named}
    return Coverage(
        "plan",
        proposal.reasons,
        facts=_setting(request, None),
        files=[
            FileSet("The inputs that its tasks name", own, is_open=True, is_code=True),
            FileSet("Inputs", _without(request.inputs, own)),
        ],
        tasks=plan_difference.compare(state.plan(), dict(proposal.tasks)),
        in_repository=InRepository(named, [], request.inputs) if request.base else None,
    )


def _setting(request: Request, step: Step | None) -> dict[str, list[str]]:
    """Give the facts of what a task runs in, or with None of what all tasks do."""
    base = request.base
    return {
        "Variables": [f"{name}={value}" for name, value in visibility.variables(request, step).items()],
        "Runs on": [f"commit {base.commit} of {base.location}"] if base else [],
    }


def _of_task(state: State, task: TaskRow, step: Step, cautions: list[str]) -> Coverage:
    request, network = state.request, step.task.network
    # A pool may need more authority for it than the task states. Only the digest records how much.
    levels = LEVELS[rank(step.task.least_authority) :]
    asked = (
        level for level in levels if task.blocker and task.blocker.digest == approval.task_digest(state, task, level)
    )
    lock = environments.lock(state, step)
    facts: dict[str, list[str]] = {
        "Authority": list(islice(asked, 1)),
        "Network": network if isinstance(network, list) else ["all that its host can reach"] * network,
        "Item": [as_text(step.member.item)] if step.member else [],
        "Packages": [str(lock)] if lock else [],
        **_setting(request, step),
    }
    inputs, consumed, label = visibility.inputs(request, step), visibility.consumed(state, step), step.task.kind.label
    named, given = NamedPaths(with_variables(label, visibility.variables(request, step))), inputs | consumed
    own = {path: blob for path, blob in given.items() if path in label or path in named}
    others = {path: given[path] for path in step.files if path not in own}
    files = [
        FileSet("The files that it names", own, is_open=True, is_code=True),
        FileSet("Its other scripts and files", others, is_open=True, is_code=True),
        FileSet("From the tasks before it", _without(consumed, own | others)),
        FileSet("Inputs", _without(inputs, own | others)),
    ]
    patches = [consumed[each.path] for each in groups.with_member_patches(state, step).patches if each.path in consumed]
    return Coverage(
        "task",
        cautions,
        definition=yaml_text.of_task(step.task),
        facts=facts,
        files=files,
        in_repository=InRepository(named, patches, given) if request.base else None,
    )


def _of_environment(state: State, step: Step, cautions: list[str]) -> Coverage:
    declared = step.task.environment
    assert declared
    named = under_any(state.request.inputs, environments.named_paths(declared)) | step.files
    facts = {f"From {declared.tool}": declared.entries}
    # A file of requirements can name any other.
    others = _without(state.request.inputs, named) if declared.file else {}
    files = [
        FileSet("Its files", named, is_open=True, is_code=True),
        FileSet("Other inputs, which those may name", others),
    ]
    return Coverage("environment", [*cautions, environments.UNTRUSTED], facts=facts, files=files)


def _of_change(state: State, step: Step, cautions: list[str]) -> Coverage:
    evidence = approval.evidence_of_needs(state, step)
    return Coverage(
        "change",
        cautions,
        summary=step.summary or "",
        exceptions=list(dict.fromkeys(each for item in evidence for each in item.exceptions)),
        checks=_checks(evidence),
        challenge=next((item.challenge for item in evidence if item.challenge), None),
        diff=_diff(evidence),
        files=[FileSet("The whole patch", visibility.consumed(state, step))],
    )


def _of_confirmation(state: State, attempt: AttemptRow) -> Coverage:
    evidence = attempt.evidence
    due = approval.due_questions(state, attempt, evidence)
    keys, diff = {each.key for each in due}, _diff(evidence)
    produced = visibility.produced(state, attempt)
    # What is due may be hidden from whoever looks.
    subject = visibility.subject(state, attempt, due[0]) if due else produced
    made = {path: blob for path, blob in subject.items() if path in produced}
    return Coverage(
        "confirm",
        exceptions=[each for item in evidence if item.key in keys for each in item.exceptions],
        checks=_checks(evidence),
        challenge=next((item.challenge for item in evidence if item.challenge), None),
        diff=diff,
        files=[
            FileSet("The whole patch" if diff else "The files in question", made, is_open=not diff),
            FileSet("What they were made from", _without(subject, made)),
        ],
    )


def _checks(evidence: list[Evidence]) -> list[Evidence]:
    """Select each check's latest result. The diff is shown by itself."""
    latest = {item.key: item for item in evidence if item.key}.values()
    return [item.model_copy(update={"output": ""}) if item.changed else item for item in latest]


def _diff(evidence: list[Evidence]) -> str:
    return next((item.output for item in evidence if item.changed), "")


def _without(files: Files, others: Files) -> Files:
    return {path: blob for path, blob in files.items() if others.get(path) != blob}
