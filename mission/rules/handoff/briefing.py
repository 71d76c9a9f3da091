"""What a worker is told. It holds nothing of a hidden check."""

from collections.abc import Iterable, Iterator

from mission.domain.mission_file import Repository, Specification
from mission.domain.plans import Step
from mission.domain.rows import TaskRow
from mission.domain.text import titled
from mission.rules.state import State

ENDING = """\
Your exit code and your own account decide nothing: a separate verifier runs the checks on what you leave here.
No one is watching, so ask no questions in your reply. If you can't go on without something that only the operator
can give, write your question to the file `/run/mission/blocked` ($MISSION_BLOCKED) and stop. You will be run again
with the answer."""


def feedback(state: State, task: TaskRow) -> str:
    """Tell a task why its last attempt failed. Of a hidden check, it learns only that one failed."""
    lines = []
    if task.failed_token:
        last = state.attempt(task.failed_token)
        own = last.task == task.id
        lines.append(f"Attempt {last.number} failed." if own else "The change failed its review on the combined tree.")
        for item in last.evidence:
            if item.against and not item.hidden:
                lines += [
                    f"{item.label}: {'could not be checked' if item.result == 'error' else 'failed'}",
                    item.output,
                ]
                if item.kind == "receipt" and last.report:
                    lines.append(last.report.statement)
        if any(item.against and item.hidden for item in last.evidence):
            lines.append("A hidden check failed.")
    for question, answer in task.notes:
        lines += [f"You asked: {question}", f"The operator answered: {answer}"]
    return "".join(f"{line.rstrip()}\n" for line in lines if line)


def briefing(specification: Specification, step: Step, told: str) -> str:
    """Write the whole prompt for an agent or a model. `told` is its feedback."""
    served = dict.fromkeys([*step.deliverables, *(specification.changes if step.task.edits else ())])
    checks = [*step.task.checks, *(c for name in step.deliverables for c in specification.deliverables[name].checks)]
    visible = _listed(check.kind.instructions for check in checks if not check.hidden)
    sections = {
        "The objective that it serves": specification.objective,
        "The symptom, a check that fails now": specification.symptom.kind.instructions if specification.symptom else "",
        "Deliverables": _listed(_deliverable(specification, name) for name in served),
    }
    prompt = step.task.kind.value
    if step.task.kind.requires == "model":
        # The task goes last, as a small model answers whatever it has read last.
        rest = {"Checks that your reply has to pass": visible, "Your last attempt": told, "Your task": prompt}
        return titled(sections | rest)
    sections = {
        "Your task": prompt,
        **sections,
        "Write these, in the current folder": _listed(step.task.outputs),
        "The repository": _listed(_repository(specification.repository, step)) if specification.repository else "",
        "Checks that have to pass": visible,
        "Your last attempt, whose work is not in this folder": told,
        "How this ends": ENDING,
    }
    return titled(sections)


def _listed(items: Iterable[str]) -> str:
    return "\n".join(f"- {item}" for item in items)


def _deliverable(specification: Specification, name: str) -> str:
    deliverable = specification.deliverables[name]
    return ": ".join(filter(None, [f"{name} ({deliverable.file or 'a change'})", deliverable.description]))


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
    if repository.tests:
        yield f"Every test that passes now has to pass afterwards. They are run with: {repository.tests.run}"
    if repository.must_pass:
        yield f"These have to pass, unedited, once the whole change is made: {', '.join(repository.must_pass)}"
