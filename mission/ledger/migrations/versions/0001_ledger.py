"""Create the first schema."""

from alembic import op

revision = "0001"
down_revision = None

OWNER = "mission_id text NOT NULL REFERENCES mission.missions ON DELETE CASCADE"
MISSIONS = """
    id text PRIMARY KEY, key text UNIQUE, objective text NOT NULL,
    status text NOT NULL, outcome text, revision integer NOT NULL, seq integer NOT NULL, head text NOT NULL,
    created_at timestamptz, ended_at timestamptz,
    ready integer NOT NULL, active integer NOT NULL, waiting integer NOT NULL,
    failed integer NOT NULL, unfinished integer NOT NULL,
    budget json NOT NULL, attempts integer NOT NULL, max_attempts integer, deadline timestamptz,
    tokens bigint NOT NULL, usd float NOT NULL,
    hidden_failures json NOT NULL, sealed json NOT NULL, covers json NOT NULL,
    batch_size integer NOT NULL, ranked boolean NOT NULL,
    planning json NOT NULL, consulting text, outage text, outage_since timestamptz,
    token text, blocker json, evaluation json, served_at timestamptz,
    CONSTRAINT missions_status CHECK (status IN ('created', 'running', 'blocked', 'completed', 'failed', 'cancelled')),
    CONSTRAINT missions_outcome CHECK (
        outcome IN ('verified', 'objective_failed', 'task_failed', 'budget_exhausted', 'timed_out', 'cancelled')),
    CONSTRAINT completed_is_verified CHECK ((status = 'completed') = (outcome IS NOT DISTINCT FROM 'verified')),
    CONSTRAINT completed_is_finished CHECK (status <> 'completed' OR unfinished = 0),
    CONSTRAINT ended_has_outcome CHECK ((outcome IS NULL) = (status IN ('created', 'running', 'blocked'))),
    CONSTRAINT ended_has_evaluation CHECK ((outcome IS NULL) = (evaluation IS NULL)),
    CONSTRAINT counts_are_counts CHECK (least(ready, active, waiting, failed, unfinished, attempts) >= 0)
"""
TASKS = f"""
    {OWNER}, id text, PRIMARY KEY (mission_id, id),
    revision integer NOT NULL, position integer NOT NULL, status text NOT NULL, unmet integer NOT NULL,
    priority integer NOT NULL, demand text NOT NULL, not_before timestamptz,
    blocker json, on_fleet boolean NOT NULL, cause text, token text, pool text,
    attempts integer NOT NULL, failures integer NOT NULL, losses integer NOT NULL, repeats integer NOT NULL,
    last_failure text, failed_token text, stopped_by text, notes json NOT NULL,
    approved text, in_doubt boolean NOT NULL, passed_token text, fingerprint text, outputs json NOT NULL,
    CONSTRAINT tasks_status CHECK (status IN ('pending', 'ready', 'blocked', 'claimed', 'done', 'failed', 'cancelled')),
    CONSTRAINT done_has_passed CHECK (status <> 'done' OR passed_token IS NOT NULL),
    CONSTRAINT claimed_has_token CHECK (status <> 'claimed' OR token IS NOT NULL),
    CONSTRAINT needs_come_first CHECK (status NOT IN ('ready', 'claimed', 'done') OR unmet = 0),
    CONSTRAINT blocked_has_reason CHECK ((status = 'blocked') = (blocker IS NOT NULL OR cause IS NOT NULL))
"""
ATTEMPTS = f"""
    token text PRIMARY KEY, {OWNER}, task text,
    revision integer NOT NULL, number integer NOT NULL, status text NOT NULL,
    pool text, queue text, batch text, adapter text, authority text, worker text, verifier text,
    claimed_at timestamptz NOT NULL, started_at timestamptz, ended_at timestamptz,
    consumed json NOT NULL, fingerprint text, report json, evidence json NOT NULL,
    lease_until timestamptz, sent_at timestamptz, takes integer NOT NULL,
    CONSTRAINT attempts_status CHECK (status IN (
        'claimed', 'running', 'reported', 'held',
        'passed', 'failed', 'asked', 'lost', 'released', 'fenced', 'deferred', 'consulted')),
    CONSTRAINT verdict_has_verifier CHECK (status NOT IN ('passed', 'failed') OR verifier IS NOT NULL),
    CONSTRAINT running_has_lease CHECK (status <> 'running' OR lease_until IS NOT NULL),
    CONSTRAINT live_or_ended CHECK ((ended_at IS NULL) = (status IN ('claimed', 'running', 'reported', 'held')))
"""
TABLES = {
    "missions": MISSIONS,
    "tasks": TASKS,
    "attempts": ATTEMPTS,
    "requests": f"{OWNER} PRIMARY KEY, request json NOT NULL",
    "steps": f"{OWNER}, revision integer, id text, PRIMARY KEY (mission_id, revision, id), step json NOT NULL",
    "events": f"""{OWNER}, seq integer, PRIMARY KEY (mission_id, seq), type text NOT NULL, version integer NOT NULL,
        at timestamptz NOT NULL, task text, body text NOT NULL, hash text NOT NULL""",
    "artifacts": "sha256 text PRIMARY KEY, size bigint NOT NULL",
    "chunks": """sha256 text REFERENCES mission.artifacts ON DELETE CASCADE, position integer,
        PRIMARY KEY (sha256, position), data bytea NOT NULL""",
    "holdings": f"{OWNER}, sha256 text REFERENCES mission.artifacts, PRIMARY KEY (mission_id, sha256)",
    "logs": """token text REFERENCES mission.attempts ON DELETE CASCADE, position integer,
        PRIMARY KEY (token, position), data bytea NOT NULL""",
    "notices": f"""{OWNER}, seq integer, PRIMARY KEY (mission_id, seq), status text NOT NULL, outcome text,
        revision integer NOT NULL, at timestamptz NOT NULL, due timestamptz NOT NULL, tries integer NOT NULL""",
    "members": """id text PRIMARY KEY, role text NOT NULL, slots integer NOT NULL, contract json, "limit" integer,
        policy json, model json, seen_at timestamptz NOT NULL, present_until timestamptz NOT NULL""",
    "scores": "pool text, adapter text, PRIMARY KEY (pool, adapter), score float NOT NULL, at timestamptz NOT NULL",
}
INDEXES = [
    "INDEX missions_due ON mission.missions (deadline) WHERE outcome IS NULL AND deadline IS NOT NULL",
    "INDEX missions_unplanned ON mission.missions (id) WHERE status = 'created'",
    "INDEX missions_newest ON mission.missions (created_at, id)",
    "INDEX missions_open ON mission.missions (created_at) WHERE outcome IS NULL",
    "INDEX missions_running ON mission.missions (id) WHERE status = 'running'",
    "INDEX tasks_on_fleet ON mission.tasks (demand, mission_id) WHERE on_fleet",
    "INDEX tasks_ready ON mission.tasks (mission_id, demand, priority DESC, position) WHERE status = 'ready'",
    "INDEX attempts_moving ON mission.attempts (status) WHERE status IN ('claimed', 'running', 'reported')",
    "INDEX attempts_of_task ON mission.attempts (mission_id, task)",
    "UNIQUE INDEX attempts_one_live ON mission.attempts (mission_id, task) WHERE ended_at IS NULL",
    "INDEX holdings_of_artifact ON mission.holdings (sha256)",
    "INDEX notices_due ON mission.notices (due)",
]


def upgrade() -> None:
    for name, columns in TABLES.items():
        op.execute(f"CREATE TABLE mission.{name} ({columns})")
    for index in INDEXES:
        op.execute(f"CREATE {index}")
