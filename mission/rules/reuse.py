"""Which attempts may take an earlier one's outputs in place of doing the work, and which may give theirs.

Taking is never a verdict: the outputs are reported as any others are, and judged by this mission's checks.
"""

from mission.domain.plans import Step
from mission.domain.records import Origin, Report
from mission.domain.rows import AttemptRow, TaskRow
from mission.rules import batching, resuming
from mission.rules.state import State


def is_reusable(state: State, attempt: AttemptRow) -> bool:
    """Whether outputs are all that an attempt leaves behind. A worker also knows whether it has a secret."""
    assert attempt.task
    step = state.step(attempt.task)
    task = step.task
    has_effect = bool(task.delivers) and state.request.specification.repository is None
    is_gated = task.approval or state.task(attempt.task).approved is not None
    return bool(
        state.rules.reuses
        and task.reuse is not False
        and (task.kind.can_be_rerun or task.kind.prompted)
        and step.outputs
        and attempt.authority
        and batching.may_repeat(attempt.authority)
        and not (step.inserted or (task.network and not task.kind.prompted) or has_effect or is_gated)
    )


def _is_common(state: State, step: Step) -> bool:
    """Whether it is a command that a person wrote. No one else may read another mission's bytes, or feed it any."""
    return step.task.kind.can_be_rerun and state.request.author == state.mission.planning.author == "person"


def _has_past(state: State, task: TaskRow) -> bool:
    """Whether it gets feedback or starts from earlier work, neither of which is in its key."""
    was_told = task.failed_token or task.notes or resuming.feedback_for(state, task)
    return bool(was_told or resuming.prior_work(state, task, state.step(task.id)))


def sources(state: State, attempt: AttemptRow) -> tuple[str | None, bool]:
    """For a reusable attempt, return the mission that the operator named for it, and whether any other will do."""
    assert attempt.task
    request, task, step = state.request, state.task(attempt.task), state.step(attempt.task)
    any_mission = bool(request.reuse or request.specification.reuse or step.task.reuse) and _is_common(state, step)
    if not (any_mission or request.reuse_from) or _has_past(state, task):
        return None, False
    owners = state.tasks([task.id, *filter(None, [task.member_of])])
    if any(each.must_run or each.id in request.redo for each in owners):
        return None, False
    return request.reuse_from, any_mission


def may_take(state: State, attempt: AttemptRow) -> bool:
    return is_reusable(state, attempt) and any(sources(state, attempt))


def has_clean_receipt(attempt: AttemptRow) -> bool:
    """Whether a verifier has found that the work ended well and left its outputs, whatever the checks then said."""
    receipts = [item for item in attempt.evidence if item.kind == "receipt"]
    return bool(receipts) and not any(item.against for item in receipts)


def shared_key(state: State, attempt: AttemptRow) -> str | None:
    """Return the key under which any mission may take the outputs of an attempt that is being judged, if it may."""
    assert attempt.task and attempt.report
    report = attempt.report
    if not (report.key and attempt.pool and has_clean_receipt(attempt) and is_reusable(state, attempt)):
        return None
    # Feedback can hold what a check printed of a fixture, and an answer is for one mission alone.
    if _has_past(state, state.task(attempt.task)) or not _is_common(state, state.step(attempt.task)):
        return None
    # What the operator took from a named mission may have been made in either way, or by an untrusted plan.
    if report.reused and (state.request.reuse_from or any(item.against for item in attempt.evidence)):
        return None
    return report.key


def taken(mission_id: str, source: AttemptRow, named: bool = False) -> Report:
    """Make the report of an attempt that takes another's outputs. The operator may have `named` its mission."""
    assert source.task and source.report and source.started_at
    report = source.report
    origin = report.reused or Origin(
        mission=mission_id,
        task=source.task,
        token=source.token,
        worker=source.worker,
        at=source.started_at,
        seconds=report.seconds,
        usage=report.usage,
    )
    if named and origin.mission != mission_id:
        origin = origin.model_copy(update={"through": mission_id})
    return report.model_copy(update={"reused": origin, "usage": None})
