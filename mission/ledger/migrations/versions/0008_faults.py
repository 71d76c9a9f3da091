"""Add what keeps a member from working, and a way for whoever has an artifact's bytes to replace a damaged copy."""

from alembic import op

revision = "0008"
down_revision = "0007"

# It has its owner's rights, so a worker needs none to delete chunks, and can delete no sound ones. Postgres hashes only
# what it holds in memory, so past 256 MiB it goes by the length.
DROP_DAMAGED = """
    CREATE FUNCTION mission.drop_damaged(hashes text[]) RETURNS SETOF text
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$ BEGIN RETURN QUERY
        WITH damaged AS MATERIALIZED (
            SELECT a.sha256 FROM mission.artifacts a WHERE a.sha256 = ANY(hashes) AND CASE
                WHEN a.size <> (SELECT coalesce(sum(length(data)), 0) FROM mission.chunks WHERE sha256 = a.sha256)
                    THEN true
                WHEN a.size BETWEEN 1 AND 268435456 THEN a.sha256 <> (
                    SELECT encode(sha256(string_agg(data, '' ORDER BY position)), 'hex')
                    FROM mission.chunks WHERE sha256 = a.sha256)
            END
        ), dropped AS (DELETE FROM mission.chunks WHERE sha256 = ANY(ARRAY(SELECT sha256 FROM damaged)))
        SELECT sha256 FROM damaged;
    END $$
"""


def upgrade() -> None:
    op.execute("ALTER TABLE mission.members ADD fault text")
    op.execute(DROP_DAMAGED)
