"""Database roles and their rights, so that Postgres itself keeps a worker from judging its own work.

SQLAlchemy has no expressions for roles, grants or policies, so those statements are text.
"""

import logging
import re
from collections.abc import Iterator, Mapping

from psycopg import Error, sql
from sqlalchemy.exc import DBAPIError
from sqlmodel import column, func, select, table

from mission.domain import events as e
from mission.errors import Refused
from mission.ledger.connection import Ledger

# What follows from any change to a task, whoever made it.
CARRYING = (e.TaskKept, e.TaskRechecked, e.TaskTakenOver)
SETTLING = (*CARRYING, e.GroupJoined, e.EvaluationRequested, e.Evaluated, e.ConsultationRequested)
PLANNING = (e.PlanCommitted, e.PlanProposed, e.GroupExpanded, e.GroupExtended, e.GroupRefused)
JUDGING = (e.TaskVerified, e.TaskAsked, e.ConfirmationAsked, e.Deferred)
DECIDING = (e.PlanApproved, e.PlanRejected, e.Approved, e.Rejected, e.Answered, e.Cancelled)
DISPATCHING = (e.TaskClaimed, e.TaskReleased, e.TaskBlocked, e.TaskUnblocked, e.TaskLost, *SETTLING)

# The events that each role may record.
EVENTS: dict[str, tuple[type[e.Event], ...]] = {
    "worker": (e.TaskStarted, e.TaskMetered, e.TaskReported),
    "scheduler": DISPATCHING,
    # A verdict dispatches what it has made ready, so a verifier is a scheduler too. It also starts scheduled missions.
    "verifier": (e.Created, *JUDGING, e.Consulted, *PLANNING, *DISPATCHING),
    "operator": (e.Created, *PLANNING, *DECIDING, *SETTLING),
}
_LIFECYCLE_GRANTS = ["UPDATE ON missions, tasks", "INSERT, UPDATE ON attempts", "INSERT ON notices, file_sets"]
GRANTS = {
    "worker": [
        "UPDATE (seq, head) ON missions",
        "UPDATE (status, worker, started_at, report, lease_until, sent_at, spending, usage) ON attempts",
        "INSERT ON artifacts, chunks, objects, holdings",
        "INSERT, UPDATE, DELETE ON logs",
        "INSERT, UPDATE ON members",
    ],
    "scheduler": [*_LIFECYCLE_GRANTS, "INSERT, UPDATE, DELETE ON members, notices"],
    "verifier": [
        *_LIFECYCLE_GRANTS,
        "INSERT ON missions, requests, holdings, steps, tasks",
        "INSERT, UPDATE ON members, scores",
        "UPDATE (next_at, lease_until, tries) ON schedules",
        "INSERT, DELETE ON firings",
    ],
    "operator": [
        *_LIFECYCLE_GRANTS,
        "INSERT ON missions, requests, steps, tasks, artifacts, chunks, objects, holdings",
        "DELETE ON missions, artifacts, objects",
        "INSERT, UPDATE ON totals",
        "INSERT, UPDATE, DELETE ON schedules",
        "INSERT, DELETE ON schedule_holdings",
        "SELECT, INSERT, DELETE ON tokens",
    ],
}

_roles = table("pg_roles", column("rolname"), column("rolsuper"), column("rolcreaterole")).c

log = logging.getLogger(__name__)


def _policies(role: str) -> Iterator[tuple[str, str, str]]:
    """Yield each row security policy that limits a role's writes: its table, its command and its condition."""
    yield "events", "INSERT", f"WITH CHECK (type IN ({', '.join(repr(event.type) for event in EVENTS[role])}))"
    if role == "worker":
        allowed = "status IN ('running', 'reported') OR (status = 'claimed' AND batch IS NOT NULL)"
        yield "attempts", "UPDATE", f"USING (status IN ('claimed', 'running')) WITH CHECK ({allowed})"
    elif role != "verifier":
        yield "attempts", "UPDATE", "USING (true) WITH CHECK (status <> 'passed')"
        yield "attempts", "INSERT", "WITH CHECK (status <> 'passed')"
    if role != "verifier":
        yield "missions", "UPDATE", "USING (true) WITH CHECK (status <> 'completed')"
        yield "missions", "INSERT", "WITH CHECK (status <> 'completed')"
    yield "members", "INSERT", f"WITH CHECK (role = '{role}')"
    yield "members", "UPDATE", f"USING (role = '{role}')"


