"""Add what keeps the metrics' counters from falling."""

from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.execute("CREATE TABLE mission.totals (name text PRIMARY KEY, value float NOT NULL)")
    op.execute("ALTER TABLE mission.missions ADD first_ended_at timestamptz")
    op.execute("UPDATE mission.missions SET first_ended_at = ended_at WHERE ended_at IS NOT NULL")
