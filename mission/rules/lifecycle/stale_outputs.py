"""Runs tasks for real when their reused outputs fail a check that judges them together with others."""

from collections.abc import Iterable
from itertools import chain

from mission.domain import events as e
from mission.domain.groups import MemberResult
from mission.domain.records import Evidence
from mission.domain.rows import TaskRow
from mission.rules import budget
from mission.rules.lifecycle.journal import record, settle
from mission.rules.state import State


def redo(state: State, verifier: str) -> None:
    """If that is why a revision has just failed, start the next one, as `retry --redo` would."""
    mission = state.mission
    ending = mission.planning.pending_failure or mission.evaluation
    if ending is None or ending.outcome != "objective_failed" or mission.planning.proposal:
        return
    if budget.spent(mission) or mission.hidden_spent:
        return
    if names := _reused(state, _judged_together(state, ending.evidence)):
        plan, author = list(state.plan().items()), mission.planning.author
        record(
            state, e.PlanCommitted(revision=mission.revision + 1, tasks=plan, redo=names, author=author, by=verifier)
        )
        settle(state)


def _judged_together(state: State, of_whole: list[Evidence]) -> list[str]:
    """List the tasks whose outputs failed the checks on the whole, or the groups that failed their deliverables'."""
    mission, makers = state.mission, list(dict.fromkeys(state.mission.covers.values()))
    if not mission.unfinished:
        return [] if any(item.broken for item in of_whole) else makers
    failed = [task for task in state.all_but_done_members() if task.status == "failed" and not task.member_of]
    names = [task.id for task in failed]
    if any(task.stopped_by != "attempts" for task in failed):
        return []
    if names == mission.closing[:1]:
        # It runs the checks on the whole, and sends back only the tasks that edit.
        return makers if names else []
    # A new revision would give any other failed task a new set of attempts.
    return names if all(name in mission.groups for name in names) else []


def _reused(state: State, names: list[str]) -> list[str]:
    members = (each for name in names if name in state.mission.groups for each in state.member_results(name))
    tasks = (state.task(name) for name in names if name not in state.mission.groups)
    makers: Iterable[MemberResult | TaskRow] = chain((each for each in members if each.status == "done"), tasks)
    return sorted(task.id for task in makers if task.reused_from and not task.must_run)
