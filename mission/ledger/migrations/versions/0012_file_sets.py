"""Add the sets of files that a mission stores once, for all the attempts that consume them."""

from alembic import op

revision = "0012"
down_revision = "0011"

FILE_SETS = """
    CREATE TABLE mission.file_sets (
        mission_id text REFERENCES mission.missions ON DELETE CASCADE, name text, files json NOT NULL,
        PRIMARY KEY (mission_id, name)
    )
"""


def upgrade() -> None:
    op.execute(FILE_SETS)
    op.execute("ALTER TABLE mission.attempts ADD consumed_sets json NOT NULL DEFAULT '[]'")
    op.execute("ALTER TABLE mission.attempts ALTER consumed_sets DROP DEFAULT")
