"""What an agent is told. It holds nothing of a hidden check."""

from collections.abc import Iterable, Iterator

from mission.model.file import Check, Repository, Specification
from mission.model.records import Step
from mission.model.values import canonical

ENDING = """\
Your exit code and your own account decide nothing: a separate verifier runs the checks on what you leave here.
No one is watching, so ask no questions in your reply. If you can't go on without something that only the operator
can give, write your question to the file `/run/mission/blocked` ($MISSION_BLOCKED) and stop. You will be run again
with the answer."""


def briefing(specification: Specification, step: Step, feedback: str) -> str:
    served = dict.fromkeys([*step.deliverables, *(specification.changes if step.task.edits else ())])
    checks = [*step.task.checks, *(c for name in step.deliverables for c in specification.deliverables[name].checks)]
    sections = {
        "Your task": step.task.agent or "",
        "The objective that it serves": specification.objective,
        "Deliverables": _listed(_deliverable(specification, name) for name in served),
        "Write these, in the current folder": _listed(step.task.outputs),
        "The repository": _listed(_repository(specification.repository, step)) if specification.repository else "",
        "Checks that have to pass": _listed(_check(check) for check in checks if not check.hidden),
        "Your last attempt, whose work is not in this folder": feedback,
        "How this ends": ENDING,
    }
    return "\n".join(f"# {title}\n\n{text.strip()}\n" for title, text in sections.items() if text)


def _listed(items: Iterable[str]) -> str:
    return "\n".join(f"- {item}" for item in items)


def _deliverable(specification: Specification, name: str) -> str:
    deliverable = specification.deliverables[name]
    return ": ".join(filter(None, [f"{name} ({deliverable.file or 'a change'})", deliverable.description]))


def _check(check: Check) -> str:
    detail = check.json_schema or check.params
    return " ".join(
        filter(None, [check.label, canonical(detail) if detail else None, check.file and f"(on {check.file})"])
    )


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
