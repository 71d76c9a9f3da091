"""Gives a mission a new revision: the operator's plan, the same plan again, or an untrusted proposal."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from mission.domain.plans import PlannedTask
from mission.domain.records import Blob
from mission.errors import Refused
from mission.intake.parsing import changed_budget
from mission.intake.submission import Intake, MissionInput, Submission, Trust
from mission.rules.lifecycle import decision_commands, operator_commands
from mission.rules.state import State
from mission.service import policies
from mission.service.backend import Backend
from mission.service.prices import require_prices

BudgetChanges = Mapping[str, object] | None


class Retry(NamedTuple):
    redo: Sequence[str]
    reason: str
    seen: int | None


@dataclass(frozen=True)
class Revisions:
    _backend: Backend
    _by: str
    _trust: Trust

    def replan(
        self, mission_id: str, plan: MissionInput, revision: int | None, budget: BudgetChanges
    ) -> dict[str, str]:
        with self._read_plan(mission_id, plan) as (seen, given):
            return self._commit(seen, given.plan or {}, given.paths(), revision, budget)

    def retry(self, mission_id: str, retry: Retry, revision: int | None, budget: BudgetChanges) -> dict[str, str]:
        with self._backend.snapshot(mission_id) as (_, state):
            plan = state.plan()
        if not plan:
            raise Refused(f"it has no plan to try again; give it one with `mission replan {state.mission.id} FILE`")
        return self._commit(state, plan, {}, revision, budget, retry)

    def propose(self, mission_id: str, tasks: object, revision: int) -> None:
        author = self._trust.author or "model"
        with (
            self._read_plan(mission_id, {"tasks": tasks}) as (seen, given),
            self._backend.locked(seen.mission.id, given.paths()) as (session, state),
        ):
            policy_asks = self._backend.plans_wait(session)
            require_prices(session, seen.request.specification, given.tasks, state.mission.budget)
            # Its `approve_plans` has just been heeded.
            own = self._backend.own_policy
            policies.require_held(session, seen.request, own and own.model_copy(update={"approve_plans": False}))
            plan = operator_commands.adopt_untrusted(state, given.plan or {}, author)
            operator_commands.propose(state, plan, revision, author, self._by, policy_asks)

    @contextmanager
    def _read_plan(self, mission_id: str, plan: MissionInput) -> Iterator[tuple[State, Submission]]:
        """Admit a new plan against the stored request, under the mission's own version of the rules."""
        with self._backend.snapshot(mission_id) as (_, seen):
            intake = Intake(self._backend.settings.home, self._trust, seen.request, seen.rules)
        with intake.read(plan) as given:
            yield seen, given

    def _commit(
        self,
        seen: State,
        plan: dict[str, PlannedTask],
        plan_files: dict[Blob, Path],
        revision: int | None,
        budget: BudgetChanges,
        retry: Retry | None = None,
    ) -> dict[str, str]:
        """By default the revision follows that of `seen`, so a change made since then refuses it."""
        revision = seen.mission.revision + 1 if revision is None else revision
        with self._backend.snapshot(seen.mission.id) as (_, state):
            agents = state.request.agents
        if agents:
            self._backend.ledger(for_work=True)
            self._backend.try_agents(agents)
        with self._backend.locked(seen.mission.id, plan_files) as (session, state):
            limits, tasks = changed_budget(state.mission.budget, budget), [each.task for each in plan.values()]
            if retry and decision_commands.is_retried(state, retry.redo, limits, retry.reason, retry.seen):
                return {}
            require_prices(session, state.request.specification, tasks, limits or state.mission.budget)
            policies.require_held(session, state.request, self._backend.own_policy)
            if retry is None:
                return operator_commands.replan(state, plan, revision, self._by, budget=limits, command="replan")
            author = seen.mission.planning.author
            return operator_commands.replan(
                state, plan, revision, self._by, retry.redo, limits, author, "retry", retry.reason
            )
