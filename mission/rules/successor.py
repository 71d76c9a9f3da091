"""Gathers the plan and the work that a new mission takes over from one that has stopped."""

from collections.abc import Sequence
from typing import NamedTuple

from mission.domain import change
from mission.domain.groups import group_of
from mission.domain.mission_file import Task
from mission.domain.plans import PlannedTask, Request, Step
from mission.domain.predecessors import EarlierWork, Feedback, Predecessor
from mission.domain.records import Author
from mission.domain.rows import AttemptRow, TaskRow
from mission.domain.text import suggestion
from mission.domain.values import has_side_effects
from mission.errors import Refused
from mission.rules import resuming, reuse
from mission.rules.jobs import prompts
from mission.rules.state import State

# For a change that `mission check` took, which no task made.
PROMPT = "Someone has made a change to this repository. Revise it as the operator's feedback below asks."


class Successor(NamedTuple):
    request: Request
    plan: dict[str, PlannedTask]
    planned_by: Author

    @property
    def predecessor(self) -> Predecessor:
        assert self.request.predecessor
        return self.request.predecessor

    def with_request(self, **changes: object) -> "Successor":
        return self._replace(request=self.request.model_copy(update=changes))

    def with_objective(self, objective: str) -> "Successor":
        return self.with_request(specification=self.request.specification.model_copy(update={"objective": objective}))

    def with_work(self, work: dict[str, EarlierWork]) -> "Successor":
        return self.with_request(predecessor=self.predecessor.model_copy(update={"work": work}))


def rebased(state: State) -> Successor:
    """Take everything over as it is. Its patches are yet to be moved."""
    if not state.request.specification.changes:
        raise Refused(f"mission {state.mission.id} changes no repository, so it has no branch to follow")
    return _taken_over(state, Predecessor(mission=state.mission.id, command="rebase"))


def revised(state: State, text: str, named: Sequence[str] = (), agent: str | None = None) -> Successor:
    """Take everything over, and have the named tasks, or else those that can act on it, run again with feedback."""
    successor = _taken_over(state, Predecessor(mission=state.mission.id, command="revise"))
    plan, predecessor = dict(successor.plan), successor.predecessor
    if state.request.existing_change:
        for name, planned in successor.plan.items():
            plan[name] = PlannedTask(task=Task(agent=PROMPT, edits=planned.task.edits, delivers=planned.task.delivers))
        successor = successor.with_request(existing_change=False).with_objective(
            f"Revise the change that mission {predecessor.mission} checked"
        )
    told = _told(state, plan, named)
    if agent and not any(plan[name].task.kind.requires == "agent" for name in told):
        raise Refused(f"`{told[0]}` is no agent's task; leave --agent out")
    for name in (name for name in told if agent and plan[name].task.kind.requires == "agent"):
        task = plan[name].task
        plan[name] = plan[name].model_copy(update={"task": task.model_copy(update={"params": {"agent": agent}})})
    successor = successor.with_request(agents=list(dict.fromkeys(filter(None, [*successor.request.agents, agent]))))
    told_groups = {name for name in told if plan[name].task.each}
    work = {
        name: each.model_copy(update={"origin": None, "revised": True})
        if name in told or group_of(name, told_groups)
        else each
        for name, each in predecessor.work.items()
    }
    feedback = [*predecessor.feedback, Feedback(text=text, tasks=told)]
    predecessor = predecessor.model_copy(update={"work": work, "feedback": feedback})
    return successor.with_request(predecessor=predecessor)._replace(plan=plan)


def _told(state: State, plan: dict[str, PlannedTask], named: Sequence[str]) -> list[str]:
    """Choose the tasks that get the feedback. It may be about any part, so by default every agent that edits does."""
    able = [name for name, planned in plan.items() if planned.task.kind.requires]
    for name in named:
        if name not in able:
            otherwise = f"name one of {', '.join(able[:8])}" if able else "it has no command, agent or model"
            raise Refused(f"there is no task `{name}` that can be revised; {suggestion(name, able, otherwise)}")
    prompted, makers = [name for name in able if plan[name].task.kind.prompted], state.mission.covers.values()
    editors = [name for name in able if plan[name].task.edits]
    choices = [named, [name for name in editors if name in prompted], [name for name in editors if name in makers]]
    choices += [editors, [name for name in prompted if name in makers], prompted]
    if not (told := next(filter(None, choices), None)):
        remedy = f"name a command that reads $MISSION_FEEDBACK with --task, or use `mission replan {state.mission.id}`"
        raise Refused(f"no agent or model works in mission {state.mission.id}; {remedy}")
    return list(dict.fromkeys(told))


