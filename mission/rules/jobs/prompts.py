"""Writes what a task is told: its prompt, its feedback and which items failed. None tells of a hidden check."""

import json
from collections.abc import Iterable, Iterator

from mission.domain.jobs import PriorWork
from mission.domain.mission_file import Repository, Specification
from mission.domain.plans import Step
from mission.domain.predecessors import EarlierWork
from mission.domain.rows import AttemptRow, TaskRow
from mission.domain.text import one_line, titled
from mission.rules import resuming
from mission.rules.state import State
from mission.rules.verification import evaluation, verdict

MOST_FAILURES_TOLD = 100
ENDING = """\
Your exit code and your own account decide nothing: a separate verifier runs the checks on what you leave here.
No one is watching, so ask no questions in your reply. If you can't go on without something that only the operator
can give, write your question to the file `/run/mission/blocked` ($MISSION_BLOCKED) and stop. You will be run again
with the answer."""


def tolerated_failures(state: State, members: list[str]) -> str:
    """Write the file `$MISSION_FAILED`. Of a hidden check, it says only that one failed."""
    tasks, lines = state.tasks(members), []
    state.attempts([task.failed_token for task in tasks if task.failed_token])
    for task, step in zip(tasks, state.steps(members), strict=True):
        assert step.member
        evidence = state.attempt(task.failed_token).evidence if task.failed_token and task.failures else []
        reason = verdict.first_fault(evidence) or evaluation.why_stopped(state, task)
        facts = step.member.model_dump(include={"group", "index", "item"})
        lines.append(json.dumps({"task": task.id, **facts, "reason": reason}, sort_keys=True) + "\n")
    return "".join(lines)


def feedback(state: State, task: TaskRow) -> str:
    """Tell a task what the operator has said, and why its last attempt failed."""
    lines = [f"The operator's feedback on the work: {text}" for text in resuming.feedback_for(state, task)]
    if lines[1:]:
        lines.append("The last of those is the newest. The work may have met the others already.")
    earlier = resuming.earlier_work(state, task.id) or EarlierWork()
    prior = resuming.prior_work(state, task, state.step(task.id)) if earlier.problem else None
    # It holds for as long as the attempts start from that work. Work that was taken over has been judged afresh.
    if prior and prior.outputs == earlier.outputs and not earlier.origin:
        lines.append(earlier.problem)
    if task.failed_token:
        lines.append(failure(state, task, state.attempt(task.failed_token)))
    for question, answer in [*earlier.notes, *task.notes]:
        lines += [f"You asked: {question}", f"The operator answered: {answer}"]
    return "".join(f"{line.rstrip()}\n" for line in lines if line)


def failure(state: State, task: TaskRow, last: AttemptRow, is_earlier: bool = False) -> str:
    """Say why an attempt failed, perhaps to a later mission. Of a hidden check, it says only that one failed."""
    if last.task != task.id and last.task in state.mission.closing:
        lines = ["The change failed its review on the combined tree."]
    elif is_earlier or last.reused:
        lines = ["The earlier work failed." if is_earlier else "The earlier work fails when it is checked here."]
    else:
        lines = [f"Attempt {last.number} failed."]
    for item in last.evidence:
        if item.against and not item.hidden:
            ending = "could not be checked" if item.result == "error" else "failed"
            lines += [f"{item.label}: {ending}", item.output]
            if item.kind == "receipt" and last.report:
                lines.append(last.report.statement)
    if any(item.against and item.hidden for item in last.evidence):
        lines.append("A hidden check failed.")
    return "".join(f"{line.rstrip()}\n" for line in lines if line)


def briefing(
    specification: Specification,
    step: Step,
    told: str,
    failures: str,
    prior: PriorWork | None = None,
    with_checks: bool = True,
) -> str:
    """Write the whole prompt for an agent or a model. `told` is its feedback."""
    served = dict.fromkeys([*step.deliverables, *(specification.changes if step.task.edits else ())])
    checks = [*step.task.checks, *(c for name in step.deliverables for c in specification.deliverables[name].checks)]
    visible = _listed(check.kind.instructions for check in checks if with_checks and not check.hidden)
    sections = {
        "The objective that it serves": specification.objective,
        "The symptom, a check that fails now": specification.symptom.kind.instructions if specification.symptom else "",
        "Deliverables": _listed(_deliverable(specification, name) for name in served),
        "Items that failed in earlier tasks, and have no outputs": _first_lines(failures),
    }
    prompt = step.task.kind.value
    if step.task.kind.requires == "model":
        # The task goes last, as a small model answers whatever it has read last.
        told += f"Your last reply is the file `{step.task.outputs[0]}`. Reply with all of it, mended." if prior else ""
        rest = {"Checks that your reply has to pass": visible, "Your last attempt": told, "Your task": prompt}
        return titled(sections | rest)
    sections = {
        "Your task": prompt,
        **sections,
        "Write these, in the current folder": _listed(step.task.outputs),
        "The repository": _listed(_repository(specification.repository, step)) if specification.repository else "",
        "Checks that have to pass": visible,
        "Work that is already here": _prior_work(step, prior) if prior else "",
        "What is left to do" if prior else "Your last attempt, whose work is not in this folder": told,
        "How this ends": ENDING,
    }
    return titled(sections)


def _prior_work(step: Step, prior: PriorWork) -> str:
    edits = " `git status` and `git diff` show its edits. They are judged together with yours." * bool(step.patch)
    return f"This folder has {prior.name}. Go on from it, and undo whatever is wrong in it.{edits}"


def _first_lines(text: str) -> str:
    lines = text.splitlines()
    more = [f"and {len(lines) - MOST_FAILURES_TOLD:,} more"] if lines[MOST_FAILURES_TOLD:] else []
    return "\n".join([*(one_line(line, 1000) for line in lines[:MOST_FAILURES_TOLD]), *more])


def _listed(items: Iterable[str]) -> str:
    return "\n".join(f"- {item}" for item in items)


def _repository(repository: Repository, step: Step) -> Iterator[str]:
    if not step.task.edits:
        yield "It is the current folder. Changes to it are not kept."
        return
    yield "It is the current folder. Edit its files in place; there is no need to commit."
    yield f"Change only these, and leave no other new file behind: {', '.join(step.task.edits)}"
    yield "Don't change the test runner's settings, conftest.py, CI files or git attributes."
    if repository.protect:
        yield f"Don't change: {', '.join(repository.protect)}"
    if repository.allow:
        yield f"As an exception, you may change: {', '.join(repository.allow)}"
    if repository.again_if:
        yield f"To change a dependency, edit these, and the operator is asked: {', '.join(repository.again_if)}"
    if repository.tests:
        yield f"Every test that passes now has to pass afterwards. They are run with: {repository.tests.run}"
        yield "They are also run as they are now on your source, so rewriting or deleting a test hides nothing."
    if repository.prove == "new-tests":
        yield "Unless a test already fails for this, add one that fails without your change and passes with it."
    if repository.must_pass:
        yield f"These have to pass, unedited, once the whole change is made: {', '.join(repository.must_pass)}"


def _deliverable(specification: Specification, name: str) -> str:
    deliverable = specification.deliverables[name]
    return ": ".join(filter(None, [f"{name} ({deliverable.file or 'a change'})", deliverable.description]))
