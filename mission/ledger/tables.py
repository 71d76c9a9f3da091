"""The tables. Their constraints refuse the states that no rule can produce.

A table that the rules work on inherits its columns from the rules' row class. A change to either needs a migration.
"""

from datetime import datetime
from typing import Any, get_args

from pydantic import JsonValue, create_model
from sqlmodel import CheckConstraint, ForeignKeyConstraint, Index, PrimaryKeyConstraint, UniqueConstraint, text

from mission.domain import rows
from mission.domain.events import DECIDING, StoredEvent
from mission.domain.fleet import Contract, LanguageModel, Policy
from mission.domain.people import Role, Token
from mission.domain.plans import PlannedTask, Request, Step
from mission.domain.records import Files, Outcome
from mission.domain.schedules import Firing, FiringResult
from mission.domain.values import Value
from mission.ledger.columns import SCHEMA, Base


def _belongs_to(parent: str, column: str) -> ForeignKeyConstraint:
    return ForeignKeyConstraint([column], [f"{SCHEMA}.{parent}"], ondelete="CASCADE")


def _key_in_mission(*columns: str) -> tuple[PrimaryKeyConstraint, ForeignKeyConstraint]:
    return PrimaryKeyConstraint("mission_id", *columns), _belongs_to("missions.id", "mission_id")


def _one_of(table: str, column: str, values: object) -> CheckConstraint:
    return CheckConstraint(f"{column} IN ({', '.join(map(repr, get_args(values)))})", f"{table}_{column}")


class Missions(Base, rows.MissionRow, table=True):  # type: ignore[misc]
    __table_args__ = (
        PrimaryKeyConstraint("id"),
        UniqueConstraint("key"),
        _one_of("missions", "status", rows.MissionStatus),
        _one_of("missions", "outcome", Outcome),
        CheckConstraint("(status = 'completed') = (outcome IS NOT DISTINCT FROM 'verified')", "completed_is_verified"),
        CheckConstraint("status <> 'completed' OR unfinished = 0", "completed_is_finished"),
        CheckConstraint("(outcome IS NULL) = (status IN ('created', 'running', 'blocked'))", "ended_has_outcome"),
        CheckConstraint("(outcome IS NULL) = (evaluation IS NULL)", "ended_has_evaluation"),
        CheckConstraint("least(ready, active, waiting, failed, unfinished, attempts) >= 0", "counts_are_counts"),
        Index("missions_running", "id", postgresql_where=text("status = 'running'")),
        Index("missions_unplanned", "id", postgresql_where=text("status = 'created'")),
        Index("missions_due", "deadline", postgresql_where=text("outcome IS NULL AND deadline IS NOT NULL")),
        Index("missions_open", "created_at", postgresql_where=text("outcome IS NULL")),
        Index("missions_newest", "created_at", "id"),
    )


class Requests(Base, table=True):
    __table_args__ = _key_in_mission()
    mission_id: str
    request: Request


class Steps(Base, table=True):
    __table_args__ = _key_in_mission("revision", "id")
    mission_id: str
    revision: int
    id: str
    step: Step


class FileSets(Base, table=True):
    __tablename__ = "file_sets"
    __table_args__ = _key_in_mission("name")
    mission_id: str
    name: str
    files: Files


class Tasks(Base, rows.TaskRow, table=True):  # type: ignore[misc]
    __table_args__ = (
        *_key_in_mission("id"),
        _one_of("tasks", "status", rows.TaskStatus),
        CheckConstraint("status <> 'done' OR passed_token IS NOT NULL", "done_has_passed"),
        CheckConstraint("status <> 'claimed' OR token IS NOT NULL", "claimed_has_token"),
        CheckConstraint("status NOT IN ('ready', 'claimed', 'done') OR unmet = 0", "needs_come_first"),
        CheckConstraint("(status = 'blocked') = (blocker IS NOT NULL OR cause IS NOT NULL)", "blocked_has_reason"),
        Index(
            "tasks_ready",
            *("mission_id", "demand", text("priority DESC"), "position"),
            postgresql_where=text("status = 'ready'"),
        ),
        Index("tasks_on_fleet", "demand", "mission_id", postgresql_where=text("on_fleet")),
    )
    mission_id: str


class Attempts(Base, rows.AttemptRow, table=True):  # type: ignore[misc]
    __table_args__ = (
        PrimaryKeyConstraint("token"),
        _belongs_to("missions.id", "mission_id"),
        _one_of("attempts", "status", rows.AttemptStatus),
        _one_of("attempts", "kind", rows.AttemptKind),
        CheckConstraint("(kind = 'work') = (task IS NOT NULL)", "work_has_task"),
        CheckConstraint("status NOT IN ('passed', 'failed') OR verifier IS NOT NULL", "verdict_has_verifier"),
        CheckConstraint("status <> 'running' OR lease_until IS NOT NULL", "running_has_lease"),
        CheckConstraint("(ended_at IS NULL) = (status IN ('claimed', 'running', 'reported', 'held'))", "live_or_ended"),
        Index("attempts_one_live", "mission_id", "task", unique=True, postgresql_where=text("ended_at IS NULL")),
        Index("attempts_moving", "status", postgresql_where=text("status IN ('claimed', 'running', 'reported')")),
        Index("attempts_of_task", "mission_id", "task"),
        Index("attempts_reusable", "reuse_key", "ended_at", postgresql_where=text("reuse_key IS NOT NULL")),
    )
    mission_id: str


