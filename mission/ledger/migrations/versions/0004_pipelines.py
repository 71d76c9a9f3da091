"""Add parameters, groups, durations, reuse and schedules."""

from alembic import op

revision = "0004"
down_revision = "0003"

OWNER = "schedule text REFERENCES schedules (name) ON DELETE CASCADE"
STATEMENTS = f"""
    SET LOCAL search_path = mission;
    ALTER TABLE missions ADD params json NOT NULL DEFAULT '{{}}', ADD groups json NOT NULL DEFAULT '{{}}';
    ALTER TABLE missions ALTER params DROP DEFAULT, ALTER groups DROP DEFAULT;
    ALTER TABLE tasks ADD member_of text, ADD seconds double precision, ADD reused_from text,
        ADD must_run boolean NOT NULL DEFAULT false;
    ALTER TABLE tasks ALTER must_run DROP DEFAULT;
    ALTER TABLE attempts ADD reuse_key text;
    CREATE INDEX attempts_reusable ON attempts (reuse_key, ended_at) WHERE reuse_key IS NOT NULL;
    ALTER TABLE missions ADD schedule text, ADD scheduled_at timestamptz;
    CREATE TABLE schedules (
        name text PRIMARY KEY, cron text NOT NULL, timezone text NOT NULL, file text NOT NULL,
        objective text NOT NULL, params json NOT NULL, request json NOT NULL, plan json,
        added_by text NOT NULL, added_at timestamptz NOT NULL,
        next_at timestamptz, lease_until timestamptz, tries integer NOT NULL
    );
    CREATE INDEX schedules_due ON schedules (next_at);
    CREATE TABLE schedule_holdings (
        {OWNER}, sha256 text REFERENCES artifacts (sha256), PRIMARY KEY (schedule, sha256)
    );
    CREATE INDEX schedule_holdings_of_artifact ON schedule_holdings (sha256);
    CREATE TABLE firings (
        {OWNER}, at timestamptz, PRIMARY KEY (schedule, at), result text NOT NULL, mission text, reason text,
        CONSTRAINT firings_result CHECK (result IN ('started', 'skipped', 'missed', 'failed')),
        CONSTRAINT started_has_mission CHECK ((result = 'started') = (mission IS NOT NULL))
    )
"""


def upgrade() -> None:
    for statement in STATEMENTS.split(";"):
        op.execute(statement)
