"""The first schema."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "artifacts",
        sa.Column("sha256", sa.Text(), nullable=False),
        sa.Column("size", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("sha256"),
        schema="mission",
    )
    op.create_table(
        "members",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("role", sa.Text(), nullable=False),
        sa.Column("slots", sa.Integer(), nullable=False),
        sa.Column("contract", sa.JSON(none_as_null=True), nullable=True),
        sa.Column("limit", sa.Integer(), nullable=True),
        sa.Column("policy", sa.JSON(none_as_null=True), nullable=True),
        sa.Column("model", sa.JSON(none_as_null=True), nullable=True),
        sa.Column("seen_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("present_until", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("id"),
        schema="mission",
    )
    op.create_table(
        "missions",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("key", sa.Text(), nullable=True),
        sa.Column("objective", sa.Text(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("outcome", sa.Text(), nullable=True),
        sa.Column("revision", sa.Integer(), nullable=False),
        sa.Column("seq", sa.Integer(), nullable=False),
        sa.Column("head", sa.Text(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("ended_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("ready", sa.Integer(), nullable=False),
        sa.Column("active", sa.Integer(), nullable=False),
        sa.Column("waiting", sa.Integer(), nullable=False),
        sa.Column("failed", sa.Integer(), nullable=False),
        sa.Column("unfinished", sa.Integer(), nullable=False),
        sa.Column("budget", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("max_attempts", sa.Integer(), nullable=True),
        sa.Column("deadline", sa.DateTime(timezone=True), nullable=True),
        sa.Column("tokens", sa.BigInteger(), nullable=False),
        sa.Column("usd", sa.Float(), nullable=False),
        sa.Column("hidden_failures", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("sealed", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("covers", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("batch_size", sa.Integer(), nullable=False),
        sa.Column("ranked", sa.Boolean(), nullable=False),
        sa.Column("planning", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("consulting", sa.Text(), nullable=True),
        sa.Column("outage", sa.Text(), nullable=True),
        sa.Column("outage_since", sa.DateTime(timezone=True), nullable=True),
        sa.Column("token", sa.Text(), nullable=True),
        sa.Column("blocker", sa.JSON(none_as_null=True), nullable=True),
        sa.Column("evaluation", sa.JSON(none_as_null=True), nullable=True),
        sa.Column("served_at", sa.DateTime(timezone=True), nullable=True),
        sa.CheckConstraint(
            "(outcome IS NULL) = (status IN ('created', 'running', 'blocked'))", name="ended_has_outcome"
        ),
        sa.CheckConstraint(
            "(status = 'completed') = (outcome IS NOT DISTINCT FROM 'verified')", name="completed_is_verified"
        ),
        sa.CheckConstraint(
            "outcome IN ('verified', 'objective_failed', 'task_failed', 'budget_exhausted', 'timed_out', 'cancelled')",
            name="missions_outcome",
        ),
        sa.CheckConstraint("status <> 'completed' OR unfinished = 0", name="completed_is_finished"),
        sa.CheckConstraint(
            "status IN ('created', 'running', 'blocked', 'completed', 'failed', 'cancelled')", name="missions_status"
        ),
        sa.CheckConstraint("(outcome IS NULL) = (evaluation IS NULL)", name="ended_has_evaluation"),
        sa.CheckConstraint(
            "least(ready, active, waiting, failed, unfinished, attempts) >= 0", name="counts_are_counts"
        ),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("key"),
        schema="mission",
    )
    op.create_index(
        "missions_due",
        "missions",
        ["deadline"],
        unique=False,
        schema="mission",
        postgresql_where=sa.text("outcome IS NULL AND deadline IS NOT NULL"),
    )
    op.create_index(
        "missions_unplanned", "missions", ["id"], schema="mission", postgresql_where=sa.text("status = 'created'")
    )
    op.create_index("missions_newest", "missions", ["created_at", "id"], unique=False, schema="mission")
    op.create_index(
        "missions_open", "missions", ["created_at"], schema="mission", postgresql_where=sa.text("outcome IS NULL")
    )
    op.create_index(
        "missions_running",
        "missions",
        ["id"],
        unique=False,
        schema="mission",
        postgresql_where=sa.text("status = 'running'"),
    )
    op.create_table(
        "scores",
        sa.Column("pool", sa.Text(), nullable=False),
        sa.Column("adapter", sa.Text(), nullable=False),
        sa.Column("score", sa.Float(), nullable=False),
        sa.Column("at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("pool", "adapter"),
        schema="mission",
    )
    op.create_table(
        "attempts",
        sa.Column("token", sa.Text(), nullable=False),
        sa.Column("mission_id", sa.Text(), nullable=False),
        sa.Column("task", sa.Text(), nullable=True),
        sa.Column("revision", sa.Integer(), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("pool", sa.Text(), nullable=True),
        sa.Column("queue", sa.Text(), nullable=True),
        sa.Column("batch", sa.Text(), nullable=True),
        sa.Column("adapter", sa.Text(), nullable=True),
        sa.Column("authority", sa.Text(), nullable=True),
        sa.Column("worker", sa.Text(), nullable=True),
        sa.Column("verifier", sa.Text(), nullable=True),
        sa.Column("claimed_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("started_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("ended_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("consumed", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("fingerprint", sa.Text(), nullable=True),
        sa.Column("report", sa.JSON(none_as_null=True), nullable=True),
        sa.Column("evidence", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("lease_until", sa.DateTime(timezone=True), nullable=True),
        sa.Column("sent_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("takes", sa.Integer(), nullable=False),
        sa.CheckConstraint(
            "(ended_at IS NULL) = (status IN ('claimed', 'running', 'reported', 'held'))", name="live_or_ended"
        ),
        sa.CheckConstraint("status <> 'running' OR lease_until IS NOT NULL", name="running_has_lease"),
        sa.CheckConstraint(
            "status IN ('claimed', 'running', 'reported', 'held', "
            "'passed', 'failed', 'asked', 'lost', 'released', 'fenced',"
            " 'deferred', 'consulted')",
            name="attempts_status",
        ),
        sa.CheckConstraint("status NOT IN ('passed', 'failed') OR verifier IS NOT NULL", name="verdict_has_verifier"),
        sa.ForeignKeyConstraint(["mission_id"], ["mission.missions.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("token"),
        schema="mission",
    )
    op.create_index(
        "attempts_moving",
        "attempts",
        ["status"],
        unique=False,
        schema="mission",
        postgresql_where=sa.text("status IN ('claimed', 'running', 'reported')"),
    )
    op.create_index("attempts_of_task", "attempts", ["mission_id", "task"], unique=False, schema="mission")
    op.create_index(
        "attempts_one_live",
        "attempts",
        ["mission_id", "task"],
        unique=True,
        schema="mission",
        postgresql_where=sa.text("ended_at IS NULL"),
    )
    op.create_table(
        "chunks",
        sa.Column("sha256", sa.Text(), nullable=False),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("data", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(["sha256"], ["mission.artifacts.sha256"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("sha256", "position"),
        schema="mission",
    )
    op.create_table(
        "events",
        sa.Column("mission_id", sa.Text(), nullable=False),
        sa.Column("seq", sa.Integer(), nullable=False),
        sa.Column("type", sa.Text(), nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("task", sa.Text(), nullable=True),
        sa.Column("body", sa.Text(), nullable=False),
        sa.Column("hash", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["mission_id"], ["mission.missions.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("mission_id", "seq"),
        schema="mission",
    )
    op.create_table(
        "holdings",
        sa.Column("mission_id", sa.Text(), nullable=False),
        sa.Column("sha256", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["mission_id"], ["mission.missions.id"], ondelete="CASCADE"),
        sa.ForeignKeyConstraint(
            ["sha256"],
            ["mission.artifacts.sha256"],
        ),
        sa.PrimaryKeyConstraint("mission_id", "sha256"),
        schema="mission",
    )
    op.create_index("holdings_of_artifact", "holdings", ["sha256"], unique=False, schema="mission")
    op.create_table(
        "requests",
        sa.Column("mission_id", sa.Text(), nullable=False),
        sa.Column("request", sa.JSON(none_as_null=True), nullable=False),
        sa.ForeignKeyConstraint(["mission_id"], ["mission.missions.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("mission_id"),
        schema="mission",
    )
    op.create_table(
        "steps",
        sa.Column("mission_id", sa.Text(), nullable=False),
        sa.Column("revision", sa.Integer(), nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("step", sa.JSON(none_as_null=True), nullable=False),
        sa.ForeignKeyConstraint(["mission_id"], ["mission.missions.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("mission_id", "revision", "id"),
        schema="mission",
    )
    op.create_table(
        "tasks",
        sa.Column("mission_id", sa.Text(), nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("revision", sa.Integer(), nullable=False),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("unmet", sa.Integer(), nullable=False),
        sa.Column("priority", sa.Integer(), nullable=False),
        sa.Column("demand", sa.Text(), nullable=False),
        sa.Column("not_before", sa.DateTime(timezone=True), nullable=True),
        sa.Column("blocker", sa.JSON(none_as_null=True), nullable=True),
        sa.Column("on_fleet", sa.Boolean(), nullable=False),
        sa.Column("cause", sa.Text(), nullable=True),
        sa.Column("token", sa.Text(), nullable=True),
        sa.Column("pool", sa.Text(), nullable=True),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("failures", sa.Integer(), nullable=False),
        sa.Column("losses", sa.Integer(), nullable=False),
        sa.Column("repeats", sa.Integer(), nullable=False),
        sa.Column("last_failure", sa.Text(), nullable=True),
        sa.Column("failed_token", sa.Text(), nullable=True),
        sa.Column("stopped_by", sa.Text(), nullable=True),
        sa.Column("notes", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("approved", sa.Text(), nullable=True),
        sa.Column("in_doubt", sa.Boolean(), nullable=False),
        sa.Column("passed_token", sa.Text(), nullable=True),
        sa.Column("fingerprint", sa.Text(), nullable=True),
        sa.Column("outputs", sa.JSON(none_as_null=True), nullable=False),
        sa.CheckConstraint(
            "(status = 'blocked') = (blocker IS NOT NULL OR cause IS NOT NULL)", name="blocked_has_reason"
        ),
        sa.CheckConstraint("status <> 'claimed' OR token IS NOT NULL", name="claimed_has_token"),
        sa.CheckConstraint("status <> 'done' OR passed_token IS NOT NULL", name="done_has_passed"),
        sa.CheckConstraint(
            "status IN ('pending', 'ready', 'blocked', 'claimed', 'done', 'failed', 'cancelled')", name="tasks_status"
        ),
        sa.CheckConstraint("status NOT IN ('ready', 'claimed', 'done') OR unmet = 0", name="needs_come_first"),
        sa.ForeignKeyConstraint(["mission_id"], ["mission.missions.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("mission_id", "id"),
        schema="mission",
    )
    op.create_index(
        "tasks_on_fleet",
        "tasks",
        ["demand", "mission_id"],
        unique=False,
        schema="mission",
        postgresql_where=sa.text("on_fleet"),
    )
    op.create_index(
        "tasks_ready",
        "tasks",
        ["mission_id", "demand", sa.literal_column("priority DESC"), "position"],
        unique=False,
        schema="mission",
        postgresql_where=sa.text("status = 'ready'"),
    )
    op.create_table(
        "logs",
        sa.Column("token", sa.Text(), nullable=False),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("data", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(["token"], ["mission.attempts.token"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("token", "position"),
        schema="mission",
    )
    op.create_table(
        "notices",
        sa.Column("mission_id", sa.Text(), nullable=False),
        sa.Column("seq", sa.Integer(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("outcome", sa.Text(), nullable=True),
        sa.Column("revision", sa.Integer(), nullable=False),
        sa.Column("at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("due", sa.DateTime(timezone=True), nullable=False),
        sa.Column("tries", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(["mission_id"], ["mission.missions.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("mission_id", "seq"),
        schema="mission",
    )
    op.create_index("notices_due", "notices", ["due"], schema="mission")
