"""What has to be true before each event. These are the gates: the audit runs them again over the whole history.

A guard holds the invariants itself. It takes policy, which a later release may tighten, from `state.rules`.
"""

from mission.domain import events as e
from mission.domain.records import Blocker, Evaluation, Evidence, Missing
from mission.domain.rows import AttemptRow, AttemptStatus, TaskRow, TaskStatus
from mission.domain.text import suggestion
from mission.domain.values import NAME, canonical, rank
from mission.errors import Refused, Unknown
from mission.rules import batching, consumed_files, resuming, reuse
from mission.rules.lifecycle import carry_over, expansion, planning
from mission.rules.rule_set import Plan, RuleSet
from mission.rules.state import State
from mission.rules.verification import approval, evaluation, verdict


def require(holds: object, otherwise: str) -> None:
    if not holds:
        raise Refused(otherwise)


def waiting_on(state: State, name: str | None, missing: Missing) -> Blocker:
    """Return what a task, or with None the whole result, is waiting for. Refuse unless that is `missing`."""
    blocker = known_task(state, name).blocker if name is not None else state.mission.blocker
    if name is None and state.mission.planning.proposal and not blocker:
        raise Refused("it is a plan that waits; add `--plan`")
    wanted = "an approval" if missing == "approval" else "an answer"
    who = f"`{name}`" if name else "the whole result"
    if blocker is None or blocker.missing != missing:
        waiting = [f"`{t.id}`" for t in state.all_but_done_members() if t.blocker and t.blocker.missing == missing]
        others = f"name a task that is: {', '.join(waiting[:5])}" if waiting else None
        raise Refused(f"{who} is not waiting for {wanted}; {others or f'see `mission status {state.mission.id}`'}")
    return blocker


def waiting_plan(state: State) -> Blocker:
    if (blocker := planning.proposal_blocker(state.mission)) is None:
        raise Refused(f"no plan is waiting for approval; `mission status {state.mission.id}` shows what is")
    return blocker


def weakening_reasons(state: State, plan: Plan, also: RuleSet | None = None) -> list[str]:
    """List why a plan from a model or an MCP client has to wait for the operator, by its mission's rules and `also`."""
    old = state.plan()
    in_doubt = {task.member_of or task.id for task in state.all_with_earlier_members() if task.in_doubt}
    rules = dict.fromkeys([*state.rules.weakening, *(also.weakening if also else ())])
    return [reason for rule in rules for reason in rule(old, plan, in_doubt)]


def require_next_revision(state: State, revision: int) -> None:
    mission = state.mission
    stale = f"mission {mission.id} is at revision {mission.revision}, so the next is {mission.revision + 1}"
    require(revision == mission.revision + 1, f"{stale}, not {revision}; look at it before you replan")


def known_task(state: State, name: str, status: TaskStatus | None = None) -> TaskRow:
    if not NAME.fullmatch(name) or not state.tasks([name]):
        remedy = suggestion(name, [task.id for task in state.listed_tasks()], "`mission status` lists them")
        raise Unknown(f"there is no task `{name}`; {remedy}")
    task = state.task(name)
    require(status in (None, task.status), f"`{name}` is {task.status}, not {status}")
    return task


def _attempt(state: State, token: str, task: str | None, status: AttemptStatus) -> AttemptRow:
    found = state.attempts([token])
    require(found and found[0].task == task and found[0].status == status, f"attempt {token} is not {status}")
    return found[0]


def _stale_view(state: State) -> str:
    return f"what waits is not what you saw; look again with `mission status {state.mission.id}`"


def _keeps_confirmations(attempt: AttemptRow, evidence: list[Evidence]) -> None:
    said = [item for item in evidence if item.kind == "confirmation"]
    require(said == [item for item in attempt.evidence if item.kind == "confirmation"], "only the operator confirms")


