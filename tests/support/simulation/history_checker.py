"""Holds a history to the promises, judging by its events alone and with none of the product's rules."""

from mission.domain import events as e
from mission.domain.records import Report

REVIEW, APPLY = "combined-review", "apply"
# In place of the rules' own, so that a small group has several parts.
MEMBERS_AT_ONCE = 2


class HistoryChecker:
    """Give `observe` each event in turn. `done` is then the set of tasks that the events show to be done."""

    def __init__(self, policy_asks):
        """`policy_asks` is whether the operator approves every task that has `modify` authority."""
        self.policy_asks, self.in_doubt, self.author, self.reuse_from = policy_asks, {}, None, None
        self.plan, self.done, self.closing = {}, set(), []
        self.passed, self.started, self.running, self.approved = set(), set(), set(), set()
        # The task of each live token, and the members of each group that has them.
        self.live, self.members = {}, {}
        self.consulting = self.previous = None
        # How many of each group's members have been added.
        self.added = {}
        # The work of each attempt that ended well, the attempts that took outputs, and the tasks that may take no more.
        self.work, self.reused, self.must_run = {}, set(), set()
        # The tokens that each attempt or call has used, and the work that the mission may take over.
        self.tokens, self.earlier_work = {}, {}

    def observe(self, event):
        self._count_tokens(event)
        match event:
            case e.Created():
                self.reuse_from = event.request.reuse_from
                self.earlier_work = event.request.predecessor.work if event.request.predecessor else {}
                if repository := event.request.specification.repository:
                    self.closing = [REVIEW] if repository.apply == "patch" else [REVIEW, APPLY]
            case e.PlanCommitted():
                self._commit(event)
            case e.GroupExpanded():
                self._expand(event.task, event.items)
            case e.GroupExtended():
                assert self.added[event.task] < len(self.members[event.task])
                self.added[event.task] += MEMBERS_AT_ONCE
            case e.GroupJoined():
                self._require_few_failures(event.task)
                self.live[event.token] = event.task
                self.started.add(event.token)
            case e.TaskReported():
                self._report(event)
            case e.TaskRechecked():
                self._recheck(event)
            case e.TaskTakenOver():
                assert self.needs(event.task) <= self.done and not self.earlier_work[event.task].revised
                self.live[event.token], self.work[event.token] = event.task, self._work_of(event.task)
                self.started.add(event.token)
            case e.TaskMetered():
                assert event.token in self.live and event.token in self.started
            case e.ConsultationRequested():
                self.consulting = event.token
            case e.Consulted():
                assert event.token == self.consulting
                self.consulting = None
            case e.PlanProposed():
                self.consulting = None
            case e.Approved():
                self.approved.add(event.task)
                self.in_doubt.pop(event.task, None)
            case e.TaskClaimed():
                self._claim(event)
            case e.TaskStarted():
                self._start(event)
            case e.TaskVerified() | e.TaskLost() | e.TaskReleased() | e.TaskAsked():
                assert event.token in self.live
                self._cut_off([event.token] if isinstance(event, e.TaskLost) else [])
                del self.live[event.token]
                if isinstance(event, e.TaskVerified) and event.passed:
                    self._pass(event)
                elif event.token in self.reused and not any(item.broken for item in event.evidence):
                    self.must_run.add(event.task)
            case e.TaskKept():
                assert (event.task, event.token) in self.passed and self.needs(event.task) <= self.done
                if event.task in self.members:
                    self._require_few_failures(event.task)
                self._finish(event.task)
            case e.Evaluated() if event.evaluation.outcome == "verified":
                assert {name for name in self.done if "." not in name} == {*self.planned, *self.closing}
                assert not any(item.result in ("failed", "error") for item in event.evaluation.evidence)
        self.previous = event

    @property
    def planned(self):
        """The plan without its members. Only their ids have a dot."""
        return {name: task for name, task in self.plan.items() if "." not in name}

    @property
    def added_members(self):
        return {name for group, own in self.members.items() for name in own[: self.added[group]]}

    def needs(self, name):
        return set(self.planned) if name == REVIEW else {REVIEW} if name == APPLY else set(self.plan[name].needs)

    def reopen(self, names):
        """Take done tasks back. Only a failed review does that, to tasks that edit and to all that follow them."""
        assert isinstance(self.previous, e.TaskVerified) and self.previous.task == REVIEW and not self.previous.passed
        self.done -= names
        assert all(self.plan[name].edits or self.needs(name) & names for name in names)
        assert not any(self.needs(name) & names for name in self.done)

    def _count_tokens(self, event):
        match event:
            case e.TaskMetered(usage=usage) | e.Consulted(usage=usage) | e.TaskReported(report=Report(usage=usage)):
                self.tokens |= {event.token: usage.tokens} if usage else {}
            case e.Deferred():
                self.tokens["deferred"] = self.tokens.get("deferred", 0) + sum(each.tokens for each in event.usage)

    def _commit(self, event):
        plan = {name: planned.task for name, planned in event.tasks}
        gated = {name for name, task in plan.items() if task.approval}
        ungated = [name for name, task in self.planned.items() if task.approval and name not in gated]
        assert event.author == "person" or not ungated or isinstance(self.previous, e.PlanApproved)
        self._cut_off(self.live)
        self.plan, self.done, self.live, self.approved, self.consulting = plan, set(), {}, set(), None
        self.members, self.author = {}, event.author
        self.must_run |= {*event.redo}

    def _cut_off(self, tokens):
        """Note the work that may have had its effect unseen."""
        for name in (self.live[token] for token in tokens if token in self.running):
            if (task := self.plan.get(name)) and task.authority == "modify" and not task.idempotent:
                self.in_doubt[name] = self._work_of(name)

    def _expand(self, group, items):
        task, source = self.plan[group], self.plan[group].each.of
        assert group not in self.members and self.needs(group) - {source} <= self.done
        items = [name.partition(".")[2] for name in self.members[source]] if source else items or task.each.items
        self.members[group], self.added[group] = [f"{group}.{item}" for item in items], MEMBERS_AT_ONCE
        for name, item in zip(self.members[group], items, strict=True):
            needs = [f"{need}.{item}" if need == source else need for need in task.needs]
            self.plan[name] = task.model_copy(update={"needs": needs})

    def _require_few_failures(self, group):
        members, tolerate = self.members[group], self.plan[group].tolerate
        failed = [name for name in members if name not in self.done and self.needs(name) <= self.done]
        assert len(failed) <= (len(members) // 2 if tolerate == "50%" else tolerate or 0) and not self.plan[group].keep
        assert self.needs(group) <= self.done and not {*members} & {*self.live.values()}

    def _finish(self, name):
        self.done.add(name)
        if (group := name.partition(".")[0]) != name and self.plan[group].keep:
            assert group not in self.done
            self.done.add(group)
            self.live = {token: task for token, task in self.live.items() if task not in self.members[group]}

    def _claim(self, event):
        assert self.needs(event.task) <= self.done and event.task not in self.done and not self.consulting
        assert event.batch is None or event.authority in ("observe", "analyze", "propose")
        gated = event.task in self.plan and self.plan[event.task].approval
        gated = gated or (event.authority == "modify" and self.policy_asks)
        assert not gated or event.task in self.approved, "it is claimed unapproved"
        assert self.in_doubt.get(event.task, ()) != self._work_of(event.task), "an effect is repeated unasked"
        assert event.task.partition(".")[0] not in self.done and event.task not in self.members
        self.live[event.token] = event.task

    def _start(self, event):
        assert self.needs(event.task) <= self.done
        assert event.token not in self.started and event.token in self.live
        self.started.add(event.token)
        self.running.add(event.token)
        if (task := self.plan.get(event.task)) and task.authority == "modify" and not task.idempotent:
            self.approved.discard(event.task)

    def _work_of(self, name):
        task = self.plan.get(name)
        return task and (task.run, task.model, task.agent, task.authority, task.approval, task.edits)

    def _report(self, event):
        report = event.report
        self.running.remove(event.token)
        if report.outage:
            del self.live[event.token]
        elif not (report.exit_code or report.question):
            self.work[event.token] = self._work_of(event.task)
        if report.reused:
            task = self.plan[event.task]
            assert not (task.approval or task.authority or {event.task, event.task.partition(".")[0]} & self.must_run)
            assert self.reuse_from or self.author == "person", "an untrusted plan took outputs"
            self.reused.add(event.token)

    def _recheck(self, event):
        assert self.needs(event.task) <= self.done and self.work[event.source] == self._work_of(event.task)
        self.live[event.token], self.work[event.token] = event.task, self.work[event.source]
        self.started.add(event.token)

    def _pass(self, event):
        assert event.token in self.started and event.task not in self.done
        assert not event.task.startswith("last") or sum(item.result == "passed" for item in event.evidence) >= 2
        assert not any(item.result in ("failed", "error") for item in event.evidence)
        self.passed.add((event.task, event.token))
        self._finish(event.task)
