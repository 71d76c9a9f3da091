"""Starts the mission of `revise` or `rebase`, and ends the one that it goes on from if that still waits."""

import logging
import secrets
from collections.abc import Sequence
from dataclasses import dataclass

from mission.config import installed_agents
from mission.config.operator_file import Config
from mission.domain.rows import MissionRow
from mission.intake import moved_change, requested_change
from mission.ledger import artifact_store, queries, unit_of_work
from mission.rules import successor
from mission.rules.lifecycle import operator_commands
from mission.service import policies
from mission.service.backend import Backend
from mission.service.prices import require_prices

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Successors:
    _backend: Backend
    _by: str

    def revise(self, mission_id: str, text: str, tasks: Sequence[str], agent: str | None, onto: str | None) -> str:
        text, settings = requested_change.tidy(text, "the feedback"), self._backend.settings
        with self._backend.snapshot(mission_id) as (_, seen):
            # The change of `mission check` has no agent yet. A fleet has its own.
            if (agent or seen.request.existing_change) and not settings.database_url:
                agent = installed_agents.choose(Config.load(settings.config), settings.environment, agent)
            draft = successor.revised(seen, text, tasks, agent)
        return self._start(draft, seen.mission, onto, agent)

    def rebase(self, mission_id: str, onto: str | None) -> str:
        with self._backend.snapshot(mission_id) as (_, seen):
            draft = successor.rebased(seen)
        return self._start(draft, seen.mission, onto)

    def _start(self, draft: successor.Successor, seen: MissionRow, onto: str | None, agent: str | None = None) -> str:
        backend, first, new = self._backend, seen.id, secrets.token_hex(queries.ID_BYTES)
        if seen.outcome == "cancelled" and seen.evaluation and (reason := seen.evaluation.reason):
            log.warning("this starts from mission %s as it was, though %s", first, reason)
        ledger = backend.ledger(for_work=True)
        with moved_change.onto_tip(draft, onto, ledger.artifacts) as ((request, plan, planned_by), files):
            backend.start_agents([agent] if agent else [])
            backend.try_agents(request.agents)
            specification, tasks = request.specification, [each.task for each in plan.values()]
            blobs = {*request.blobs, *(blob for each in plan.values() for blob in each.files.values())}
            with ledger.transaction() as session:
                unit_of_work.reserve_mission(session, new, None)
                require_prices(session, specification, tasks, specification.budget)
                ledger.artifacts.put(session, {new: {blob: path for blob, path in files.items() if blob in blobs}})
                artifact_store.share(session, first, new, blobs)
                unit = unit_of_work.UnitOfWork(session).open([first, new], lock=True)
                operator_commands.supersede(unit.state(first), new, seen.seq, self._by)
                request = policies.carrying(session, request, backend.own_policy)
                operator_commands.create(unit.state(new), request, plan, None, self._by, planned_by=planned_by)
                unit.flush()
        backend.notify_fleet(unit.state(new))
        return new
