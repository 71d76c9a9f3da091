"""From an attempt's evidence to its verdict. Whatever is not shown to pass, fails."""

from mission.domain.paths import under, with_parents
from mission.domain.plans import RequiredCheck
from mission.domain.records import Evidence
from mission.domain.rows import AttemptRow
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
    asked = (state.request.specification.deliverables[name].file for name in step.deliverables)
    wanted = dict.fromkeys([*step.outputs, *(path for path in asked if path and f"{path}/" not in step.outputs)])
    problems += [f"`{path}` is missing" for path in wanted if not under(report.outputs, path)]
    declared = set(step.outputs)
    for path in report.outputs:
        plain = not {"", ".", ".."}.intersection(path.split("/"))
        in_folder = any(f"{folder}/" in declared for folder in list(with_parents(path))[1:])
        if not plain or not (path in declared or in_folder):
            problems.append(f"`{path}` is not one of its outputs")
    return problems


def report_evidence(state: State, attempt: AttemptRow) -> list[Evidence]:
    """Turn a report into evidence. It has no key, so it answers no check."""
    if attempt.report is None:
        return []
    said = attempt.report.statement
    statement = [Evidence(kind="statement", label="the worker said", output=said)] if said else []
    if usage := attempt.report.usage:
        statement.append(Evidence(kind="receipt", label="the agent" if usage.agent else "the model", output=str(usage)))
    if seen := attempt.report.observation:
        statement.append(Evidence(kind="observation", label="the worker saw", output=str(seen), observation=seen))
    if problems := report_problems(state, attempt):
        return [*statement, Evidence(kind="receipt", label="the work", result="failed", output="\n".join(problems))]
    ending = attempt.report.receipt or ("returned" if attempt.report.exit_code is None else "exited with code 0")
    return [*statement, Evidence(kind="receipt", label="the work", output=ending)]


def is_clean(state: State, attempt: AttemptRow, evidence: list[Evidence]) -> bool:
    """Whether nothing speaks against the attempt."""
    return not report_problems(state, attempt) and not any(item.against for item in evidence)


def unmet_checks(state: State, attempt: AttemptRow, evidence: list[Evidence]) -> list[RequiredCheck]:
    """List the required checks that neither the verifier nor the operator has passed."""
    passed = {(item.key, item.kind) for item in evidence if item.result == "passed" and challenge.allows(state, item)}
    return [
        each
        for each in required_checks.of_attempt(state, attempt)
        if not (each.for_verifier and (each.key, each.check.kind.evidence_kind) in passed)
        and not (each.question and (each.key, "confirmation") in passed)
    ]


def passes(state: State, attempt: AttemptRow, evidence: list[Evidence]) -> bool:
    return is_clean(state, attempt, evidence) and not unmet_checks(state, attempt, evidence)
