"""Drives one mission through the real rules, with messages dropped, repeated and reordered. A seed decides it all.

No command of a worker, a verifier or the scheduler may be refused here. An operator's command is refused exactly when
the simulation expects it, and then changes nothing.
"""

import hashlib
import random
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from itertools import chain
from operator import attrgetter, itemgetter

from mission import Refused
from mission.domain import events as e
from mission.domain.fleet import Contract, Policy
from mission.domain.jobs import Consultation
from mission.domain.mission_file import Check, Specification, Task
from mission.domain.plans import BaseCommit, PlannedTask, Request
from mission.domain.records import Blob, Blocker, Origin, Outage, Report, Usage
from mission.domain.rows import LIVE, MissionRow
from mission.rules import budget, job_builder
from mission.rules.lifecycle import attempt_commands, operator_commands, scheduler_commands
from mission.rules.lifecycle.effects import apply
from mission.rules.lifecycle.journal import settle
from mission.rules.replay import compare
from mission.rules.state import State
from mission.rules.versions import RULE_SETS
from tests.support.history_checker import APPLY, REVIEW, HistoryChecker

LEASE_SECONDS = 30
POOL = Contract(pool="pool", adapters={})
BLOBS = {text: Blob(sha256=hashlib.sha256(text.encode()).hexdigest(), size=1) for text in "ab"}
STORE = {blob.sha256: text.encode() for text, blob in BLOBS.items()}
BASE = BaseCommit(commit="0" * 40, pack=BLOBS["a"], location="/repository", author=("A", "a@localhost"))
USAGE = Usage(provider="scripted", tokens=100)
OUTAGE = Outage(reason="down")
ORIGIN = Origin(mission="earlier", task="a", token="t", at=datetime(2019, 1, 1, tzinfo=UTC), seconds=1)
FINAL = ("completed", "cancelled")
MOST_ROUNDS_TO_FINISH = 100