def guard(state: State, event: e.Event) -> None:
    """Raise Refused unless the event may happen now."""
    mission = state.mission
    require(isinstance(event, e.Created) == (mission.seq == 0), "a mission is created once, by its first event")
    final = mission.status in ("completed", "cancelled")
    require(not final, f"mission {mission.id} is {mission.status}, which is final")
    if not isinstance(event, e.Created | e.PlanCommitted | e.PlanProposed):
        require(mission.status != "failed", f"mission {mission.id} has ended; go on with `mission retry` or `replan`")
    # The events of every task come first, as the cases are tried in turn.
    match event:
        case e.TaskClaimed():
            _claimed(state, event)
        case e.TaskReleased() | e.TaskStarted():
            _attempt(state, event.token, event.task, "claimed")
        case e.TaskReported():
            attempt = _attempt(state, event.token, event.task, "running")
            require(not event.report.reused or reuse.may_take(state, attempt), "this task may take no outputs")
        case e.TaskVerified():
            attempt = _attempt(state, event.token, event.task, "reported")
            _keeps_confirmations(attempt, event.evidence)
            follows = event.passed == verdict.passes(state, attempt, event.evidence)
            require(follows, "the verdict does not follow its evidence")
        case e.Created():
            require(event.rules in state.rule_sets, "it has the rules of a newer release; upgrade Mission")
            state.rule_sets[event.rules].admit(event.request, None)
        case e.TaskMetered():
            _attempt(state, event.token, event.task, "running")
        case e.PlanProposed():
            state.rules.admit(state.request, dict(event.proposal.tasks))
        case e.PlanApproved():
            require(waiting_plan(state).digest == event.digest, _stale_view(state))
        case e.PlanRejected():
            require(event.digest in (waiting_plan(state).digest, None), _stale_view(state))
        case e.ConsultationRequested():
            lacked_a_model = event.adviser == "planner" and mission.blocker == planning.NO_MODEL
            require(lacked_a_model or planning.adviser_due(state) == event.adviser, "there is nothing to ask a model")
        case e.Consulted():
            require(event.token == mission.consulting, "no model is being asked this")
            ready = {task.id for task in state.tasks(event.order) if task.status == "ready"}
            require(len(ready) == len(event.order), "only ready tasks can be ordered, each once")
        case e.Deferred():
            _attempt(state, event.token, event.task, "reported")
        case e.PlanCommitted():
            _plan_committed(state, event)
        case e.GroupExpanded() | e.GroupRefused():
            require(expansion.is_due(state, event.task), f"`{event.task}` is not a group whose items are due")
            if isinstance(event, e.GroupExpanded):
                _expanded(state, event)
        case e.GroupExtended():
            require(expansion.next_part(state, event.task), f"`{event.task}` is not a group with more members due")
        case e.GroupJoined():
            require(known_task(state, event.task, "ready").id in mission.groups, f"`{event.task}` is not a group")
            require(event.token not in state.attempt_rows, "the attempt is not new")
        case e.TaskKept():
            task = known_task(state, event.task, "ready")
            same = task.passed_token == event.token and carry_over.keeps_pass(state, task)
            require(same, f"`{task.id}` has not passed with this definition and these bytes")
        case e.TaskRechecked():
            source = carry_over.to_recheck(state, known_task(state, event.task, "ready"))
            require(source and source.token == event.source, f"`{event.task}` has not done this work with these bytes")
            require(event.token not in state.attempt_rows, "the attempt is not new")
        case e.TaskTakenOver():
            require(resuming.to_take(state, known_task(state, event.task, "ready")), "there is no work to take over")
            require(event.token not in state.attempt_rows, "the attempt is not new")
        case e.TaskBlocked():
            task = known_task(state, event.task)
            require(task.status == "ready" or task.on_fleet, f"`{task.id}` is not waiting to be claimed")
        case e.TaskUnblocked():
            require(known_task(state, event.task).on_fleet, f"`{event.task}` is not waiting for the fleet")
        case e.TaskLost():
            _attempt(state, event.token, event.task, "running")
            require(event.lease_until <= state.now, "the lease has not run out")
        case e.TaskAsked():
            report = _attempt(state, event.token, event.task, "reported").report
            require(report and report.question == event.question, "the attempt did not ask this")
        case e.ConfirmationAsked():
            attempt = _attempt(state, event.token, event.task, "reported")
            require(not attempt.is_consultation, "a model's advice is not confirmed")
            _keeps_confirmations(attempt, event.evidence)
            due = approval.next_confirmation(state, attempt, event.evidence)
            require(due and due.digest == event.blocker.digest, "no confirmation of these bytes is due")
        case e.Approved():
            require(waiting_on(state, event.task, "approval").digest == event.digest, _stale_view(state))
        case e.Rejected():
            require(event.digest in (waiting_on(state, event.task, "approval").digest, None), _stale_view(state))
        case e.Answered():
            same = event.question in (waiting_on(state, event.task, "information").name, None)
            require(same, f"`{event.task}` asks something else now; see `mission status {mission.id}`")
        case e.EvaluationRequested():
            require(evaluation.is_due(state), "the whole is not due to be judged")
        case e.Evaluated():
            _evaluated(state, event)
        case e.Cancelled():
            pass
        case _:
            raise TypeError(f"{event.type} has no guard")


