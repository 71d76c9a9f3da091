"""The counts behind the metrics. They come from the ledger, so any number of dashboards give the same ones."""

from typing import NamedTuple

from mission.ledger.connection import LedgerSession

BOUNDS_SECONDS = [0.01, 0.05, 0.25, 1.0, 5.0, 30.0, 120.0, 600.0, 3600.0, 86400.0]
# What is timed: the table, the two ends, and which rows count.
SPANS = {
    "queue": ("attempts", "claimed_at", "started_at", "task IS NOT NULL"),
    "attempt": ("attempts", "claimed_at", "ended_at", "task IS NOT NULL AND status IN ('passed', 'failed')"),
    "duration": ("missions", "created_at", "ended_at", "true"),
}
BACKLOG = """
    SELECT coalesce(sum(ready), 0), coalesce(sum(waiting), 0),
           coalesce(sum(unfinished - ready - waiting - active - failed), 0)
    FROM mission.missions WHERE outcome IS NULL
"""


class Spread(NamedTuple):
    # How many took no longer than each bound, and then how many there are.
    within: list[int]
    seconds: float


def allow_scans(connection: LedgerSession) -> None:
    connection.execute("SET LOCAL enable_seqscan = on")


def task_counts(connection: LedgerSession) -> dict[str, int]:
    return dict(zip(("ready", "blocked", "pending"), connection.execute(BACKLOG).fetchall()[0], strict=True))


def attempt_counts(connection: LedgerSession) -> dict[str, int]:
    query = "SELECT status, count(*) FROM mission.attempts WHERE task IS NOT NULL GROUP BY status"
    return dict(connection.execute(query).fetchall())


def mission_counts(connection: LedgerSession) -> dict[str, int]:
    """By outcome, or by status until there is one."""
    query = "SELECT coalesce(outcome, status), count(*) FROM mission.missions GROUP BY 1"
    return dict(connection.execute(query).fetchall())


def unsent_notices(connection: LedgerSession) -> int:
    return int(connection.execute("SELECT count(*) FROM mission.notices WHERE tries > 0").fetchall()[0][0])


def histogram(connection: LedgerSession, span: str) -> Spread:
    table, start, end, counted = SPANS[span]
    counts = ", ".join(f"count(*) FILTER (WHERE took <= {bound}::float)" for bound in BOUNDS_SECONDS)
    rows = f"SELECT date_part('epoch', {end} - {start}) AS took FROM mission.{table} WHERE {counted}"
    ((*within, total),) = connection.execute(f"SELECT {counts}, count(took), sum(took) FROM ({rows}) t").fetchall()
    return Spread(within, total or 0)
