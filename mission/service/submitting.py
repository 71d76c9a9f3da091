"""Stores an admitted submission as a new mission."""

import logging
import secrets
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from mission.domain.people import Actor
from mission.domain.records import Usage
from mission.errors import Refused
from mission.intake import weak_checks
from mission.intake.submission import Submission
from mission.ledger import queries, unit_of_work
from mission.ledger.connection import LedgerSession
from mission.rules.lifecycle import operator_commands
from mission.service import policies
from mission.service.backend import Backend
from mission.service.prices import require_prices
from mission.service.reader import Reader

log = logging.getLogger(__name__)


class Reuse(NamedTuple):
    """The operator's `--reuse`, `--from` and `--redo`."""

    wanted: bool = False
    source: str | None = None
    redo: Sequence[str] = ()


NO_REUSE = Reuse()


def create(
    backend: Backend,
    actor: Actor,
    given: Submission,
    key: str | None = None,
    usage: Sequence[Usage] = (),
    reuse: Reuse = NO_REUSE,
) -> str:
    """Return the id of the new mission, or of the one that already has this key."""
    if given.plan is None and not actor.is_operator:
        raise Refused("a submitter's mission needs `tasks`, as no model plans it; add them")
    weak_checks.require_failable_checks(given, backend.settings)
    ledger, mission_id = backend.ledger(for_work=True), secrets.token_hex(queries.ID_BYTES)
    # Before the new mission exists, which `last` would otherwise mean.
    source = None if reuse.source is None else Reader(backend).resolve(reuse.source)
    given = given.reusing(reuse.wanted, source, reuse.redo)
    if not actor.is_operator:
        given = replace(given, request=given.request.model_copy(update={"submitter": actor.name}))
    request = given.request
    backend.try_agents(request.agents)
    with ledger.transaction() as session:
        if (owner := unit_of_work.reserve_mission(session, mission_id, key)) != mission_id:
            _require_same_mission(session, owner, given)
            log.warning("the key belongs to mission %s, so nothing new runs", owner)
            return owner
        # An MCP client is yet to say whether its plan calls a model.
        tasks = [] if request.author == "mcp" else given.tasks
        require_prices(session, request.specification, tasks, request.specification.budget)
        ledger.artifacts.put(session, {mission_id: given.paths(request.blobs)})
        request = policies.carrying(session, request, backend.own_policy)
        asks = backend.plans_wait(session) if request.submitter else None
        with unit_of_work.lock_state(session, mission_id) as state:
            operator_commands.create(state, request, given.plan, key, actor.name, usage, policy_asks=asks)
    backend.notify_fleet(state)
    return mission_id


def _require_same_mission(session: LedgerSession, mission_id: str, given: Submission) -> None:
    first = [entry.event() for entry in queries.event_page(session, mission_id, 0, most=2)]
    if not operator_commands.is_same_submission(first[0], first[-1], given.request, given.plan):
        raise Refused(f"the key belongs to mission {mission_id}, which differs from this one; use another key")
