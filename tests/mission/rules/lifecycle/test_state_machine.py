"""The real rules on the real tables, with deliveries dropped, repeated and reordered, on the test's own clock."""

import secrets
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from mission import Refused
from mission.domain import events as e
from mission.domain.fleet import Contract, Policy
from mission.domain.mission_file import Specification, Task
from mission.domain.plans import PlannedTask, Request
from mission.domain.records import Blob, Blocker, Report
from mission.domain.rows import LIVE
from mission.ledger import leases, queries, unit_of_work
from mission.ledger.connection import Ledger
from mission.rules.handoff import job_builder
from mission.rules.lifecycle import attempt_commands, operator_commands, scheduler_commands
from mission.rules.lifecycle.journal import settle
from mission.rules.replay import compare, replay

LEASE = 30
POOL = Contract(pool="pool", adapters={})
PICK = st.integers(0, 50)
RARELY = st.sampled_from([False] * 9 + [True])


@st.composite
def plans(draw):
    plan = {}
    for name in [*draw(st.lists(st.sampled_from("abc"), unique=True)), "last"]:
        task = Task(
            run=draw(st.sampled_from(["one", "one", "other"])),
            outputs=[name],
            needs=draw(st.lists(st.sampled_from(list(plan)), unique=True)) if plan else [],
            attempts=draw(st.integers(1, 3)),
            authority="modify" if draw(RARELY) else None,
            idempotent=draw(RARELY),
        )
        plan[name] = PlannedTask(task=task)
    return plan


class Machine(RuleBasedStateMachine):
    def __init__(self, ledger, seen):
        super().__init__()
        self.ledger, self.seen, self.id = ledger, seen, secrets.token_hex(8)
        self.now = datetime(2030, 1, 1, tzinfo=UTC)
        # Nothing leaves these, so any message may come late or again, and any may never come.
        self.tokens, self.jobs, self.reviews = [], [], []
        self.final = None

    @contextmanager
    def changing(self, token=None):
        with suppress(Refused), unit_of_work.change_mission(self.ledger, self.id) as state:
            self.now += timedelta(seconds=1)
            state.now = self.now
            stale = token and state.attempt(token).status not in LIVE
            before = (state.mission.model_copy(), state.attempt(token).model_copy()) if stale else None
            yield state
            if stale:
                self.seen.add("a stale token")
                assert (state.mission, state.attempt(token)) == before
            self.tokens += [token for token in state.attempt_rows if token not in self.tokens]

    @initialize(plan=plans(), confirm=RARELY, budget=st.sampled_from([{}, {}, {}, {"attempts": 4}, {"time": 100}]))
    def submit(self, plan, confirm, budget):
        checks = [{"contains": "x"}, {"contains": "y", "hidden": True}, *([{"confirm": "?"}] * confirm)]
        asked = {"result": {"file": "last", "checks": checks}}
        specification = Specification(
            objective="o", deliverables=asked, authority="modify", budget=budget, checks=checks[:1]
        )
        with self.ledger.transaction() as connection:
            unit_of_work.reserve_mission(connection, self.id, None)
        with self.changing() as state:
            operator_commands.create(state, Request(specification=specification), plan, None, "test")
        self.claim()

    @rule()
    def claim(self):
        with self.changing() as state:
            for task in state.all_tasks():
                scheduler_commands.wait_for_fleet(state, [task.id], task.demand, None)
                scheduler_commands.claim(
                    state, task.id, task.demand, POOL, state.step(task.id).task.least_authority, Policy()
                )
            settle(state)

    @rule(pick=PICK)
    def deliver_to_a_worker(self, pick):
        for token in recent(self.tokens, pick):
            with self.changing(token) as state:
                started = attempt_commands.start(state, [token], "worker", LEASE)
                self.jobs += [job_builder.job(state, attempt) for attempt in started]

    @rule(pick=PICK, how=st.sampled_from(["a", "a", "a", "b", "b", "missing", "exit", "ask"]))
    def report(self, pick, how):
        for job in recent(self.jobs, pick):
            outputs = {} if how == "missing" else {job.name: Blob(sha256=how, size=1)}
            report = Report(outputs=outputs, exit_code=int(how == "exit"), question="?" if how == "ask" else None)
            with self.changing(job.token) as state:
                attempt_commands.report(state, job.token, report, "worker")

    @rule(pick=PICK)
    def deliver_to_a_verifier(self, pick):
        for token in recent(self.tokens, pick):
            with self.ledger.transaction() as connection:
                # The lease is over at once, so any number of verifiers may be at work on it.
                for state, attempt in leases.take_reports(connection, {self.id: [token]}, 0, 0):
                    self.reviews.append((token, attempt.verifier_epoch, job_builder.verifier_job(state, attempt)))

    @rule(pick=PICK, result=st.sampled_from(["passed", "passed", "passed", "failed", "error", None]))
    def judge(self, pick, result):
        for token, take, review in recent(self.reviews, pick):
            findings = [trial.required.evidence(result) for trial in review.check_jobs] if review and result else []
            with self.changing(token) as state:
                attempt_commands.judge(state, token, take, findings, "verifier")

    @rule(pick=st.integers(0, 1))
    def one_attempt_goes_smoothly(self, pick):
        self.claim()
        self.deliver_to_a_worker(pick)
        self.report(0, "a")
        self.deliver_to_a_verifier(pick)
        self.judge(0, "passed")

    @rule()
    def leases_run_out(self):
        self.now += timedelta(seconds=LEASE + 1)
        with self.changing() as state:
            scheduler_commands.reclaim(state, self.tokens)

    @rule()
    def the_pool_goes_away(self):
        with self.changing() as state:
            scheduler_commands.release(state, self.tokens)
            for task in state.all_tasks():
                scheduler_commands.wait_for_fleet(state, [task.id], task.demand, Blocker(missing="adapter", name="run"))

    @rule(agrees=st.booleans())
    def the_operator_responds(self, agrees):
        with self.changing() as state:
            for task in [task for task in state.all_tasks() if task.blocker and not task.on_fleet][:1]:
                if task.blocker.missing == "information":
                    operator_commands.answer(state, task.id, "this", "test")
                else:
                    (operator_commands.approve if agrees else operator_commands.reject)(state, task.id, "test")

    @rule(plan=st.none() | plans(), late=RARELY, cancel=RARELY)
    def replan_or_cancel(self, plan, late, cancel):
        with self.changing() as state:
            if cancel:
                operator_commands.cancel(state, "test")
            else:
                operator_commands.replan(state, plan or state.plan(), state.mission.revision + 1 - late, "test")
                assert not late

    @invariant()
    def the_promises_hold(self):
        with self.ledger.transaction(snapshot=True) as connection:
            entries = list(queries.entries(connection, self.id))
            rows = unit_of_work.read_state(connection, self.id).loader
            mission, tasks, tried = rows.mission, rows.tasks(None), rows.attempts(None)
        replayed, _ = replay(self.id, entries)
        compare("missions", {self.id: replayed.mission}, {self.id: mission})
        compare("tasks", replayed.task_rows, {task.id: task for task in tasks})
        compare("attempts", replayed.attempt_rows, {attempt.token: attempt for attempt in tried})

        planned = [task for task in tasks if task.revision == mission.revision]
        done = finished([entry.event() for entry in entries])
        assert {task.id for task in planned if task.status == "done"} == done
        assert mission.unfinished == len(planned) - len(done)
        assert mission.status != "completed" or not mission.unfinished
        # A running mission always has something that can move.
        assert mission.status != "running" or mission.token or any(t.status in ("ready", "claimed") for t in planned)
        replayed.reusable.clear()
        settle(replayed)
        assert not replayed.entries, "a command left something that follows from it unrecorded"
        assert self.final in (None, mission)
        if mission.status in ("completed", "cancelled"):
            self.final = mission
        self.seen.update([mission.status, *(entry.type for entry in entries)])