def install(ledger: Ledger, passwords: Mapping[str, str]) -> bool:
    """Make the roles and set their rights. Return False if they are missing and this login may not make roles.

    A role can log in only once it has been given a password.
    """
    with ledger.transaction() as session:
        session.lock("migration")
        existing = session.exec(select(_roles.rolname)).all()
        able = select(_roles.rolsuper | _roles.rolcreaterole).where(_roles.rolname == func.current_user())
        absent = [role for role in EVENTS if f"mission_{role}" not in existing]
        if absent and not session.scalar(able):
            return False
        for role in absent:
            # Roles belong to the whole server, so another database's migration may be making this one too.
            caught = "EXCEPTION WHEN duplicate_object OR unique_violation THEN NULL"
            session.driver.execute(f"DO $$ BEGIN CREATE ROLE mission_{role}; {caught}; END $$")
        session.driver.execute("; ".join(_statements()))
    try:
        _set_passwords(ledger, passwords, hashed=True)
    except Refused as refusal:
        if not re.search("plain ?text", str(refusal), re.IGNORECASE):
            raise
        log.warning("this Postgres takes no hashed password, so they are sent as they are; its log may hold them")
        _set_passwords(ledger, passwords, hashed=False)
    return True


def _set_passwords(ledger: Ledger, passwords: Mapping[str, str], hashed: bool) -> None:
    """Let roles log in. This has a transaction of its own, as a server may refuse a password only at the commit."""
    try:
        with ledger.transaction() as session:
            session.lock("migration")
            for role, password in passwords.items():
                name = f"mission_{role}"
                if hashed:
                    # So that the server's log never holds the password.
                    encrypt = session.driver.pgconn.encrypt_password
                    password = encrypt(password.encode(), name.encode(), b"scram-sha-256").decode()
                session.driver.execute(f"ALTER ROLE {name} LOGIN PASSWORD {sql.quote(password)}")
    except (Error, DBAPIError) as raised:
        # Only the first line, as the others may quote the statement.
        reason = str(raised.orig if isinstance(raised, DBAPIError) else raised).partition("\n")[0]
        raise Refused(f"Postgres refuses a role's password: {reason}") from None


def _statements() -> Iterator[str]:
    yield "SET LOCAL search_path = mission"
    # All at once and in the order that work takes them, so that a running fleet waits and doesn't deadlock.
    yield "LOCK TABLE members, missions, attempts, events"
    for name in ("members", "missions", "attempts", "events"):
        yield f"ALTER TABLE {name} ENABLE ROW LEVEL SECURITY"
        yield f"DROP POLICY IF EXISTS granted ON {name}"
        yield f"CREATE POLICY granted ON {name} USING (true)"
    for role, grants in GRANTS.items():
        name = f"mission_{role}"
        yield f"GRANT USAGE ON SCHEMA mission TO {name}"
        yield f"REVOKE ALL ON ALL TABLES IN SCHEMA mission FROM {name}"
        yield f"GRANT SELECT ON ALL TABLES IN SCHEMA mission TO {name}"
        yield f"REVOKE SELECT ON tokens FROM {name}"
        yield from (f"GRANT {grant} TO {name}" for grant in [*grants, "INSERT ON events"])
        for target, command, condition in _policies(role):
            policy = f"{role}_{command.lower()} ON {target}"
            yield f"DROP POLICY IF EXISTS {policy}"
            yield f"CREATE POLICY {policy} AS RESTRICTIVE FOR {command} TO {name} {condition}"