def _taken_over(state: State, predecessor: Predecessor) -> Successor:
    mission, request, plan = state.mission, state.request, state.plan()
    if not plan:
        raise Refused(f"mission {mission.id} has no plan yet, and so no work; see `mission status {mission.id}`")
    if mission.status == "running":
        ways = f"`mission wait {mission.id}`, or stop it with `mission cancel {mission.id}`"
        raise Refused(f"mission {mission.id} is still at work; wait for it with {ways}")
    acted = (task for task in state.all_with_earlier_members() if _may_have_had_effect(state, task))
    for name in {task.member_of or task.id for task in acted}:
        task = plan[name].task.model_copy(update={"approval": True})
        plan[name] = plan[name].model_copy(update={"task": task})
    feedback = request.predecessor.feedback if request.predecessor else []
    predecessor = predecessor.model_copy(update={"work": _work(state), "feedback": feedback})
    request = request.model_copy(update={"predecessor": predecessor, "reuse_from": None, "redo": []})
    return Successor(request, plan, mission.planning.author)


def _may_have_had_effect(state: State, task: TaskRow) -> bool:
    step = state.step(task.member_of or task.id)
    if step.inserted or step.task.idempotent or not task.attempts:
        return False
    # A plugin may declare more authority than its task does.
    attempts = state.attempts(list(filter(None, [task.token, task.failed_token, task.passed_token])))
    levels = [step.task.least_authority, *(each.authority for each in attempts if each.task == task.id)]
    return task.in_doubt or any(level and has_side_effects(level) for level in levels)


def _work(state: State) -> dict[str, EarlierWork]:
    """Collect each task's latest work. One that made none passes on what it had itself taken over."""
    tasks = state.all_tasks()
    work = dict(state.request.predecessor.work) if state.request.predecessor else {}
    for task, step in zip(tasks, state.steps([task.id for task in tasks]), strict=True):
        if step.inserted or step.task.each or not step.task.kind.requires:
            continue
        last, earlier = _last_work(state, task, step), work.get(task.id) or EarlierWork()
        if state.request.existing_change and step.patch and (given := step.files.get(change.EXISTING)):
            earlier = EarlierWork(outputs={step.patch: given})
        if last and last.report:
            is_finished = reuse.has_clean_receipt(last) and last.task == task.id and _is_current(state, task, last)
            may_be_taken = is_finished and (step.patch or step.task.kind.prompted) and not state.request.existing_change
            earlier = EarlierWork(
                outputs=last.report.outputs,
                patches=change.only_patches(state.consumed(last)),
                basis=resuming.basis(step, change.without_patches(state.consumed(last))),
                origin=reuse.taken(state.mission.id, last, named=True).reused if may_be_taken else None,
                landed=earlier.landed,
                notes=earlier.notes,
            )
        if earlier.outputs or task.notes:
            told = {"problem": _problem(state, task) or earlier.problem, "notes": [*earlier.notes, *task.notes]}
            work[task.id] = earlier.model_copy(update=told)
    losers = {name for group in state.mission.groups for name in _losers(state, group)}
    return {name: each for name, each in work.items() if name not in losers}


def _last_work(state: State, task: TaskRow, step: Step) -> AttemptRow | None:
    tokens = [task.passed_token if task.status == "done" else task.token, task.resume_token]
    attempts = state.attempts(list(filter(None, [*tokens, task.failed_token, task.passed_token])))
    return next((each for each in attempts if each.task == task.id and resuming.has_work(step, each)), None)


def _is_current(state: State, task: TaskRow, attempt: AttemptRow) -> bool:
    """Whether an attempt was at the task as the plan now has it."""
    return task.status == "done" or attempt.revision == state.mission.revision


def _problem(state: State, task: TaskRow) -> str:
    """Say how a task's work failed, by itself or in the review of all the patches."""
    reviews = state.tasks(state.mission.closing[:1]) if state.step(task.id).patch else []
    failed = task.failed_token or next((each.failed_token for each in reviews if each.status == "failed"), None)
    return prompts.failure(state, task, state.attempt(failed), is_earlier=True) if failed else ""


def _losers(state: State, group: str) -> list[str]:
    """List the competitors that go no further: all but the winner, or but those that wait only for the operator."""
    if not state.mission.groups[group].keeps_first:
        return []
    members = state.members(group)
    best = [each for each in members if each.passed_token and each.passed_token == state.task(group).passed_token]
    best = best or [each for each in members if each.token and state.attempt(each.token).status == "held"]
    return [each.id for each in members if best and each not in best]
