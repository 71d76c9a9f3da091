"""Add named tokens, and an index that finds a mission's decisions among its other events."""

from alembic import op

revision = "0011"
down_revision = "0010"

DECIDING = """
    'mission/plan-committed', 'mission/plan-approved', 'mission/plan-rejected', 'mission/approved', 'mission/rejected',
    'mission/answered', 'mission/cancelled'
"""
TOKENS = """
    CREATE TABLE mission.tokens (
        name text PRIMARY KEY, role text NOT NULL, sha256 text NOT NULL UNIQUE, added_by text NOT NULL,
        added_at timestamptz NOT NULL, CONSTRAINT tokens_role CHECK (role IN ('viewer', 'submitter', 'operator'))
    )
"""


def upgrade() -> None:
    op.execute(f"CREATE INDEX events_deciding ON mission.events (mission_id, seq) WHERE type IN ({DECIDING})")
    op.execute(TOKENS)
