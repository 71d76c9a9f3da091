"""From an attempt's evidence to its verdict. Whatever is not shown to pass, fails."""

from collections.abc import Iterator
from functools import partial

from mission.domain.paths import is_plain, under, with_parents, without_folders, without_slash
from mission.domain.plans import RequiredCheck, Step
from mission.domain.records import EMPTY, Evidence, Files, Shortfall
from mission.domain.rows import AttemptRow
from mission.domain.text import one_line
from mission.rules.environments import ENVIRONMENT
from mission.rules.state import State
from mission.rules.verification import challenge, required_checks


def report_problems(state: State, attempt: AttemptRow) -> list[str]:
    """List what is wrong with a report, before any check looks at it."""
    if attempt.task is None:
        return []
    report, step = attempt.report, state.step(attempt.task)
    assert report
    if report.error is not None:
        return [report.error]
    if report.outage:
        return [report.outage.reason]
    problems = [f"exited with code {report.exit_code}"] if report.exit_code else []
    problems += _absent_outputs(state, step, report.outputs)
    if step.task.each:
        # Mission made this report, from outputs that have passed.
        lacks_work = (step.task.edits or step.task.delivers) and not state.mission.groups[step.id].done
        return ["none of its members passed"] if lacks_work else problems
    declared = set(step.outputs)
    for path, blob in report.outputs.items():
        plain = is_plain(path.removesuffix("/") if blob == EMPTY else path)
        in_folder = any(f"{folder}/" in declared for folder in list(with_parents(path))[1:])
        if not plain or not (path in declared or in_folder):
            problems.append(f"`{path}` is not one of its outputs")
    return problems


def _absent_outputs(state: State, step: Step, outputs: Files) -> Iterator[str]:
    """Name each output and deliverable that is missing, or is a folder with no file where one is needed."""
    deliverables = {name: state.request.specification.deliverables[name] for name in step.deliverables}
    asked = (each.file for each in deliverables.values() if each.file and f"{each.file}/" not in step.outputs)
    for path in dict.fromkeys([*([] if step.task.each else step.outputs), *asked]):
        if not (found := under(outputs, path)):
            yield f"`{path}` is missing"
        elif not without_folders(found):
            own = [name for name, each in deliverables.items() if without_slash(each.file or "") == without_slash(path)]
            if strict := [name for name in own if not deliverables[name].allow_empty]:
                yield f"`{path}` is empty; if it may be, give the deliverable `{strict[0]}` `allow_empty: true`"
            elif not (own or step.task.allow_empty):
                yield f"`{path}` is empty; if it may be, give the task `allow_empty: true`"


def report_evidence(state: State, attempt: AttemptRow) -> list[Evidence]:
    """Turn a report into evidence. It has no key, so it answers no check."""
    if attempt.report is None:
        return []
    said = attempt.report.statement
    statement = [Evidence(kind="statement", label="the worker said", output=said)] if said else []
    if usage := attempt.report.usage:
        statement.append(Evidence(kind="receipt", label="the agent" if usage.agent else "the model", output=str(usage)))
    if warning := attempt.report.warning:
        statement.append(Evidence(kind="receipt", label="the cost", output=warning, always_shown=True))
    if refused := ", ".join(attempt.report.refused_hosts):
        statement.append(Evidence(kind="receipt", label="refused hosts", output=refused, always_shown=True))
    if origin := attempt.report.reused:
        statement.append(Evidence(kind="receipt", label="the outputs", output=f"reused from {origin}"))
    if seen := attempt.report.observation:
        statement.append(Evidence(kind="observation", label="the worker saw", output=str(seen), observation=seen))
    work = partial(Evidence, kind="receipt", label="the work", sandbox=attempt.report.sandbox)
    if problems := report_problems(state, attempt):
        return [*statement, work(result="failed", output="\n".join(problems), shortfall=attempt.report.shortfall)]
    if tally := state.mission.groups.get(attempt.task or ""):
        return [Evidence(kind="receipt", label="the members", output=str(tally))]
    ending = attempt.report.receipt or ("returned" if attempt.report.exit_code is None else "exited with code 0")
    return [*statement, work(output=ending)]


def shortfall(evidence: list[Evidence]) -> Shortfall | None:
    """Find the budget that could not pay for the work or for a review of it."""
    return next((item.shortfall for item in evidence if item.against and item.shortfall), None)


def first_fault(evidence: list[Evidence]) -> str | None:
    """Say in a line why an attempt failed, in words that a worker may read."""
    if (fault := next((item for item in evidence if item.against), None)) is None:
        return None
    if fault.hidden:
        return "a hidden check failed"
    return one_line(fault.output if fault.kind == "receipt" else f"{fault.label}: {fault.output}", 300)


def is_clean(state: State, attempt: AttemptRow, evidence: list[Evidence]) -> bool:
    """Whether nothing speaks against the attempt."""
    return not report_problems(state, attempt) and not any(item.against for item in evidence)


def unmet_checks(state: State, attempt: AttemptRow, evidence: list[Evidence]) -> list[RequiredCheck]:
    """List the required checks that neither the verifier nor the operator has passed."""
    evidence = [item for item in evidence if item.lock or item.key != ENVIRONMENT]
    passed = {(item.key, item.kind) for item in evidence if item.result == "passed" and challenge.allows(state, item)}
    return [
        each
        for each in required_checks.of_attempt(state, attempt)
        if not (each.for_verifier and (each.key, each.check.kind.evidence_kind) in passed)
        and not (each.question and (each.key, "confirmation") in passed)
    ]


def passes(state: State, attempt: AttemptRow, evidence: list[Evidence]) -> bool:
    return is_clean(state, attempt, evidence) and not unmet_checks(state, attempt, evidence)
