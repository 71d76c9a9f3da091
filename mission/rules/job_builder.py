"""Builds the job and the prompt that a worker or a verifier is given. A worker is told nothing of a hidden check."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import replace

from mission.domain.jobs import CitableSource, Consultation, Job, MissionContext, PriorWork, Reuse, VerificationJob
from mission.domain.mission_file import Repository, Specification
from mission.domain.plans import PlannedTask, RequiredCheck, Step
from mission.domain.predecessors import EarlierWork
from mission.domain.rows import AttemptRow, TaskRow
from mission.domain.text import one_line, titled
from mission.domain.values import digest, has_side_effects
from mission.rules import challenge_job, environments, groups, resuming, reuse
from mission.rules.coding import change_evidence
from mission.rules.lifecycle.attempt_commands import verifier_retries_exhausted
from mission.rules.state import State
from mission.rules.verification import approval, challenge, evaluation, required_checks, verdict, visibility

MOST_RANKED = 200
MOST_FAILURES_TOLD = 100
ENDING = """\
Your exit code and your own account decide nothing: a separate verifier runs the checks on what you leave here.
No one is watching, so ask no questions in your reply. If you can't go on without something that only the operator
can give, write your question to the file `/run/mission/blocked` ($MISSION_BLOCKED) and stop. You will be run again
with the answer."""


def job(state: State, attempt: AttemptRow) -> Job:
    assert attempt.task and attempt.authority
    task, step, request = state.task(attempt.task), groups.step(state, attempt.task), state.request
    told, kind = feedback(state, task), step.task.kind
    consumed = state.consumed(attempt)
    files, failures = (
        consumed | visibility.inputs(request, step),
        _failures(state, groups.tolerated(state, step.tolerant)),
    )
    if step.member and kind.requires == "model" and step.member.listed_in not in (step.task.inputs or ()):
        # Each of n calls would otherwise be sent all n items.
        files.pop(step.member.listed_in or "", None)
    if (prior := resuming.prior_work(state, task, step)) and kind.requires == "model":
        files |= prior.declared_by(step.task)
    same_request = [state.mission.id, task.id, kind.value, task.passed_token]
    return Job(
        token=attempt.token,
        name=task.id,
        task=step.task,
        attempt=attempt.number,
        authority=attempt.authority,
        approved=task.approved is not None and task.approved == approval.task_digest(state, task, attempt.authority),
        files=files,
        failures=failures,
        variables=visibility.variables(request, step),
        environment=environments.lock(state, step),
        feedback=told,
        mission=_mission_context(state),
        patches={patch: consumed[patch.path] for patch in step.patches},
        patch=step.patch,
        briefing=_briefing(request.specification, step, told, failures, prior) if kind.prompted else "",
        merging=approval.change_to_approve(state, step),
        sources=_sources(state, step),
        idempotency_key=digest(same_request)[:32] if has_side_effects(kind.authority) else "",
        approved_setups=change_evidence.approved_setups(state, attempt),
        reuse=_reuse(state, attempt, step) if reuse.is_reusable(state, attempt) else None,
        prior=prior,
    )


def _reuse(state: State, attempt: AttemptRow, step: Step) -> Reuse:
    prompt = _briefing(state.request.specification, step, "", "", with_checks=False) if step.task.kind.prompted else ""
    return Reuse(*reuse.sources(state, attempt), prompt)


def verification_or_consultation(state: State, attempt: AttemptRow) -> VerificationJob | Consultation | None:
    """Build what a verifier has to do for a report. Return None if the verdict needs no more than the ledger holds."""
    report = attempt.report
    if verifier_retries_exhausted(attempt) or (report and (report.question or report.outage)):
        return None
    if attempt.is_consultation:
        return _consultation(state, attempt)
    # After the operator has answered a gate, the checks behind it are still to be run.
    tried = {item.key for item in attempt.evidence}
    required = [each for each in required_checks.of_attempt(state, attempt) if each.for_verifier]
    required = [each for each in required if each.key not in tried]
    if (attempt.evidence and not required) or not verdict.is_clean(state, attempt, attempt.evidence):
        return None
    if attempt.task in state.mission.groups and not required:
        return None
    found = verification_job(state, attempt, required)
    if any(each.key == challenge.KEY for each in required):
        return replace(found, challenge=challenge_job.build(state, attempt, verification_job))
    return found


def verification_job(state: State, attempt: AttemptRow, required: list[RequiredCheck]) -> VerificationJob:
    """Build the job that runs these checks on an attempt's stored bytes."""
    step = groups.step(state, attempt.task) if attempt.task else None
    lost = groups.tolerated(state, step.tolerant if step else sorted(state.mission.groups))
    lost += attempt.report.tolerated if step and step.task.each and attempt.report else []
    return VerificationJob(
        check_jobs=[visibility.check_job(state, attempt, each) for each in required],
        job=job(state, attempt) if any(each.check.kind.reruns_task for each in required) else None,
        outputs=visibility.produced(state, attempt),
        mission=_mission_context(state),
        step=step,
        sources=_sources(state, step) if step else [],
        approved_setups=change_evidence.approved_setups(state, attempt),
        exceptions=change_evidence.earlier_exceptions(state, attempt),
        failures=_failures(state, lost),
        edits=change_evidence.edits_by_a_person(state, attempt),
        untrusted=bool(step and environments.is_untrusted(state, step)),
    )


def _consultation(state: State, attempt: AttemptRow) -> Consultation:
    tasks, plan, mission = state.all_tasks(), state.plan(), _mission_context(state)
    if attempt.kind == "decider":
        ready = [task.id for task in tasks if task.status == "ready" and (task.member_of or task.id) in plan]
        ranked: dict[str, PlannedTask] = {step.id: step for step in state.steps(ready[:MOST_RANKED])}
        return Consultation(attempt.token, attempt.verifier_epoch, "decider", mission, ranked)
    return Consultation(
        token=attempt.token,
        epoch=attempt.verifier_epoch,
        adviser="planner",
        mission=mission,
        plan=plan,
        pending_failure=state.mission.planning.pending_failure,
        done=[task.id for task in tasks if task.status == "done"],
        failures={task.id: feedback(state, task) for task in tasks if task.status == "failed"},
        faults=state.mission.planning.faults,
    )


def _mission_context(state: State) -> MissionContext:
    mission = state.mission
    assert mission.created_at
    hosts, priced = tuple(mission.planning.hosts), mission.budget.usd is not None
    lock = environments.lock(state, None)
    metered = priced or mission.budget.tokens is not None
    known = (mission.id, mission.revision, mission.created_at, state.request)
    return MissionContext(*known, hosts, priced, lock, metered, mission.planning.unpriced)


def _sources(state: State, step: Step) -> list[CitableSource]:
    found = []
    several = {name for name in step.sources if name in state.mission.groups}
    for need in [
        *state.tasks([n for n in step.sources if n not in several]),
        *(m for n in sorted(several) for m in groups.passed(state, n)),
    ]:
        report = state.attempt(need.passed_token or "").report
        if report and report.observation:
            found += [CitableSource(path, blob, report.observation) for path, blob in need.outputs.items()]
    return found


def _failures(state: State, members: list[str]) -> str:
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


def _briefing(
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
