"""Add what lets a large artifact's bytes be kept outside Postgres."""

from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    op.execute("CREATE TABLE mission.objects (name text PRIMARY KEY, store text NOT NULL)")
    op.execute("ALTER TABLE mission.artifacts ADD object text")
