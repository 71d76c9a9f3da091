"""The only SQL that is tuned by hand: the statements that run for every task.

Any other query is a SQLModel expression in the module that uses it. "Plain: 3x" means that the plain SQLModel form,
built once and prepared, took three times the CPU, with the client's and the server's added up.
"""

from collections.abc import Collection, Sequence

from mission.rules.batching import LARGEST_BATCH

# These statements are planned once, and a plan that was made while a table was nearly empty has to serve when it is
# large. A plain index scan also marks the entries of dead rows for the next to skip, which a bitmap scan never does.
PLANNER_SETTINGS = """
    SET LOCAL plan_cache_mode = force_generic_plan; SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off
"""

# Reading a unit of work. A row comes as one JSON text, which is quick to load. Plain: 3x.
READ_MISSIONS = "SELECT to_json(m)::text, clock_timestamp() FROM mission.missions m WHERE id = ANY(%s::text[])"
# All lock in one order, so that no two wait for each other. The clock is read outside the subquery, after any wait
# for the lock, so a mission's events never go back in time.
LOCK_MISSIONS = """
    SELECT to_json(m)::text, clock_timestamp()
    FROM (SELECT * FROM mission.missions WHERE id = ANY(%s::text[]) ORDER BY id FOR NO KEY UPDATE) m
"""
_TASK = "(SELECT to_json(t)::text FROM mission.tasks t WHERE mission_id = a.mission_id AND id = a.task)"
_STEP = (
    "(SELECT step::text FROM mission.steps WHERE mission_id = a.mission_id AND revision = a.revision AND id = a.task)"
)
# These, and the leases below, give `UnitOfWork.load_rows` a mission's id, an attempt, a task and a step.
_WITH_WORK = f"a.mission_id, to_json(a)::text, {_TASK}, {_STEP}"
_LOCKED = "(SELECT * FROM mission.attempts WHERE token = ANY(%s::text[]) FOR NO KEY UPDATE) a"
# Plain: 3x for one attempt, 1.8x for 64.
LOCK_ATTEMPTS = f"SELECT a.mission_id, to_json(a)::text, NULL, NULL FROM {_LOCKED}"
LOCK_ATTEMPTS_WITH_WORK = f"SELECT {_WITH_WORK} FROM {_LOCKED}"
# One lookup for each name, as `id = ANY(...)` reads the whole mission. Plain: 20x for one task of 10,000.
READ_WORK = f"""
    SELECT a.mission_id, NULL, CASE WHEN wants_row THEN {_TASK} END, CASE WHEN wants_step THEN {_STEP} END
    FROM json_to_recordset(%s::json) a (mission_id text, revision int, task text, wants_row bool, wants_step bool)
"""
_NAMED = "(SELECT %s::text AS mission_id, %s::int AS revision, unnest(%s::text[]) AS task) a"
READ_TASKS = f"SELECT {_TASK} FROM {_NAMED}"
READ_STEPS = f"SELECT {_STEP} FROM {_NAMED}"
# Read in binary, where SQLAlchemy asks for hexadecimal. Plain: 2.8x.
READ_CHUNKS = "SELECT data FROM mission.chunks WHERE sha256 = %s AND position >= %s ORDER BY position LIMIT %s"
# Sent in binary, where SQLAlchemy would have an array of bytes written out as text.
ADD_CHUNKS = """
    INSERT INTO mission.chunks SELECT * FROM unnest(%s::text[], %s::int[], %b::bytea[]) ON CONFLICT DO NOTHING
"""

# Writing a unit of work: one statement, with one JSON parameter for each table. Plain: 2.6x for one task, 2.9x for 64.

