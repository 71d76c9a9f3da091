"""What the pages ask of the ledger. No task or attempt is read that a page has no room for."""

from typing import NamedTuple

from mission.domain import events as e
from mission.domain.events import StoredEvent
from mission.domain.records import Blob
from mission.domain.rows import AttemptRow, MissionRow
from mission.ledger.connection import LedgerSession, column, records, value

LARGEST_EVENT_READ = 2**21

MISSIONS = """
    SELECT * FROM mission.missions
    WHERE (starts_with(id, lower(%(text)s)) OR strpos(lower(objective), lower(%(text)s)) > 0)
      AND %(status)s IN ('', status)
      AND (created_at, id) < (
          coalesce((SELECT created_at FROM mission.missions WHERE id = %(before)s), 'infinity'), %(before)s)
    ORDER BY created_at DESC, id DESC LIMIT %(most)s
"""
# The document is searched as text, since Postgres won't look inside one that holds a NUL.
WAITING = """
    SELECT id FROM mission.missions
    WHERE outcome IS NULL AND (waiting > 0 OR blocker IS NOT NULL OR strpos(planning::text, '"proposal"') > 0)
    ORDER BY created_at LIMIT %s
"""
# A claimed task is shown as its attempt stands.
SHOWN = """
    SELECT t.*, coalesce((SELECT status FROM mission.attempts WHERE t.status = 'claimed' AND token = t.token),
                         t.status) AS shown
    FROM mission.tasks t WHERE mission_id = %(mission)s AND revision = %(revision)s
"""
KINDS = f"""
    SELECT regexp_replace(id, '[_.-]*[0-9].*', '*'), shown, count(*) FROM ({SHOWN}) t
    GROUP BY 1, 2 ORDER BY min(position)
"""
TASKS = f"""
    SELECT id, shown, attempts, pool, cause FROM ({SHOWN}) t
    WHERE strpos(lower(id), lower(%(text)s)) > 0 AND %(status)s IN ('', shown)
    ORDER BY status = 'failed' DESC, blocker IS NOT NULL DESC, status = 'claimed' DESC, status = 'done', position
    OFFSET %(skip)s LIMIT %(most)s
"""
WITH_BLOCKERS = "SELECT id FROM mission.tasks WHERE mission_id = %s AND blocker IS NOT NULL ORDER BY on_fleet LIMIT %s"
# A mission's latest attempts are found from its latest events, which are in order.
LATEST_TASKS = f"""
    SELECT task FROM mission.events WHERE mission_id = %s AND type = '{e.TaskClaimed.type}' ORDER BY seq DESC LIMIT %s
"""
LATEST_ATTEMPTS = """
    SELECT * FROM mission.attempts WHERE mission_id = %s AND task = ANY(%s::text[]) AND status <> 'released'
    ORDER BY claimed_at DESC LIMIT %s
"""
REVISING = f"""
    SELECT seq, type, version, at, task, CASE WHEN octet_length(body) < {LARGEST_EVENT_READ} THEN body ELSE '' END, hash
    FROM mission.events WHERE mission_id = %s AND type = ANY(%s::text[]) ORDER BY seq
"""
HELD = """
    SELECT size FROM mission.holdings JOIN mission.artifacts USING (sha256) WHERE mission_id = %s AND sha256 = %s
"""


class Listed(NamedTuple):
    id: str
    status: str
    attempts: int
    pool: str | None
    cause: str | None


def missions(
    connection: LedgerSession, most: int, text: str = "", status: str = "", before: str = ""
) -> list[MissionRow]:
    """Newest first, from the one after `before`, so that a page stays put while missions arrive."""
    found = records(connection, MISSIONS, {"text": text, "status": status, "before": before, "most": most})
    return list(map(MissionRow.model_validate, found))


def waiting_missions(connection: LedgerSession, most: int) -> list[str]:
    return column(connection, WAITING, [most])


def blocked_task_ids(connection: LedgerSession, mission: MissionRow, most: int) -> list[str]:
    """Those that wait for a person's word come first."""
    return column(connection, WITH_BLOCKERS, [mission.id, most]) if mission.waiting else []


def task_counts_by_group(connection: LedgerSession, mission: MissionRow) -> dict[str, dict[str, int]]:
    """How many tasks are in each state, for each name up to its first digit."""
    found: dict[str, dict[str, int]] = {}
    for kind, status, count in connection.execute(KINDS, {"mission": mission.id, "revision": mission.revision}):
        found.setdefault(kind, {})[status] = count
    return found


def tasks(connection: LedgerSession, mission: MissionRow, text: str, status: str, skip: int, most: int) -> list[Listed]:
    """What has failed, waits or is under way comes first."""
    given = {"mission": mission.id, "revision": mission.revision, "text": text, "status": status}
    return [Listed(*row) for row in connection.execute(TASKS, given | {"skip": skip, "most": most})]


def latest_attempts(connection: LedgerSession, mission_id: str, most: int) -> list[AttemptRow]:
    names = column(connection, LATEST_TASKS, [mission_id, most])
    return list(map(AttemptRow.model_validate, records(connection, LATEST_ATTEMPTS, [mission_id, names, most])))


def revision_events(connection: LedgerSession, mission_id: str) -> list[StoredEvent]:
    """The events that begin, carry work into and end each revision. A very large one comes without its body."""
    types = [e.PlanCommitted.type, e.TaskKept.type, e.Evaluated.type]
    return [StoredEvent(*row) for row in connection.execute(REVISING, [mission_id, types])]


def find_artifact(connection: LedgerSession, mission_id: str, sha256: str) -> Blob | None:
    size = value(connection, HELD, [mission_id, sha256])
    return None if size is None else Blob(sha256=sha256, size=size)
