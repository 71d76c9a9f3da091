"""Leases and live logs, which are not events.

A lease that a crash loses is the same as one that ran out, so taking one need not wait for the disk. Nor does it wait
for any lock: an attempt that another transaction holds is sent again if it is still due.
"""

from mission.domain.rows import AttemptRow
from mission.ledger.connection import LedgerSession
from mission.ledger.unit_of_work import WITH_WORK, Tokens, UnitOfWork
from mission.rules.batching import LARGEST_BATCH
from mission.rules.state import State

TAKE = f"""
    WITH free AS MATERIALIZED (SELECT token FROM {{}} FOR NO KEY UPDATE OF attempts SKIP LOCKED)
    UPDATE mission.attempts a SET {{}} lease_until = clock_timestamp() + make_interval(
        secs => CASE WHEN (SELECT count(*) FROM free) > 1 THEN %(brief)s::float ELSE %(whole)s::float END)
    WHERE token = ANY(ARRAY(SELECT token FROM free)) RETURNING a.token, a.claimed_at, {WITH_WORK}
"""
ONE_MORE = "verifier_epoch = verifier_epoch + 1,"
# `|| ''` keeps the planner to the tokens' index, where it might read every attempt that has the status.
NAMED = "mission.attempts WHERE token = ANY(%(tokens)s::text[]) AND status || ''"
TAKE_BATCH = TAKE.format(f"{NAMED} = 'claimed' AND batch IS NOT NULL AND lease_until IS NULL", "")
TAKE_NAMED = TAKE.format(f"{NAMED} = 'reported' AND (greatest(lease_until, not_before) > now()) IS NOT TRUE", ONE_MORE)
# As `Message.of` has it: no verifier has had it, and it is no consultation.
FRESH = "status = 'reported' AND verifier_epoch = 0"
# Each mission's oldest comes before any mission's second, so a large one keeps no small one waiting.
IN_TURN = f"""
    (SELECT ctid AS place, row_number() OVER (PARTITION BY mission_id ORDER BY sent_at) AS turn
     FROM mission.attempts WHERE {FRESH}) lined_up
    JOIN mission.attempts ON ctid = place WHERE {FRESH} ORDER BY turn, sent_at LIMIT {LARGEST_BATCH}
"""
TAKE_FRESH = TAKE.format(IN_TURN, ONE_MORE)

RENEW = """
    UPDATE mission.attempts SET lease_until = clock_timestamp() + make_interval(secs => %(seconds)s)
    WHERE token = %(token)s AND verifier_epoch = %(take)s
      AND status = CASE WHEN verifier_epoch = 0 THEN 'running' ELSE 'reported' END
"""


def take_batch(connection: LedgerSession, tokens: Tokens, seconds: float) -> list[tuple[State, AttemptRow]]:
    return _take(connection, TAKE_BATCH, tokens, seconds, seconds)


def take_reports(
    connection: LedgerSession, tokens: Tokens | None, seconds: float, brief_seconds: float
) -> list[tuple[State, AttemptRow]]:
    """Those named, or else fresh ones. Where there are several, their lease is the brief one."""
    return _take(connection, TAKE_FRESH if tokens is None else TAKE_NAMED, tokens or {}, seconds, brief_seconds)


def _take(
    connection: LedgerSession, query: str, tokens: Tokens, seconds: float, brief_seconds: float
) -> list[tuple[State, AttemptRow]]:
    """In the order of the message, or else of their claims."""
    order = {token: place for place, token in enumerate(token for own in tokens.values() for token in own)}
    found = connection.again(query, {"tokens": list(order), "whole": seconds, "brief": brief_seconds}).fetchall()
    found.sort(key=lambda row: (order.get(row[0], 0), row[1]))
    unit = UnitOfWork(connection)
    unit.read(row[2] for row in found)
    unit.load_rows(row[2:] for row in found)
    return [(unit.states[mission_id], unit.states[mission_id].attempt(token)) for token, _, mission_id, *_ in found]


def renew(connection: LedgerSession, token: str, take: int, seconds: float) -> bool:
    """Whether the holder still has the attempt. `take` is 0 for its worker, and a verifier's own number after."""
    return connection.execute(RENEW, {"token": token, "take": take, "seconds": seconds}).rowcount == 1
