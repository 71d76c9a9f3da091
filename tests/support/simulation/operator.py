"""An operator who submits, approves, answers, replans, revises and cancels.

A command has to be refused exactly when this expects it to be, which it decides under the mission's lock.
"""

from contextlib import contextmanager, suppress
from types import SimpleNamespace

from mission.domain.mission_file import Check
from mission.domain.plans import PlannedTask
from mission.errors import Refused, Unavailable
from mission.ledger import unit_of_work
from mission.rules import budget, successor
from mission.rules.lifecycle import decision_commands as deciding
from mission.rules.lifecycle import operator_commands as commands
from mission.service.backend import Backend
from tests.support.simulation.watch import FINAL, Watch
from tests.support.simulation.workload import FLAVORS, Workload

MOST_MISSIONS = 4


class Operator:
    def __init__(self, world):
        self._world, self._random, self._chance = world, world.random, world.chance

    def run(self):
        """Act at random while the faults are on. After that, agree to whatever a mission waits for."""
        world, random = self._world, self._random
        weights = {self._respond: 10, self._change_plan: 1.5, self._revise: 0.7, self._cancel: 0.15, self._submit: 2}
        weights = {action: weight * random.choice([0.3, 1, 1, 3]) for action, weight in weights.items()}
        world.until_reachable(lambda: self._submit(None))
        while True:
            world.kernel.sleep(random.uniform(0, 0.8))
            missions = [each for each in world.missions.values() if each.watch.state.mission.seq]
            going = [each for each in missions if not each.watch.state.mission.outcome]
            with suppress(Unavailable):
                if world.faults.are_on:
                    (action,) = random.choices(list(weights), list(weights.values()))
                    action(random.choice(going if going and action == self._respond else missions))
                for mission in () if world.faults.are_on else going:
                    row = mission.watch.state.mission
                    unplanned = row.status == "created" and row.blocker
                    self._change_plan(mission) if unplanned else self._respond(mission, agrees=True)

    @contextmanager
    def _changing(self, *missions):
        """Lock missions. The block sets `refused` on what it is given, before its command."""
        world, expected = self._world, SimpleNamespace(refused=False, may_be_over_budget=False)
        try:
            with world.ledger.transaction() as session:
                for mission in (each for each in missions if not each.watch.state.mission.seq):
                    unit_of_work.reserve_mission(session, mission.id, None)
                unit = unit_of_work.UnitOfWork(session).open([each.id for each in missions], lock=True)
                yield expected, *(unit.state(each.id) for each in missions)
                assert not expected.refused, "a command was not refused"
                unit.flush()
        except Refused as refusal:
            # Whether a spent budget refuses a plan depends on how much of that plan carries over.
            assert expected.refused or (expected.may_be_over_budget and "with `--budget" in str(refusal)), refusal
            world.seen.add("a refused command")
        else:
            Backend.notify_fleet(SimpleNamespace(_home=None, broker=world.redis.broker), unit.state(missions[-1].id))

    def _new_mission(self, workload):
        world = self._world
        name = f"{world.seed}-{len(world.missions)}"
        return world.missions.setdefault(name, SimpleNamespace(id=name, workload=workload, watch=Watch(world, name)))

    def _has_room(self):
        return len(self._world.missions) < MOST_MISSIONS

    def _submit(self, earlier):
        """Submit a mission. It is often like an earlier one, so that there are outputs to reuse."""
        if earlier and not self._has_room():
            return
        is_like = earlier and self._chance(0.8)
        flavor = self._random.choice(FLAVORS) if earlier else self._world.flavor
        workload = earlier.workload if is_like else Workload(self._random, flavor)
        plan = (is_like and self._chance(0.7) and earlier.watch.state.plan()) or workload.plan()
        plan = None if workload.flavor == "models" and self._chance(0.4) else plan
        request = workload.request(earlier.id if is_like and self._chance(0.25) else None)
        with self._changing(self._new_mission(workload)) as (_, state):
            commands.create(state, request, plan, None, "test")

    def _revise(self, mission):
        seen = mission.watch.state
        if seen.mission.status == "running" or not seen.plan() or not self._has_room():
            return
        seq, draft = seen.mission.seq, successor.revised(seen, "again", [self._random.choice(list(seen.plan()))])
        with self._changing(mission, new := self._new_mission(mission.workload)) as (expected, first, state):
            expected.refused = first.mission.seq != seq
            commands.supersede(first, new.id, seq, "test")
            commands.create(state, draft.request, draft.plan, None, "test", planned_by=draft.planned_by)

    def _respond(self, mission, agrees=None):
        stale = agrees is None and self._chance(0.1)
        agrees, shown = agrees or stale or self._chance(0.8), "other" if stale else None
        with self._changing(mission) as (expected, state):
            row, tasks = state.mission, mission.watch.state.all_tasks()
            waiting = [(task.id, task.blocker) for task in tasks if task.blocker and not task.on_fleet]
            waiting += [(None, row.blocker)] if row.blocker and not row.blocker.plan else []
            name, blocker = self._random.choice(waiting) if waiting else ("last", None)
            if row.planning.proposal and self._chance(0.7):
                expected.refused = stale or _allows_no_new_plan(state)
                expected.may_be_over_budget = _may_be_over_budget(state)
                deciding.approve_plan(state, "test", shown)
            elif row.planning.proposal:
                deciding.reject_plan(state, "test")
            elif blocker and blocker.missing == "information":
                expected.refused = stale
                deciding.answer(state, name, "this", "test", shown)
            else:
                expected.refused = stale or not blocker
                deciding.approve(state, name, "test", shown) if agrees else deciding.reject(state, name, "test")

    def _change_plan(self, mission):
        """Replan or retry as the operator, or propose a plan as an MCP client."""
        workload, late = mission.workload, self._chance(0.1)
        with self._changing(mission) as (expected, state):
            plan = (self._chance(0.7) and mission.watch.state.plan()) or workload.plan()
            revision = state.mission.revision + 1 - late
            for name in workload.some(plan) if self._chance(0.6) else ():
                checks = [*plan[name].task.checks, Check(run=f"revision {revision}")]
                plan[name] = PlannedTask(task=plan[name].task.model_copy(update={"checks": checks}))
            expected.refused = late or _allows_no_new_plan(state)
            expected.may_be_over_budget = _may_be_over_budget(state)
            if workload.flavor == "models" and self._chance(0.4):
                adopted = commands.adopt_untrusted(state, plan, "mcp")
                commands.propose(state, adopted, revision, "mcp", "client", policy_asks=False)
            else:
                commands.replan(state, plan, revision, "test", redo=workload.some(plan)[:1])

    def _cancel(self, mission):
        with self._changing(mission) as (expected, state):
            expected.refused = state.mission.status in ("completed", "failed")
            deciding.cancel(state, "test")


def _allows_no_new_plan(state):
    mission = state.mission
    return mission.status in FINAL or state.overdue or mission.budget.hidden in mission.hidden_failures.values()


def _may_be_over_budget(state):
    """A new plan also charges for the attempts that it stops."""
    return budget.spent(state.mission) or (state.mission.budget.tokens and state.mission.active)