# `StoredEvent` is a named tuple, which a table can't inherit from.
_EventFields: Any = create_model("_EventFields", __base__=Value, **StoredEvent.__annotations__)

IS_DECIDING = text(f"type IN {DECIDING}")


class Events(Base, _EventFields, table=True):  # type: ignore[misc]
    __table_args__ = (
        *_key_in_mission("seq"),
        Index("events_deciding", "mission_id", "seq", postgresql_where=IS_DECIDING),
    )
    mission_id: str


class Artifacts(Base, table=True):
    __table_args__ = (PrimaryKeyConstraint("sha256"),)
    sha256: str
    size: rows.Int64
    # The name in `Objects` of what has its bytes. With None, they are in `Chunks`.
    object: str | None = None


class Objects(Base, table=True):
    """Every object that has been begun in a store outside Postgres, until pruning has deleted it there."""

    __table_args__ = (PrimaryKeyConstraint("name"),)
    name: str
    store: str


class Chunks(Base, table=True):
    __table_args__ = (PrimaryKeyConstraint("sha256", "position"), _belongs_to("artifacts.sha256", "sha256"))
    sha256: str
    position: int
    data: bytes


class Holdings(Base, table=True):
    """Which missions keep an artifact from being pruned."""

    __table_args__ = (
        *_key_in_mission("sha256"),
        ForeignKeyConstraint(["sha256"], [f"{SCHEMA}.artifacts.sha256"]),
        Index("holdings_of_artifact", "sha256"),
    )
    mission_id: str
    sha256: str


class Schedules(Base, table=True):
    __table_args__ = (PrimaryKeyConstraint("name"), Index("schedules_due", "next_at"))
    name: str
    cron: str
    timezone: str
    file: str
    objective: str
    params: dict[str, JsonValue]
    request: Request
    plan: list[tuple[str, PlannedTask]] | None
    added_by: str
    added_at: datetime
    # None while it is paused.
    next_at: datetime | None
    # How long a verifier has to fire that time, and how many have tried.
    lease_until: datetime | None
    tries: int


class ScheduleHoldings(Base, table=True):
    """Which schedules keep an artifact from being pruned."""

    __tablename__ = "schedule_holdings"
    __table_args__ = (
        PrimaryKeyConstraint("schedule", "sha256"),
        _belongs_to("schedules.name", "schedule"),
        ForeignKeyConstraint(["sha256"], [f"{SCHEMA}.artifacts.sha256"]),
        Index("schedule_holdings_of_artifact", "sha256"),
    )
    schedule: str
    sha256: str


class Firings(Base, Firing, table=True):  # type: ignore[misc]
    __table_args__ = (
        PrimaryKeyConstraint("schedule", "at"),
        _belongs_to("schedules.name", "schedule"),
        _one_of("firings", "result", FiringResult),
        CheckConstraint("(result = 'started') = (mission IS NOT NULL)", "started_has_mission"),
    )
    schedule: str


class Logs(Base, table=True):
    """What a running attempt has printed so far. Its report replaces this with an artifact."""

    __table_args__ = (PrimaryKeyConstraint("token", "position"), _belongs_to("attempts.token", "token"))
    token: str
    position: int
    data: bytes


class Notices(Base, table=True):
    """What the operator's webhook is yet to be told."""

    __table_args__ = (*_key_in_mission("seq"), Index("notices_due", "due"))
    mission_id: str
    seq: int
    status: rows.MissionStatus
    outcome: Outcome | None
    revision: int
    at: datetime
    due: datetime
    tries: int


class Members(Base, table=True):
    """The last heartbeat of each worker, verifier and scheduler."""

    __table_args__ = (PrimaryKeyConstraint("id"),)
    id: str
    role: str
    slots: int
    contract: Contract | None
    limit: int | None
    policy: Policy | None
    model: LanguageModel | None
    capabilities: tuple[str, ...] | None
    seen_at: datetime
    present_until: datetime
    fault: str | None


class Scores(Base, table=True):
    """How well each pool has done with each adapter, as of the time `at`."""

    __table_args__ = (PrimaryKeyConstraint("pool", "adapter"),)
    pool: str
    adapter: str
    score: float
    at: datetime


class Tokens(Base, Token, table=True):  # type: ignore[misc]
    __table_args__ = (PrimaryKeyConstraint("name"), UniqueConstraint("sha256"), _one_of("tokens", "role", Role))
    sha256: str


class Totals(Base, table=True):
    """What the missions that were pruned had added to each of the metrics' counters."""

    __table_args__ = (PrimaryKeyConstraint("name"),)
    name: str
    value: float