def recent(items, pick):
    """Mostly one of the newest, as that is what makes a mission move."""
    return [items[-1 - (pick if pick > 40 else pick % 3) % len(items)]] if items else []


def finished(events):
    """The tasks that are done, judged from the events alone and with none of the product's rules."""
    plan, done, passed, started = {}, set(), set(), set()
    for event in events:
        if isinstance(event, e.PlanCommitted):
            plan, done = dict(event.tasks), set()
        elif isinstance(event, e.TaskStarted):
            assert set(plan[event.task].task.needs) <= done
            assert event.token not in started
            started.add(event.token)
        elif isinstance(event, e.TaskVerified) and event.passed:
            assert event.token in started and event.task not in done
            assert event.task != "last" or sum(item.result == "passed" for item in event.evidence) >= 2
            passed.add((event.task, event.token))
            done.add(event.task)
        elif isinstance(event, e.TaskKept):
            assert (event.task, event.token) in passed and set(plan[event.task].task.needs) <= done
            done.add(event.task)
    return done


def test_the_rules_hold_under_any_order_of_deliveries(fleet):
    ledger, seen = Ledger(fleet.url() + "&options=-csynchronous_commit%3Doff"), set()
    chosen = settings(
        max_examples=40,
        stateful_step_count=50,
        deadline=None,
        derandomize=True,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(lambda: Machine(ledger, seen), settings=chosen)
    # The promises mean little unless the runs got this far.
    assert seen >= {"completed", "cancelled", "failed", "a stale token", e.TaskLost.type, e.TaskKept.type}
