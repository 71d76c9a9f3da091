"""Add what decides which verifier takes a report, and when."""

from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.execute("ALTER TABLE mission.attempts ADD priority integer NOT NULL DEFAULT 0, ADD requires text")
    op.execute("ALTER TABLE mission.attempts ALTER priority DROP DEFAULT")
    op.execute("ALTER TABLE mission.missions ADD judged_at timestamptz")
    op.execute("ALTER TABLE mission.members ADD capabilities json")