def _plan_committed(state: State, event: e.PlanCommitted) -> None:
    plan, waiting = dict(event.tasks), state.mission.planning
    require_next_revision(state, event.revision)
    state.rules.admit(state.request, plan)
    if event.author != "person" and weakening_reasons(state, plan):
        approved = waiting.approved and waiting.proposal and canonical(waiting.proposal.tasks) == canonical(event.tasks)
        require(approved, "the plan weakens the last one, and the operator has not approved it")
    for name in event.redo:
        found = [name] if NAME.fullmatch(name) else []
        added = (task.member_of in plan or state.step(task.id).resolves for task in state.tasks(found))
        if name not in plan and not any(added):
            raise Refused(f"there is no task `{name}`; {suggestion(name, plan, '`mission status` lists them')}")


def _expanded(state: State, event: e.GroupExpanded) -> None:
    each = state.step(event.task).task.each
    assert each
    is_read = event.source and event.source == expansion.item_file(state, event.task)
    require(is_read if each.file else not (event.source or event.items), "its items are not from where the plan says")
    expansion.admitted_parts(state, event)


def _claimed(state: State, event: e.TaskClaimed) -> None:
    mission, task, step = state.mission, known_task(state, event.task, "ready"), state.step(event.task)
    require(not step.task.each, f"`{task.id}` is a group, and only its members run")
    require(all(need.status == "done" for need in state.tasks(step.after)), f"a need of `{task.id}` is not done")
    require(task.not_before is None or task.not_before <= state.now, f"`{task.id}` is backing off")
    require(event.attempt == task.attempts + 1 and event.token not in state.attempt_rows, "the attempt is not new")
    require(not mission.attempts_spent, "the attempts are spent")
    ceiling = min(task.demand.ceiling, task.demand.submitted_limit, key=rank)
    require(rank(step.task.least_authority) <= rank(event.authority) <= rank(ceiling), "the authority is out of bounds")
    same = consumed_files.are_named(state, step, event.consumed, event.consumed_sets)
    require(same, f"`{task.id}` would consume other bytes than its needs made")
    require(event.batch is None or batching.may_repeat(event.authority), "it has an effect, and so has to go alone")
    if approval.is_required(state, task, event.authority, event.policy_asks):
        require(task.approved == approval.task_digest(state, task, event.authority), f"`{task.id}` is not approved")


def _evaluated(state: State, event: e.Evaluated) -> None:
    due: Evaluation | None
    if event.token:
        require(event.token == state.mission.token, "this attempt is not the evaluation")
        attempt = _attempt(state, event.token, None, "reported")
        _keeps_confirmations(attempt, event.evaluation.evidence)
        due = evaluation.evaluate(state, attempt, event.evaluation.evidence)
    else:
        due = evaluation.early_ending(state)
    given = event.evaluation
    follows = due and (due.outcome, due.deliverables) == (given.outcome, given.deliverables)
    require(follows, "the evaluation does not follow from the verdicts")