# For each table, a row's key in the parameter, and how the rows with those keys are found. Tasks are found one by one,
# as in READ_WORK. They can't move meanwhile, as only the mission's lock lets one be written.
_UPDATE_KEYS = {
    "missions": ("t.id", "id = ANY(%s::text[])"),
    "attempts": ("t.token", "token = ANY(%s::text[])"),
    "tasks": (
        "t.mission_id || ' ' || t.id",
        """ctid = ANY(ARRAY(SELECT (
            SELECT ctid FROM mission.tasks WHERE mission_id = split_part(name, ' ', 1) AND id = split_part(name, ' ', 2)
        ) FROM unnest(%s::text[]) name))""",
    ),
}


def insert_rows(table: str, columns: Sequence[str], documents: Collection[str]) -> str:
    """Build an INSERT whose parameter is an array of rows."""
    rows = f"SELECT {_values(columns, documents)} FROM jsonb_populate_recordset(NULL::mission.{table}, %s::jsonb) r"
    return f"INSERT INTO mission.{table} ({', '.join(columns)}) {rows}"


def update_rows(table: str, columns: Sequence[str], documents: Collection[str]) -> str:
    """Build an UPDATE whose parameters are an object of rows by key, and the keys."""
    key, chosen = _UPDATE_KEYS[table]
    # Each row looks its own values up. A join would leave the planner a way to read the whole mission.
    row = f"jsonb_populate_record(NULL::mission.{table}, %s::jsonb -> ({key})) r"
    values = f"SELECT {_values(columns, documents)} FROM {row}"
    return f"UPDATE mission.{table} t SET ({', '.join(columns)}) = ({values}) WHERE {chosen}"


def combine(statements: Sequence[str]) -> str:
    """Join statements into one, in which they run in no set order."""
    *first, last = statements
    return "WITH " * bool(first) + ", ".join(f"w{n} AS ({each})" for n, each in enumerate(first)) + f" {last}"


def _values(columns: Sequence[str], documents: Collection[str]) -> str:
    # A document travels as a string, since `jsonb` refuses the NUL that it may hold.
    return ", ".join(f"(r.{name} #>> '{{}}')::json" if name in documents else f"r.{name}" for name in columns)


# Taking leases. One statement leases attempts and reads their tasks and steps. Plain: 3x for one, 2.2x for 64.
_LEASE = f"""
    WITH {{before}} free AS MATERIALIZED (SELECT token FROM {{chosen}} FOR NO KEY UPDATE OF attempts SKIP LOCKED)
    UPDATE mission.attempts a SET {{changes}} lease_until = clock_timestamp() + make_interval(
        secs => CASE WHEN (SELECT count(*) FROM free) > 1 THEN %(brief)s::float ELSE %(whole)s::float END)
    WHERE token = ANY(ARRAY(SELECT token FROM free)) RETURNING a.token, a.claimed_at, {{waiting}}, {_WITH_WORK}
"""
# `|| ''` keeps the planner to the tokens' index, where it might read every attempt that has the status.
_OF_BATCH = """mission.attempts WHERE token = ANY(%(tokens)s::text[])
    AND status || '' = 'claimed' AND batch IS NOT NULL AND lease_until IS NULL"""
