"""Add what each live attempt is spending."""

from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.execute("ALTER TABLE mission.attempts ADD spending json, ADD usage json")
