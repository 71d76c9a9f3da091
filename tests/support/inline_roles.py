"""A scheduler, a worker and a verifier that take turns in the test's own process, on a MemoryMission.

The routing, adapters, checks, sandbox and git are the real ones. There are no plugins: after each call of one, a worker
kills every child of its process, which here would include the other tests' servers.
"""

import json
from dataclasses import replace
from functools import cached_property

from mission import artifacts
from mission.config.operator_file import Config
from mission.config.settings import Settings
from mission.domain.fleet import Contract, FleetMember, LanguageModel, Offer, Policy
from mission.domain.jobs import Consultation
from mission.domain.outages import OutageError
from mission.domain.records import Blocker, Cost, Estimate, Usage
from mission.domain.task_kinds import BUILT_IN_ADAPTERS
from mission.llm.gateway import Reply
from mission.llm.metering import Meter
from mission.rules import budget, reuse
from mission.rules.jobs import job_builder
from mission.rules.lifecycle import attempt_commands, scheduler_commands
from mission.rules.lifecycle.journal import settle
from scheduler import advisers
from scheduler.routing import Capacity, routes
from tasks.context_builder import build_context
from tests.support.sandboxes import SANDBOX
from workers.adapters.attempt import refusal, run_attempt
from workers.checks.verification import run_checks
from workers.interrupt import StopSignal
from workers.output_log import Log
from workers.reuse import EarlierWork

LEASE_SECONDS = 30
ADAPTERS = {name: Offer(authority="observe") for name in BUILT_IN_ADAPTERS if name not in ("agent", "model", "inspect")}
POOL = Contract(pool="default", adapters=ADAPTERS, repositories=("/",))
MEMBERS = [FleetMember(id="worker", role="worker", slots=1, contract=POOL)]


class MemoryStore(dict):
    """Stored bytes, by their hashes."""

    def put(self, paths):
        self.update((blob.sha256, path.read_bytes()) for blob, path in paths.items())

    def read(self, blob):
        return artifacts.checked(blob.sha256, blob.size, [self.get(blob.sha256, b"")])


class ScriptedGateway:
    """A model that gives each reply in turn, and the last for ever. Each is text, an object, or an error to raise."""

    model = LanguageModel(name="scripted", priced=False)

    def __init__(self, replies):
        self.replies, self.prompts = list(replies), []

    def chosen(self, options):
        return self

    def estimate(self, text, max_tokens=None):
        return Estimate(least=Cost(tokens=90), likely=Cost(tokens=150))

    def call(self, instructions, prompt, seconds, priced, as_json=False, options=None):
        self.prompts.append(f"{instructions}\n{prompt}")
        reply = self.replies.pop(0) if len(self.replies) > 1 else self.replies[0]
        if isinstance(reply, Exception):
            raise reply
        return Reply(reply if isinstance(reply, str) else json.dumps(reply), Usage(provider="scripted", tokens=120))


def skip_to(mission, time):
    """Move the clock on, but no further than the deadline, at which a scheduler looks. Say whether it got there."""
    mission.now = max(mission.now, min(time, mission.row.deadline or time))
    return mission.now >= time


class InlineRoles:
    def __init__(self, home, store, missions):
        self.home, self.store, self.missions = home, store, missions
        self.policy, self.gateway, self.pool, self.sandbox = Policy(), None, POOL, SANDBOX

    @property
    def members(self):
        if self.gateway is None:
            return [MEMBERS[0].model_copy(update={"contract": self.pool})]
        pool = POOL.model_copy(update={"adapters": POOL.adapters | {"model": Offer(authority="analyze")}})
        verifier = FleetMember(id="verifier", role="verifier", model=self.gateway.model)
        return [FleetMember(id="worker", role="worker", slots=1, contract=pool), verifier]

    def _context(self):
        settings = Settings.model_construct(home=self.home, sandbox=self.sandbox)
        return build_context(settings, Config(), self.store, local=True)

    # Each has its own scratch folder, as the real roles do.
    worker_context, verifier_context = cached_property(_context), cached_property(_context)

    def run(self, mission):
        """Take turns until the mission has ended or is blocked, and skip the clock over each wait."""
        while True:
            self.dispatch(mission)
            live = mission.live_attempts()
            if claimed := [each for each in live if each.status == "claimed"]:
                self.work(mission, claimed[0].token)
            elif reported := [each for each in live if each.status == "reported"]:
                if skip_to(mission, reported[0].not_before or mission.now):
                    self.verify(mission, reported[0].token)
            elif mission.row.status == "running" and not live:
                skip_to(mission, min(task.not_before for task in mission.tasks(None) if task.status == "ready"))
            else:
                return

    def dispatch(self, mission):
        with mission.change() as state:
            settle(state)
            for task in sorted(state.all_tasks(), key=lambda task: -task.priority):
                found = routes(task.demand, Capacity(self.members, []), self.policy)
                if isinstance(found, Blocker):
                    scheduler_commands.wait_for_fleet(state, [task.id], task.demand, found)
                else:
                    scheduler_commands.claim(state, task.id, task.demand, *found[0], self.policy)
            settle(state)

    def work(self, mission, token):
        with mission.change() as state:
            (attempt,) = attempt_commands.start(state, [token], "worker", LEASE_SECONDS)
            job, paths = job_builder.job(state, attempt), {}
        assert refusal(job, self.members[0].contract) is None
        context = replace(self.worker_context, gateway=self.gateway, meter=self.meter(mission, token, 0))
        with run_attempt(job, context, Log(), StopSignal(), paths, EarlierWork([job], self.take_earlier)) as report:
            self.store.put(paths)
        with mission.change() as state:
            attempt_commands.report(state, token, report, "worker")

    def meter(self, mission, token, epoch):
        def hold(used, call):
            with mission.change() as state:
                return budget.hold(state, token, epoch, used, call)

        return Meter(hold)

    def take_earlier(self, wanted):
        return {job.token: report for job, key in wanted if (report := self.earlier_report(job, key))}

    def earlier_report(self, job, key):
        """Search the other missions as the ledger's index does."""
        tried = [(other.id, each) for other in self.missions.values() for each in other.attempts(None)]
        tried.sort(key=lambda pair: pair[1].claimed_at, reverse=True)
        for owner, each in sorted(tried, key=lambda pair: pair[1].status != "passed"):
            if owner == job.reuse.mission and reuse.has_clean_receipt(each) and each.report.key == key:
                return reuse.taken(owner, each, named=True)
        shared = (pair for pair in tried if pair[0] != job.mission.id and pair[1].reuse_key == key)
        return next((reuse.taken(*pair) for pair in shared), None) if job.reuse.any_mission else None

    def verify(self, mission, token):
        epoch = mission.take_report(token)
        meter = self.meter(mission, token, epoch)
        with mission.change() as state:
            job = job_builder.verification_or_consultation(state, state.attempt(token))
            try:
                if isinstance(job, Consultation):
                    advice = advisers.consult(job, self.gateway, meter, self.members, self.store, "verifier")
                    attempt_commands.conclude(state, epoch, advice.event, advice.plan, self.policy.approve_plans)
                else:
                    context = replace(self.verifier_context, gateway=self.gateway, meter=meter)
                    evidence = run_checks(job, context, StopSignal()) if job else []
                    attempt_commands.judge(state, token, epoch, evidence, "verifier")
            except OutageError as down:
                attempt_commands.defer(state, token, epoch, down.outage, down.usage)