LEASE_BATCH = _LEASE.format(before="", chosen=_OF_BATCH, changes="", waiting="0")
# Only a scheduler ends a lease that has run out, as only it knows whether the holder had a chance to renew it.
_DUE = "lease_until IS NULL AND (not_before > now()) IS NOT TRUE"
# As for work: priority, then the mission with the fewest under way, then the longest unserved. A report's `turn` counts
# those of its mission that verifiers hold, or will take before it.
_LINE = f"""
    lined_up AS MATERIALIZED (
        SELECT place, fresh, row_number() OVER (ORDER BY priority DESC, turn, since) AS rank FROM (
            SELECT ctid AS place, verifier_epoch = 0 AS fresh, priority, {_DUE} AS due,
                   row_number() OVER (PARTITION BY mission_id ORDER BY {_DUE}, priority DESC, sent_at) AS turn,
                   CASE WHEN verifier_epoch = 0 THEN sent_at
                        ELSE greatest(sent_at, (SELECT judged_at FROM mission.missions WHERE id = r.mission_id))
                   END AS since
            FROM mission.attempts r
            WHERE status = 'reported' AND mission_id <> ALL(%(left)s::text[]) AND (not_before > now()) IS NOT TRUE
              AND (requires IS NULL OR string_to_array(requires, ' ') <@ %(capabilities)s::text[])
        ) reports WHERE due
    ), head AS MATERIALIZED (SELECT fresh FROM lined_up WHERE rank = 1),
"""
# A fresh report is taken with other fresh ones. Any other may be slow, and is taken alone.
_FIRST_IN_LINE = f"""
    lined_up JOIN mission.attempts ON ctid = place
    WHERE status || '' = 'reported' AND {_DUE} AND (verifier_epoch = 0) = (SELECT fresh FROM head)
    ORDER BY rank LIMIT (SELECT CASE WHEN bool_or(fresh) THEN {LARGEST_BATCH} ELSE 1 END FROM head)
"""
LEASE_REPORTS = _LEASE.format(
    before=_LINE,
    chosen=_FIRST_IN_LINE,
    changes="verifier_epoch = verifier_epoch + 1,",
    waiting="(SELECT count(*) FROM lined_up)",
)

# Dispatch, which follows every verdict. Plain, for its lock: 3.7x.
TRY_LOCK = "SELECT pg_try_advisory_xact_lock(%s, %s)"
# The documents come as text, so that their parsing can be cached. Plain: 4x.
MEMBERS = """
    SELECT id, role, slots, "limit", contract::text, policy::text, model::text, capabilities::text,
           seen_at, present_until > now(), fault
    FROM mission.members ORDER BY id
"""
# Plain: 2.4x.
SLOTS_IN_USE = """
    SELECT pool, queue, count(DISTINCT coalesce(batch, token)) FROM mission.attempts
    WHERE status IN ('claimed', 'running') GROUP BY pool, queue
"""
# The recursion steps from one distinct demand to the next, so a mission's cost doesn't grow with its backlog.
# Plain, with a window function: 16x for 10,000 ready tasks.
CANDIDATES = f"""
    WITH RECURSIVE able AS (
        SELECT id, active, coalesce(served_at, created_at) AS since, served_at IS NOT NULL AS served, batch_size,
               ranked, least(ready, {LARGEST_BATCH}) AS fills
        FROM mission.missions
        WHERE status = 'running' AND ready > 0 AND consulting IS NULL
          AND (max_attempts IS NULL OR attempts < max_attempts)
    ), lined_up AS (
        SELECT *, count(*) OVER ahead AS place, sum(fills) OVER ahead AS filled FROM able
        WINDOW ahead AS (PARTITION BY ranked ORDER BY active, since ROWS UNBOUNDED PRECEDING)
    ), kinds AS (
        SELECT id, active, since, served, batch_size,
               (SELECT min(demand) FROM mission.tasks WHERE mission_id = m.id AND status = 'ready') AS demand
        FROM lined_up m
        WHERE ranked OR (place > %(missions)s::int AND filled > %(most)s::int * {LARGEST_BATCH}) IS NOT TRUE
      UNION ALL
        SELECT k.id, k.active, k.since, k.served, k.batch_size,
               (SELECT min(demand) FROM mission.tasks
                WHERE mission_id = k.id AND status = 'ready' AND demand > k.demand)
        FROM kinds k WHERE k.demand IS NOT NULL
    )
    SELECT k.id, k.demand, (
        SELECT coalesce(json_agg(json_build_array(id, batchable, priority, position)), '[]') FROM (
            SELECT id, batchable, priority, position FROM mission.tasks
            WHERE mission_id = k.id AND demand = k.demand AND status = 'ready'
              AND (not_before IS NULL OR not_before <= clock_timestamp())
            ORDER BY priority DESC, position LIMIT %(most)s::int * greatest(k.batch_size, 1)
        ) t
    ), k.active, k.since, k.served, k.batch_size
    FROM kinds k WHERE k.demand IS NOT NULL
"""
