"""The schema. Its constraints refuse the states that no rule can produce."""

from datetime import datetime
from typing import Any, get_args

from sqlalchemy import (
    JSON,
    BigInteger,
    CheckConstraint,
    DateTime,
    ForeignKeyConstraint,
    Index,
    LargeBinary,
    MetaData,
    Text,
    text,
)
from sqlalchemy.orm import registry
from sqlmodel import Field, SQLModel

from mission.domain.records import Outcome
from mission.domain.rows import AttemptKind, AttemptStatus, MissionStatus, TaskStatus
from mission.ledger.schema_version import SCHEMA


def words(key: bool = False, **options: Any) -> Any:
    return Field(sa_type=Text, primary_key=key, **options)


def owner(key: bool = True) -> Any:
    return words(key, foreign_key=f"{SCHEMA}.missions.id", ondelete="CASCADE")


def instant() -> Any:
    return Field(sa_type=DateTime(timezone=True))


def document(nullable: bool = False) -> Any:
    # `json` and not `jsonb`, which refuses the NUL that a worker's text may hold.
    return Field(sa_type=JSON(none_as_null=True), nullable=nullable)


def one_of(table: str, column: str, values: object) -> CheckConstraint:
    return CheckConstraint(f"{column} IN ({', '.join(map(repr, get_args(values)))})", f"{table}_{column}")


class Base(SQLModel, registry=registry(metadata=MetaData(schema=SCHEMA))):
    """Its own registry, so that a program's SQLModel tables and these don't meet."""


class Missions(Base, table=True):
    __table_args__ = (
        one_of("missions", "status", MissionStatus),
        one_of("missions", "outcome", Outcome),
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
    id: str = words(key=True)
    key: str | None = words(unique=True)
    objective: str = words()
    status: str = words()
    outcome: str | None = words()
    revision: int
    seq: int
    head: str = words()
    created_at: datetime | None = instant()
    ended_at: datetime | None = instant()
    ready: int
    active: int
    waiting: int
    failed: int
    unfinished: int
    budget: Any = document()
    attempts: int
    max_attempts: int | None
    deadline: datetime | None = instant()
    tokens: int = Field(sa_type=BigInteger)
    usd: float
    hidden_failures: Any = document()
    sealed: Any = document()
    covers: Any = document()
    closing: Any = document()
    rules_version: int
    batch_size: int
    ranked: bool
    planning: Any = document()
    consulting: str | None = words()
    outage: str | None = words()
    outage_since: datetime | None = instant()
    token: str | None = words()
    blocker: Any = document(nullable=True)
    evaluation: Any = document(nullable=True)
    served_at: datetime | None = instant()


class Requests(Base, table=True):
    mission_id: str = owner()
    request: Any = document()


class Steps(Base, table=True):
    mission_id: str = owner()
    revision: int = Field(primary_key=True)
    id: str = words(key=True)
    step: Any = document()


class Tasks(Base, table=True):
    __table_args__ = (
        one_of("tasks", "status", TaskStatus),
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
    mission_id: str = owner()
    id: str = words(key=True)
    revision: int
    position: int
    status: str = words()
    unmet: int
    priority: int
    demand: str = words()
    batchable: bool
    not_before: datetime | None = instant()
    blocker: Any = document(nullable=True)
    on_fleet: bool
    cause: str | None = words()
    token: str | None = words()
    pool: str | None = words()
    attempts: int
    failures: int
    losses: int
    repeats: int
    last_failure: str | None = words()
    failed_token: str | None = words()
    stopped_by: str | None = words()
    notes: Any = document()
    approved: str | None = words()
    in_doubt: bool
    passed_token: str | None = words()
    fingerprint: str | None = words()
    outputs: Any = document()


class Attempts(Base, table=True):
    __table_args__ = (
        one_of("attempts", "status", AttemptStatus),
        one_of("attempts", "kind", AttemptKind),
        CheckConstraint("(kind = 'work') = (task IS NOT NULL)", "work_has_task"),
        CheckConstraint("status NOT IN ('passed', 'failed') OR verifier IS NOT NULL", "verdict_has_verifier"),
        CheckConstraint("status <> 'running' OR lease_until IS NOT NULL", "running_has_lease"),
        CheckConstraint("(ended_at IS NULL) = (status IN ('claimed', 'running', 'reported', 'held'))", "live_or_ended"),
        Index("attempts_one_live", "mission_id", "task", unique=True, postgresql_where=text("ended_at IS NULL")),
        Index("attempts_moving", "status", postgresql_where=text("status IN ('claimed', 'running', 'reported')")),
        Index("attempts_of_task", "mission_id", "task"),
    )
    token: str = words(key=True)
    mission_id: str = owner(key=False)
    task: str | None = words()
    revision: int
    number: int
    status: str = words()
    pool: str | None = words()
    queue: str | None = words()
    batch: str | None = words()
    adapter: str | None = words()
    authority: str | None = words()
    worker: str | None = words()
    verifier: str | None = words()
    claimed_at: datetime = instant()
    started_at: datetime | None = instant()
    ended_at: datetime | None = instant()
    consumed: Any = document()
    fingerprint: str | None = words()
    report: Any = document(nullable=True)
    evidence: Any = document()
    lease_until: datetime | None = instant()
    sent_at: datetime | None = instant()
    not_before: datetime | None = instant()
    verifier_epoch: int
    epoch_floor: int
    kind: str = words()


class Events(Base, table=True):
    mission_id: str = owner()
    seq: int = Field(primary_key=True)
    type: str = words()
    version: int
    at: datetime = instant()
    task: str | None = words()
    body: str = words()
    hash: str = words()


class Artifacts(Base, table=True):
    sha256: str = words(key=True)
    size: int = Field(sa_type=BigInteger)


class Chunks(Base, table=True):
    __table_args__ = (ForeignKeyConstraint(["sha256"], [f"{SCHEMA}.artifacts.sha256"], ondelete="CASCADE"),)
    sha256: str = words(key=True)
    position: int = Field(primary_key=True)
    data: bytes = Field(sa_type=LargeBinary)


class Holdings(Base, table=True):
    """Which missions keep an artifact from being pruned."""

    __table_args__ = (Index("holdings_of_artifact", "sha256"),)
    mission_id: str = owner()
    sha256: str = words(key=True, foreign_key=f"{SCHEMA}.artifacts.sha256")


class Logs(Base, table=True):
    """What a running attempt has printed so far. Its report replaces this with an artifact."""

    token: str = words(key=True, foreign_key=f"{SCHEMA}.attempts.token", ondelete="CASCADE")
    position: int = Field(primary_key=True)
    data: bytes = Field(sa_type=LargeBinary)


class Notices(Base, table=True):
    """What the operator's webhook is yet to be told."""

    __table_args__ = (Index("notices_due", "due"),)
    mission_id: str = owner()
    seq: int = Field(primary_key=True)
    status: str = words()
    outcome: str | None = words()
    revision: int
    at: datetime = instant()
    due: datetime = instant()
    tries: int


class Members(Base, table=True):
    id: str = words(key=True)
    role: str = words()
    slots: int
    contract: Any = document(nullable=True)
    limit: int | None
    policy: Any = document(nullable=True)
    model: Any = document(nullable=True)
    seen_at: datetime = instant()
    present_until: datetime = instant()


class Scores(Base, table=True):
    pool: str = words(key=True)
    adapter: str = words(key=True)
    score: float
    at: datetime = instant()
