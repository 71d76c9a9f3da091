"""Traces one deliverable back through its checks, attempts and workers to the inputs."""

from collections.abc import Iterator
from itertools import islice

from mission.domain.groups import MOST_LISTED
from mission.domain.records import Evidence, Files, Lock
from mission.domain.rows import AttemptRow
from mission.domain.templates import as_text
from mission.domain.text import one_line, suggestion
from mission.errors import Refused
from mission.ledger import queries
from mission.ledger.connection import LedgerSession
from mission.rules import environments, graph
from mission.rules.state import State
from mission.views.status import Status, outcome
from mission.views.status_builder import build_status, latest_judged_attempt

MOST_MEMBERS = 20


def trace(session: LedgerSession, state: State, name: str) -> Iterator[str]:
    status, mission_id = build_status(state), state.mission.id
    if name not in status.deliverables:
        remedy = suggestion(name, status.deliverables, f"it has {', '.join(status.deliverables)}")
        raise Refused(f"mission {mission_id} has no deliverable `{name}`; {remedy}")
    deliverable = status.deliverables[name]
    yield f"{name}: {deliverable.status}, in mission {mission_id} ({outcome(state.mission)})"
    yield f"checks, written by {status.checks_written_by}:"
    yield from (f"  {check.result or 'not run'}: {check.label}{_where(check)}" for check in deliverable.checks)
    yield from (
        f"  {check.result or 'not run'}: {check.label} (on the whole){_where(check)}" for check in status.checks
    )
    if score := status.challenge and status.challenge.deliverables.get(name):
        yield f"challenge: {score.figure}"
        yield from (f"  {detail}" for detail in score.details())
    for task in graph.reachable(filter(None, [deliverable.task]), lambda each: state.step(each).task.needs):
        step, judged = state.step(task), latest_judged_attempt(state, state.task(task))
        yield f"task {task}: {status.tasks[task].status}"
        yield f"  {step.task.kind.label}"
        if lock := step.environment and environments.lock(state, step):
            yield from _lock("  its own environment", lock)
        yield from _members(session, state, status, task) if step.task.each else ()
        yield from map(_attempt, queries.started_attempts(session, mission_id, task))
        if judged and judged.report:
            own = (item for item in judged.evidence if item.key and not item.deliverable)
            yield from (f"  {item.result}: {item.label}{_where(item)}" for item in own)
            if judged.report.sandbox:
                yield f"  ran in the {judged.report.sandbox} sandbox"
            if judged.report.observation:
                yield f"  observed {judged.report.observation}"
            if judged.report.usage:
                yield f"  used {judged.report.usage}"
            yield from _files("produced", judged.report.outputs)
            yield from _files("consumed", state.consumed(judged))
        if step.task.needs:
            yield f"  needs {', '.join(step.task.needs)}"
    if lock := environments.lock(state, None):
        yield from _lock("environment", lock)
    if state.request.inputs or state.request.fixtures:
        yield "stored at intake:"
    yield from _files("input", state.request.inputs)
    yield from _files("fixture", state.request.fixtures)


def _members(session: LedgerSession, state: State, status: Status, group: str) -> Iterator[str]:
    """Describe a group, with every member that failed and the first few others."""
    yield f"  members: {status.groups[group].summary}"
    failed = [each.id for each in state.member_results(group) if each.status == "failed"]
    others = (each.id for each in state.member_results(group) if each.status != "failed")
    names = [*failed, *islice(others, MOST_MEMBERS)]
    views = build_status(state, names).tasks
    for task, step in zip(state.tasks(names), state.steps(names), strict=True):
        assert step.member
        view, judged = views[task.id], latest_judged_attempt(state, task)
        word = f"{view.status}, tolerated" if view.tolerated else view.status
        yield f"  member {task.id}: {word}, for the item {one_line(as_text(step.member.item), 200)}"
        yield from (f"  {_attempt(each)}" for each in queries.started_attempts(session, state.mission.id, task.id))
        yield from (f"    {item.result}: {item.label}" for item in (judged.evidence if judged else ()) if item.result)
    if more := (size := status.groups[group].size or 0) - len(names):
        yield f"  and {more:,} more members" + ", which `mission status --json` lists" * (size <= MOST_LISTED)


def _where(item: Evidence) -> str:
    return f", in the {item.sandbox} sandbox" if item.sandbox else ""


def _lock(title: str, lock: Lock) -> Iterator[str]:
    yield f"{title}: {lock}"
    yield from _files("built from", lock.files)


def _attempt(attempt: AttemptRow) -> str:
    judged = f", judged by {attempt.verifier}" if attempt.verifier else ""
    if origin := attempt.reused:
        used = f", using {origin.usage}" if origin.usage else ""
        return f"  reused in revision {attempt.revision}: {attempt.status}{judged}; from {origin}{used}"
    place = (f"by {attempt.worker} in pool {attempt.pool}" if attempt.worker else "on its members' outputs") + judged
    return f"  attempt {attempt.number} (revision {attempt.revision}): {attempt.status}, {place}"


def _files(verb: str, files: Files) -> Iterator[str]:
    return (f"  {verb} {path}  sha256:{blob.sha256}" for path, blob in sorted(files.items()))
