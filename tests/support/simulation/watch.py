"""Holds one mission to the guarantees, after each commit and at the end.

It compares the events with what really ran, which only the simulation knows, and the rows with the events.
"""

from collections import Counter, defaultdict

from mission.domain import events as e
from mission.domain.rows import LIVE, MissionRow
from mission.domain.values import canonical
from mission.ledger.privileges import EVENTS
from mission.rules.lifecycle.effects import apply
from mission.rules.lifecycle.journal import settle
from mission.rules.replay import compare, replay
from mission.rules.state import State
from mission.rules.versions import RULE_SETS
from tests.support.simulation.history_checker import APPLY, REVIEW, HistoryChecker

FINAL = ("completed", "cancelled")
BY_ITS_VERIFIER = e.TaskVerified | e.Evaluated | e.ConfirmationAsked | e.TaskAsked | e.Deferred | e.Consulted


class Watch:
    """`state` is the mission as its committed events give it."""

    def __init__(self, world, mission_id):
        self._world, self._seen, self._id = world, world.seen, mission_id
        self.state, self.history = State(MissionRow(id=mission_id), None, RULE_SETS), []
        self._checker, self._runs, self._ran_by = (
            HistoryChecker(world.policy.asks("modify")),
            Counter(),
            defaultdict(set),
        )
        self._passed_checks, self._reported, self.may_give = set(), defaultdict(list), set()

    # What really ran

    def work_begins(self, job):
        attempt = self.state.attempt(job.token)
        self._runs[job.token] += 1
        self._ran_by[job.token].add(self._world.kernel.process)
        assert attempt.batch or (attempt.started_at and self._runs[job.token] == 1), "it ran twice, or unrecorded"
        assert job.approved or not (job.task.approval or self._world.policy.asks(job.authority)), "it ran unapproved"
        if job.prior and not self.state.request.predecessor:
            assert job.task.resume and job.prior.outputs in self._reported[job.name], "it starts from others' work"
            self._seen.add("resumed")

    def checks_ran(self, job, found):
        name, verifier = job.step and job.step.id, self._world.role_of(self._world.kernel.process).member
        needed = {each for check_job in job.check_jobs for each in check_job.required.check.requires}
        assert needed <= {*(verifier.capabilities or ())}, "a check ran on a verifier that lacks what it requires"
        self._passed_checks |= {(name, job.mission.revision, item.key) for item in found if item.result == "passed"}

    # Commits

    def committing(self, session, entries):
        state = self.state
        for entry in entries:
            state.now, event = entry.at, entry.event()
            self._world.note(f"{session.process.name}: {self._id} {entry.seq} {entry.type} {entry.task or ''}")
            assert state.mission.status not in FINAL, "an ending was not final"
            self._check_writer(session, event)
            apply(state, event)
            state.mission.seq, state.mission.head = entry.seq, entry.hash
            self._checker.observe(event)
            if isinstance(event, e.TaskVerified) and (reopened := self._checker.done - self._done()):
                self._checker.reopen(reopened)
                self._seen.add("a send-back")
            self._note(event)
        self.history += entries
        compare("missions", {self._id: state.mission}, {self._id: session.rows("missions")[self._id]})
        if session.process.role != "worker":
            self._check_progress()

    def _check_writer(self, session, event):
        """Require that whoever records an event had the right to, by the leases that were stored before."""
        process, tables = session.process, session.ledger.tables
        assert type(event) in EVENTS[process.role], f"a {process.role} may not record {event.type}"
        if not (before := tables["attempts"].get(getattr(event, "token", None))):
            return
        if isinstance(event, e.TaskLost | e.TaskReleased):
            assert not before.lease_until or before.lease_until <= self.state.now, "a live lease was taken back"
            assert isinstance(event, e.TaskReleased) or self._world.may_lose_work(), "healthy work was lost"
        elif isinstance(event, e.TaskReported):
            assert event.report.reused or process in self._ran_by[event.token], f"it never ran: {event.report.error}"
            self._reported[event.task].append(event.report.outputs)
            self.may_give.update([event.token] if self._checker.author == "person" else [])
            if (origin := event.report.reused) and not self._checker.reuse_from:
                assert origin.token in self._world.missions[origin.mission].watch.may_give, "an untrusted plan gave"
        elif isinstance(event, BY_ITS_VERIFIER):
            assert (event.token, before.verifier_epoch, process) in tables["holders"], "a stale verifier was heard"
            said = event.evaluation.evidence if isinstance(event, e.Evaluated) else getattr(event, "evidence", [])
            for item in (item for item in said if item.result == "passed" and item.kind != "confirmation"):
                assert (before.task, before.revision, item.key) in self._passed_checks, "a check passed unrun"

    def _done(self):
        return {task.id for task in self.state.all_tasks() if task.status == "done"}

    def _check_progress(self):
        state, mission, planned, done = self.state, self.state.mission, self.state.all_tasks(), self._checker.done
        assert self._done() == done
        ended = [task for task in planned if task.member_of and (task.status in ("failed", "cancelled") or task.cause)]
        assert mission.unfinished == len(planned) - len(done) - len(ended)
        assert {task.id for task in planned if task.member_of} == self._checker.added_members
        assert mission.status != "completed" or not mission.unfinished
        moving = mission.token or mission.consulting or any(task.status in ("ready", "claimed") for task in planned)
        assert mission.status != "running" or moving, "it is running, and nothing can move"
        state.reusable.clear()
        settle(state)
        state.may_extend = False
        assert not state.entries, "a command left something that follows from it unrecorded"
        self._seen.update([mission.status, mission.outcome])

    def audit(self, tables):
        replayed, _ = replay(self._id, self.history)
        mission, owners = tables["missions"][self._id], tables["owners"]
        compare("missions", {self._id: replayed.mission}, {self._id: mission})
        compare(
            "tasks", replayed.task_rows, {key[1]: row for key, row in tables["tasks"].items() if key[0] == self._id}
        )
        attempts = {token: row for token, row in tables["attempts"].items() if owners[token] == self._id}
        compare("attempts", replayed.attempt_rows, attempts)
        steps = {key[2]: step for key, step in tables["steps"].items() if key[:2] == (self._id, mission.revision)}
        assert canonical(replayed.step_rows) == canonical(steps)
        assert not any(attempt.status in LIVE for attempt in attempts.values()), "an attempt outlived its mission"
        assert mission.tokens == sum(self._checker.tokens.values()), "it was not charged for what was used"

    def _note(self, event):
        """Note what the history has come across."""
        seen, state = self._seen, self.state
        attempt = state.attempt_rows.get(getattr(event, "token", None))
        seen.add(event.type)
        match event:
            case e.TaskVerified() if attempt.reused:
                seen.add(f"{'reused' if attempt.pool else 'rechecked'} outputs {attempt.status}")
            case e.TaskReleased():
                seen.add("a batch cut" if event.cut else "a claim moved")
            case e.TaskLost() if attempt.usage:
                seen.add("metered work lost")
            case e.TaskLost() if state.task(event.task).in_doubt:
                seen.add("an effect in doubt")
            case e.TaskVerified(passed=True) if attempt.batch:
                seen.add("passed in a batch")
            case e.TaskVerified(passed=True) if event.task in (REVIEW, APPLY):
                seen.add(f"{event.task} passed")
            case e.TaskVerified(passed=True) if event.task in self._checker.members:
                seen.add("a group passed")
            case e.TaskVerified() if any(item.kind == "statement" and item.against for item in event.evidence):
                seen.add("a review's veto")
            case e.Consulted():
                seen.add(f"{attempt.kind} {event.result}")
            case e.Deferred():
                seen.add(f"outage of {'review' if attempt.task and attempt.status in LIVE else attempt.kind}")
            case e.PlanCommitted() if event.redo and event.by.startswith("verifier"):
                seen.add("reused outputs failed the whole")
            case e.PlanCommitted():
                seen.add(f"{'a first plan' if event.revision == 1 else 'a replan'} by {event.author}")
            case e.GroupExpanded():
                seen.add("growth beside live work" if state.live_attempts() else "growth at rest")
                seen.add("items from an output" if event.source else "items from the plan")
            case e.TaskKept() if "." in event.task:
                seen.add("a member kept")
        for tally in state.mission.groups.values():
            seen.update(f"a member {word}" for word in ("done", "tolerated", "skipped") if getattr(tally, word))
            seen.update(["a race won"] if tally.keeps_first and tally.done and tally.stopped else [])
