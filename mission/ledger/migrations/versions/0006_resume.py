"""Add the attempt whose work a task can go on from."""

from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.execute("ALTER TABLE mission.tasks ADD resume_token text")