class Simulation:
    """`mission` is a MemoryMission or a LedgerMission. `seen` gathers the names of what the run has come across."""

    def __init__(self, mission, seed, flavor):
        self.mission, self.random, self.flavor = mission, random.Random(seed), flavor
        mission.store = STORE
        self.seen, self.checker, self.final = set(), HistoryChecker(), None
        self.replayed = State(MissionRow(id=mission.id), mission.now, RULE_SETS)
        # Nothing leaves these, so any message may come late or again, and any may never come.
        self.tokens, self.messages, self.jobs, self.verifier_jobs = [], [], [], []

    def run(self, steps):
        weights = {
            self.dispatch: 10,
            self.deliver_to_a_worker: 10,
            self.report: 10,
            self.deliver_to_a_verifier: 10,
            self.judge: 12,
            self.one_round_runs: 8,
            self.a_batch_turns_slow: 4 * (self.flavor == "batches"),
            self.time_passes: 5,
            self.the_pool_goes_away: 2,
            self.the_workers_die: 2,
            self.the_operator_responds: 8,
            self.the_plan_changes: 3,
            self.cancel: 0.3,
        }
        # Each run has its own mix, as some faults show only where one thing happens often or another never does.
        weights = {action: weight * self.random.choice([0.2, 1, 1, 3]) for action, weight in weights.items()}
        self.submit()
        for action in self.random.choices(list(weights), list(weights.values()), k=steps):
            action()
            # A final mission gets some more, to show that nothing changes it.
            if self.final and self.chance(0.15):
                break
        self.finish()
        self.mission.audit()

    def finish(self):
        """Whatever has happened, a mission ends once everyone does their part."""
        for _ in range(MOST_ROUNDS_TO_FINISH):
            if self.replayed.mission.outcome:
                return
            self.time_passes(LEASE_SECONDS + 1)
            self.the_operator_responds(agrees=True)
            if self.replayed.mission.status == "created" and self.replayed.mission.blocker:
                self.the_plan_changes()
            self.one_round_runs(smoothly=True)
        raise AssertionError(f"the mission is stuck: {self.replayed.mission}")

    # Choices

    def chance(self, probability):
        return self.random.random() < probability

    def some(self, items):
        return [item for item in items if self.chance(0.4)]

    def pick(self, items, token_of, *statuses):
        """Choose one item if there is any. Mostly its attempt has one of the statuses, so that the mission moves."""
        timely = [item for item in items if self.replayed.attempt(token_of(item)).status in statuses]
        return [self.random.choice(timely if timely and self.chance(0.8) else items)] if items else []

    def new_task(self, name, needs, **keys):
        asks_a_model = self.flavor == "models" and self.chance(0.2)
        work = {"model": "write"} if asks_a_model else {"run": self.random.choice(["one", "one", "other"])}
        chosen = {
            "attempts": self.random.randint(1, 2 if self.flavor == "models" else 3),
            "authority": "modify" if not asks_a_model and self.chance(0.08) else None,
            "idempotent": self.chance(0.1),
            "approval": self.chance(0.05),
            "checks": [{"review": "Is it good?"}] if self.flavor == "models" and self.chance(0.3) else [],
        }
        return PlannedTask(task=Task(needs=needs, **{"outputs": [name]} | work | chosen | keys))

    def group_keys(self, name, plan, needs):
        """Choose how a task is a group. An output holds `a` or `b`, which is then the one item."""
        if name == "last" or self.chance(0.2):
            return {"each": ["a", "b"], "keep": "first"}
        sources = [{"of": other} for other, planned in plan.items() if planned.task.each and not planned.task.keep]
        files = [{"from": need} for need in needs if not (plan[need].task.each or self.flavor == "repository")]
        each = self.random.choice([["a", "b"], ["a", "b", "c"], *sources * 6, *files * 4])
        # No item of a worker's has this key, so the group is refused.
        output = name + ("-{{ item.key }}" if each in files and self.chance(0.4) else "-{{ item }}")
        tolerate = self.random.choice([None, 1, 1, "50%"])
        return {"each": each, "outputs": [output], "tolerate": tolerate, "attempts": self.random.choice([1, 1, 2])}

    def new_plan(self):
        plan = {}
        for name in [*self.some("abcdefghijklmn" if self.flavor == "batches" else "abcde"), "last"]:
            keys = {}
            if self.flavor == "repository" and (name == "last" or self.chance(0.5)):
                keys = {"edits": ["src/"], "delivers": ["result"] if name == "last" else []}
            needs = self.some(list(plan)[:2] if self.flavor == "batches" else plan)
            if self.chance(0.6 if self.flavor == "groups" and name != "last" else 0.15):
                keys |= self.group_keys(name, plan, needs)
            plan[name] = self.new_task(name, needs, **keys)
        return plan

    # Transactions, and the invariants that hold after each

    @contextmanager
    def changing(self, role):
        with self.mission.change(role) as state:
            yield state
        self.check_invariants()

    @contextmanager
    def handling(self, role, token, epoch=None):
        """Handle a message. If its token or its verifier's epoch is out of date, that has to change nothing."""
        with self.changing(role) as state:
            attempt = state.attempt(token)
            late = "token" if attempt.status not in LIVE else epoch not in (None, attempt.verifier_epoch) and "epoch"
            before = (state.mission.model_copy(), attempt.model_copy())
            yield state
            if late:
                self.seen.add(f"a stale {late}")
                assert (state.mission, state.attempt(token)) == before

    def command(self, give, refused, may_be_over_budget=False):
        """Give an operator's command, which has to be refused if and only if `refused` is true."""
        try:
            with self.changing("operator") as state:
                give(state)
        except Refused as refusal:
            # Whether a spent budget refuses a plan depends on how much of that plan carries over.
            assert refused or (may_be_over_budget and "allow more with `--budget" in str(refusal)), refusal
            self.seen.add("a refused command")
            self.check_invariants()
        else:
            assert not refused

    def check_invariants(self):
        replayed = self.replayed
        for entry in self.mission.history[replayed.mission.seq :]:
            replayed.now, event = entry.at, entry.event()
            apply(replayed, event)
            replayed.mission.seq, replayed.mission.head = entry.seq, entry.hash
            self.checker.observe(event)
            if reopened := self.checker.done - {task.id for task in replayed.all_tasks() if task.status == "done"}:
                self.checker.reopen(reopened)
                self.seen.add("a send-back")
            self.note(event)
        with self.mission.change() as state:
            mission, planned, tried = state.mission, state.all_tasks(), state.attempts(self.tokens)
        compare("missions", {mission.id: replayed.mission}, {mission.id: mission})
        compare("tasks", replayed.task_rows, state.task_rows)
        compare("attempts", replayed.attempt_rows, {attempt.token: attempt for attempt in tried})

        done = self.checker.done
        assert {task.id for task in planned if task.status == "done"} == done
        ended = [task for task in planned if task.member_of and (task.status in ("failed", "cancelled") or task.cause)]
        assert mission.unfinished == len(planned) - len(done) - len(ended)
        assert {task.id for task in planned if task.member_of} == {*chain(*self.checker.members.values())}
        assert mission.status != "completed" or not mission.unfinished
        # A running mission always has something that can move.
        moving = mission.token or mission.consulting or any(task.status in ("ready", "claimed") for task in planned)
        assert mission.status != "running" or moving
        replayed.reusable.clear()
        settle(replayed)
        assert not replayed.entries, "a command left something that follows from it unrecorded"
        assert self.final in (None, mission)
        if mission.status in FINAL:
            self.final = mission
        self.seen.update([mission.status, mission.outcome])

    def note(self, event):
        """Send the message that an event leads to, and note what the run has come across."""
        self.seen.add(event.type)
        if isinstance(
            event, e.TaskClaimed | e.TaskRechecked | e.GroupJoined | e.EvaluationRequested | e.ConsultationRequested
        ):
            self.tokens.append(event.token)
        if isinstance(event, e.TaskVerified) and (attempt := self.replayed.attempt(event.token)).reused:
            self.seen.add(f"{'reused' if attempt.pool else 'rechecked'} outputs {attempt.status}")
        if isinstance(event, e.PlanCommitted) and event.redo and event.by == "verifier":
            self.seen.add("reused outputs failed the whole")
        match event:
            case e.TaskClaimed(batch=batch):
                if batch and self.messages and self.replayed.attempt(self.messages[-1][0]).batch == batch:
                    self.messages[-1].append(event.token)
                    self.seen.add("claimed together")
                else:
                    self.messages.append([event.token])
            case e.TaskReleased() if self.replayed.attempt(event.token).batch:
                self.seen.add("a batch cut" if event.cut else "a batch released")
            case e.TaskVerified(passed=True) if self.replayed.attempt(event.token).batch:
                self.seen.add("passed in a batch")
            case e.TaskVerified(passed=True) if event.task in (REVIEW, APPLY):
                self.seen.add(f"{event.task} passed")
            case e.TaskVerified(passed=True) if event.task in self.checker.members:
                self.seen.add("a group passed")
            case e.TaskVerified() if any(item.kind == "statement" and item.against for item in event.evidence):
                self.seen.add("a review's veto")
            case e.Consulted():
                self.seen.add(f"{self.replayed.attempt(event.token).kind} {event.result}")
            case e.Deferred():
                attempt = self.replayed.attempt(event.token)
                self.seen.add(f"outage of {'review' if attempt.task and attempt.status in LIVE else attempt.kind}")
            case e.PlanCommitted():
                self.seen.add(f"{'a first plan' if event.revision == 1 else 'a replan'} by {event.author}")
            case e.GroupExpanded():
                self.seen.add("growth beside live work" if self.replayed.live_attempts() else "growth at rest")
                self.seen.add("items from an output" if event.source else "items from the plan")
            case e.TaskKept() if "." in event.task:
                self.seen.add("a member kept")
        for tally in self.replayed.mission.groups.values():
            self.seen.update(f"a member {word}" for word in ("done", "tolerated", "skipped") if getattr(tally, word))
            self.seen.update(["a race won"] if tally.keeps_first and tally.done and tally.stopped else [])

    # The scheduler

    def dispatch(self):
        with self.changing("scheduler") as state:
            scheduler_commands.model_arrived(state)
            batch = f"batch-{state.mission.seq}" if state.mission.batch_size else None
            for task in sorted(state.all_tasks(), key=lambda task: task.batchable):
                scheduler_commands.wait_for_fleet(state, [task.id], task.demand, None)
                route = (POOL, task.demand.authority, Policy())
                scheduler_commands.claim(state, task.id, task.demand, *route, batch if task.batchable else None)
            settle(state)

    def time_passes(self, seconds=None):
        self.mission.pass_time(seconds or self.random.choice([1, 4, LEASE_SECONDS + 1]))
        with self.changing("scheduler") as state:
            scheduler_commands.reclaim(state, self.tokens)
            scheduler_commands.release(state, [each.token for each in state.attempts(self.tokens) if each.lease_until])

    def the_workers_die(self):
        self.dispatch()
        self.deliver_to_a_worker(self.messages[-2:])
        self.time_passes(LEASE_SECONDS + 1)

    def the_pool_goes_away(self):
        self.dispatch()
        with self.changing("scheduler") as state:
            scheduler_commands.release(state, self.tokens)
            for task in state.all_tasks():
                scheduler_commands.wait_for_fleet(state, [task.id], task.demand, Blocker(missing="adapter", name="run"))

    # Workers

    def deliver_to_a_worker(self, messages=None):
        for tokens in self.pick(self.messages, itemgetter(0), "claimed") if messages is None else messages:
            if self.replayed.attempt(tokens[0]).batch:
                with self.changing("worker") as state:
                    # A batch is only leased. Each of its attempts is recorded as started when it reports.
                    claimed = (each for each in state.attempts(tokens) if each.status == "claimed")
                    taken = [each for each in claimed if not each.lease_until]
                    for attempt in taken:
                        attempt.lease_until = state.now + timedelta(seconds=3)
                    self.jobs += [job_builder.job(state, attempt) for attempt in taken]
            else:
                with self.handling("worker", tokens[0]) as state:
                    started = attempt_commands.start(state, tokens, "worker", LEASE_SECONDS)
                    self.jobs += [job_builder.job(state, attempt) for attempt in started]

    def a_batch_turns_slow(self):
        for slow, *rest in self.pick([tokens for tokens in self.messages if tokens[1:]], itemgetter(0), "claimed"):
            self.deliver_to_a_worker([[slow, *rest]])
            with self.changing("worker") as state:
                attempt_commands.mark_started(state, slow, "worker", LEASE_SECONDS)
                attempt_commands.release_leases(state, rest)

    def report(self, jobs=None, smoothly=False):
        for job in self.pick(self.jobs, attrgetter("token"), "claimed", "running") if jobs is None else jobs:
            asks_a_model = job.task.kind.requires == "model"
            endings = [*"aaaabb", "missing", "exit", "ask", *["outage"] * 6 * asks_a_model]
            ending = "a" if smoothly else self.random.choice(endings)
            paths = [] if ending == "missing" else [*job.task.outputs, *filter(None, [job.patch])]
            report = Report(
                outputs=dict.fromkeys(paths, BLOBS["b" if ending == "b" else "a"]),
                exit_code=int(ending == "exit"),
                seconds=0.01 if self.flavor == "batches" and self.chance(0.95) else 1,
                question="?" if ending == "ask" else None,
                outage=OUTAGE if ending == "outage" else None,
                usage=USAGE if asks_a_model else None,
                key=BLOBS["a"].sha256 if job.reuse else None,
            )
            if job.reuse and job.reuse.may_take and ending in ("a", "b", "missing") and self.chance(0.5):
                report = report.model_copy(update={"reused": ORIGIN, "usage": None})
            with self.handling("worker", job.token) as state:
                awaited = state.attempt(job.token).status in ("claimed", "running")
                attempt_commands.report(state, job.token, report, "worker")
                assert not awaited or state.attempt(job.token).report == report

    # Verifiers

    def deliver_to_a_verifier(self, tokens=None):
        chosen = self.pick(self.tokens, str, "reported") if tokens is None else tokens
        # A message that comes twice is taken by two verifiers.
        for token in [*chosen, *(token for token in chosen if self.chance(0.15))]:
            if (epoch := self.mission.take_report(token)) is not None:
                with self.mission.change("verifier") as state:
                    self.verifier_jobs.append((token, epoch, job_builder.verifier_job(state, state.attempt(token))))

    def judge(self, jobs=None, smoothly=False):
        for token, epoch, job in self.pick(self.verifier_jobs, itemgetter(0), "reported") if jobs is None else jobs:
            with self.handling("verifier", token, epoch) as state:
                if isinstance(job, Consultation):
                    self.consult(state, job)
                    continue
                required = [each.required for each in job.check_jobs] if job else []
                if not smoothly and any(each.check.kind.calls_model for each in required) and self.chance(0.3):
                    attempt_commands.defer(state, token, epoch, OUTAGE, [USAGE])
                elif not smoothly and self.chance(0.05):
                    attempt_commands.requeue(state, token, epoch)
                else:
                    attempt_commands.judge(state, token, epoch, self.evidence(job, required, smoothly), "verifier")

    def evidence(self, job, required, smoothly):
        """Pass every check, or else give one of them another result or leave it out."""
        found = [each.evidence("passed") for each in required]
        is_the_review = job and job.step and job.step.id == REVIEW
        is_the_whole = job and not job.step and any(task.reused_from for task in self.replayed.tasks(["last"]))
        if found and self.chance(0.4 if is_the_review else 0.8 if is_the_whole else 0 if smoothly else 0.5):
            index, other = (
                self.random.choice([*range(len(found)), len(found) - 1]),
                self.random.choice(["failed", "failed", "error", None]),
            )
            found[index : index + 1] = [required[index].evidence(other)] if other or self.chance(0.5) else []
        return found

    def consult(self, state, job):
        result = self.random.choice(["answered"] * 6 + ["refused", "failed", "no_model", "outage", "outage"])
        if result == "outage":
            attempt_commands.defer(state, job.token, job.epoch, OUTAGE)
            return
        order, plan = [], None
        if result == "answered" and job.adviser == "decider":
            order = self.random.sample(list(job.plan), len(job.plan))
        elif result == "answered":
            # Admission refuses the last of these, as it leaves the deliverable out.
            plan = self.random.choice([self.new_plan(), job.plan or self.new_plan(), {"a": self.new_task("a", [])}])
        usage = USAGE if result in ("answered", "refused") else None
        event = e.Consulted(token=job.token, result=result, order=order, usage=usage, verifier="verifier")
        attempt_commands.conclude(state, job.epoch, event, plan, policy_asks=self.chance(0.4))

    def one_round_runs(self, smoothly=False):
        """Deliver every message in order. If it goes smoothly, all the work is good too."""
        smoothly = smoothly or self.chance(0.4 if self.flavor in ("batches", "repository") else 0.15)
        self.dispatch()
        live = [attempt.token for attempt in self.replayed.live_attempts()]
        self.deliver_to_a_worker([tokens for tokens in self.messages if {*tokens} & {*live}])
        self.report([job for job in self.jobs if job.token in live], smoothly)
        older = len(self.verifier_jobs)
        self.deliver_to_a_verifier(live)
        self.judge(self.verifier_jobs[older:], smoothly)

    # The operator

    def submit(self):
        checks = [{"run": "one"}, {"run": "other", "hidden": True}, *[{"confirm": "?"}] * self.chance(0.3)]
        budgets = [{}, {}, {}, {"attempts": 4}, {"time": 40}, {"hidden": 1}]
        keys, deliverable, base = {"checks": [{"run": "whole"}]}, {"file": "last"}, None
        if self.flavor == "models":
            checks += [{"review": "Is it good?"}] * self.chance(0.7)
            budgets.append({"tokens": 400})
            keys |= {"replan": self.chance(0.8), "decider": "model" if self.chance(0.6) else None}
        elif self.flavor == "repository":
            keys["repository"] = {"apply": self.random.choice(["patch", "branch", "merge"])}
            deliverable, base = {}, BASE
        specification = Specification(
            objective="o",
            deliverables={"result": deliverable | {"checks": checks}},
            authority="modify",
            budget=self.random.choice(budgets),
            reuse=self.chance(0.7),
            **keys,
        )
        plan = None if self.flavor == "models" and self.chance(0.5) else self.new_plan()
        request = Request(specification=specification, base=base, reuse_from="earlier" if self.chance(0.2) else None)
        with self.changing("operator") as state:
            operator_commands.create(state, request, plan, None, "test")

    def allows_no_new_plan(self):
        mission = self.replayed.mission
        overdue = mission.deadline and self.mission.now >= mission.deadline
        return mission.status in FINAL or overdue or mission.budget.hidden in mission.hidden_failures.values()

    def the_operator_responds(self, agrees=None):
        mission, stale = self.replayed.mission, agrees is None and self.chance(0.1)
        agrees, shown = agrees or stale or self.chance(0.6), "other" if stale else None
        waiting = [(task.id, task.blocker) for task in self.replayed.all_tasks() if task.blocker and not task.on_fleet]
        waiting += [(None, mission.blocker)] if mission.blocker and not mission.blocker.plan else []
        name, blocker = self.random.choice(waiting) if waiting else ("last", None)
        if mission.planning.proposal and self.chance(0.7):
            refused = stale or self.allows_no_new_plan()
            self.command(lambda s: operator_commands.approve_plan(s, "test", shown), refused, budget.spent(mission))
        elif mission.planning.proposal:
            self.command(lambda s: operator_commands.reject_plan(s, "test"), refused=False)
        elif blocker and blocker.missing == "information":
            self.command(lambda s: operator_commands.answer(s, name, "this", "test", shown), refused=stale)
        elif agrees:
            self.command(lambda s: operator_commands.approve(s, name, "test", shown), refused=stale or not blocker)
        else:
            self.command(lambda s: operator_commands.reject(s, name, "test"), refused=not blocker)

    def the_plan_changes(self):
        """Replan or retry as the operator, or propose a plan as an MCP client."""
        mission, late = self.replayed.mission, self.chance(0.1)
        plan, revision = (self.chance(0.6) and self.replayed.plan()) or self.new_plan(), mission.revision + 1 - late
        for name in self.some(plan) if self.chance(0.6) else ():
            checks = [*plan[name].task.checks, Check(run=f"revision {revision}")]
            plan[name] = PlannedTask(task=plan[name].task.model_copy(update={"checks": checks}))

        def give(state):
            if self.flavor == "models" and self.chance(0.4):
                adopted = operator_commands.adopt_untrusted(state, plan, "mcp")
                operator_commands.propose(state, adopted, revision, "mcp", "client", policy_asks=False)
            else:
                operator_commands.replan(state, plan, revision, "test", redo=self.some(plan)[:1])

        self.command(give, late or self.allows_no_new_plan(), budget.spent(mission))

    def cancel(self):
        ended = self.replayed.mission.status in ("completed", "failed")
        self.command(lambda state: operator_commands.cancel(state, "test"), refused=ended)
