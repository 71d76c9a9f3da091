"""The ledger's SQL, said again for the rows in memory. This is the only part of the roles' decisions that is a copy.

Each query names the real one, with which `shadow.py` compares it. Attempts are kept by token, tasks by mission and id,
and steps by mission, revision and id.
"""

import json
from collections import Counter
from datetime import timedelta
from types import SimpleNamespace

from mission.domain.events import DECIDING, StoredEvent
from mission.domain.rows import AttemptRow, MissionRow, TaskRow
from mission.domain.values import grouped
from mission.ledger import hot_path, leases, membership, reuse_index, schedules, scheduling, schema_version
from mission.ledger import unit_of_work as units
from mission.ledger.bulk_writer import BulkWriter
from mission.ledger.columns import format_demand
from mission.ledger.row_loader import KEYS, SqlRowLoader
from mission.ledger.sql_session import LedgerSession
from mission.rules import reuse
from mission.rules.batching import LARGEST_BATCH
from tests.support.memory_mission import results_of
from tests.support.simulation.workload import STORE

# What `stand_ins` replaces: a module, a name in it, and the query. And the queries for statements of the hot path.
FUNCTIONS, STATEMENTS = [], {}


def mirrors(real):
    def declare(query):
        query.real = real
        return query

    return declare


def replaces(module):
    """Have a query stand in for the module's function of the same name."""

    def declare(query):
        FUNCTIONS.append((module, query.__name__, query))
        return mirrors(getattr(module, query.__name__))(query)

    return declare


def answers(statement):
    return lambda query: STATEMENTS.setdefault(statement, query)


def stand_ins():
    """Yield each module, name and value that puts the product on a MemoryLedger."""
    for module, name, query in FUNCTIONS:
        yield module, name, lambda session, *given, query=query, **named: session.ask(query, *given, **named)
    yield units, "SqlRowLoader", MemoryRowLoader
    yield units, "BulkWriter", MemoryWriter
    yield units, "parse_step", lambda step: step


@mirrors(lambda session, statement, parameters: session.exec_tuned(statement, parameters).fetchall())
def exec_tuned(session, statement, parameters):
    given = parameters or ()
    return (
        STATEMENTS[statement](session, **given) if isinstance(given, dict) else STATEMENTS[statement](session, *given)
    )


@mirrors(LedgerSession.lock)
def lock(session, name):
    session.take_locks(name)


@mirrors(LedgerSession.try_lock)
def try_lock(session, name):
    return session.is_free(name) and not session.take_locks(name)


def _attempts(session, *statuses):
    return [each for each in session.rows("attempts").values() if each.status in statuses]


def _owner(session, attempt):
    return session.rows("owners")[attempt.token]


def _tasks(session, mission_id):
    return [task for (owner, _), task in session.rows("tasks").items() if owner == mission_id]


def _is_leased(session, attempt):
    return any(time and time > session.now for time in (attempt.lease_until, attempt.not_before))


# A unit of work


@answers(hot_path.READ_MISSIONS)
def _read_missions(session, ids):
    return [(session.rows("missions")[each], session.clock()) for each in sorted(ids)]


@answers(hot_path.LOCK_MISSIONS)
def _lock_missions(session, ids):
    # Whatever led a role to want these locks may be long out of date when it gets them.
    session.ledger.may_strike("lock" if session.process.role == "scheduler" else "idle")
    session.ledger.kernel.sleep(0)
    for each in sorted(ids):
        session.take_locks(each)
    return _read_missions(session, ids)


@answers(hot_path.LOCK_ATTEMPTS)
def _lock_attempts(session, tokens):
    return [(*row[:2], None, None) for row in _lock_attempts_with_work(session, tokens)]


@answers(hot_path.LOCK_ATTEMPTS_WITH_WORK)
def _lock_attempts_with_work(session, tokens):
    def lockable():
        # Row security lets a worker lock only what it may write.
        found = map(session.rows("attempts").get, tokens)
        return [each for each in found if session.process.role != "worker" or each.status in ("claimed", "running")]

    session.take_locks(*(each.token for each in lockable()))
    return [_with_work(session, each) for each in lockable()]


def _with_work(session, attempt):
    owner, name = _owner(session, attempt), attempt.task
    step = session.rows("steps").get((owner, attempt.revision, name))
    return owner, attempt, session.rows("tasks").get((owner, name)), step


@answers(hot_path.READ_WORK)
def _read_work(session, wanted):
    def read(mission_id, revision, task, wants_row, wants_step):
        row, step = (
            session.rows("tasks").get((mission_id, task)),
            session.rows("steps").get((mission_id, revision, task)),
        )
        return mission_id, None, row if wants_row else None, step if wants_step else None

    return [read(**each) for each in json.loads(wanted)]


@mirrors(lambda session, mission, what, *given: getattr(SqlRowLoader(session, mission.model_dump_json()), what)(*given))
def load(session, mission, what, which=None):
    match what:
        case "request":
            return session.rows("requests")[mission.id]
        case "steps":
            keys = ((mission.id, mission.revision, name) for name in which)
            return list(filter(None, map(session.rows("steps").get, keys)))
        case "tasks" if which is not None:
            return list(filter(None, (session.rows("tasks").get((mission.id, name)) for name in which)))
        case "tasks_but_done_of":
            return [
                task for task in _tasks(session, mission.id) if task.status != "done" or task.member_of not in which
            ]
        case "tasks" | "members":
            return [task for task in _tasks(session, mission.id) if which in (None, task.member_of)]
        case "file_sets":
            stored = session.rows("file_sets")
            return {name: stored[mission.id, name] for name in which if (mission.id, name) in stored}
        case "decision_entries":
            entries = (session.rows("events")[mission.id, seq + 1] for seq in range(mission.seq))
            return [_without_tasks(entry) for entry in entries if entry.type in DECIDING]
    found = session.rows("attempts")
    found = filter(None, map(found.get, which)) if which else (each for each in found.values() if not each.ended_at)
    return [each for each in found if _owner(session, each) == mission.id]


def _without_tasks(entry):
    start, has_tasks, _ = entry.body.partition(',"tasks":[')
    return entry._replace(body=f"{start}{has_tasks}]}}") if has_tasks else entry


@mirrors(lambda session, mission, group: list(SqlRowLoader(session, mission.model_dump_json()).member_results(group)))
def load_results(session, mission, group):
    return results_of((task for task in _tasks(session, mission.id) if task.member_of == group), mission.revision)


class MemoryRowLoader(SqlRowLoader):
    """It is given rows, where the real one is given their JSON."""

    def load(self, kind, row):
        self._as_read[kind].setdefault(getattr(row, KEYS[kind]), tuple(row.__dict__.values()))
        return row.model_copy()

    def _rows(self, *what):
        return [self.load(type(row), row) for row in self._session.ask(load, self.mission, *what)]

    def request(self):
        return self._session.ask(load, self.mission, "request")

    def steps(self, names):
        return self._session.ask(load, self.mission, "steps", names)

    def tasks(self, names):
        return self._rows("tasks", names)

    def members(self, group):
        return self._rows("members", group)

    def tasks_but_done_of(self, groups):
        return self._rows("tasks_but_done_of", list(groups))

    def member_results(self, group):
        return self._session.ask(load_results, self.mission, group)

    def attempts(self, tokens):
        return self._rows("attempts", tokens)

    def live_attempts(self):
        return self._rows("live_attempts")

    def file_sets(self, names):
        return self._session.ask(load, self.mission, "file_sets", list(names))

    def decision_entries(self):
        return self._session.ask(load, self.mission, "decision_entries")

    def read_artifact(self, blob):
        return STORE[blob]

    def expect_long_work(self):
        pass


class MemoryWriter:
    def __init__(self, session):
        self._session, self._writes = session, []

    def insert(self, table, rows):
        self._writes.append((BulkWriter.insert, table, list(rows)))

    def update(self, table, changes):
        self._writes.append((BulkWriter.update, table, changes))

    def flush(self):
        if writes := [each for each in self._writes if each[2]]:
            self._session.ask(write, writes)
        self._writes = []


def _write_tables(session, writes):
    writer = BulkWriter(session)
    for method, table, rows in writes:
        method(writer, table, rows)
    writer.flush()


@mirrors(_write_tables)
def write(session, writes):
    updates = [(table.__table__.name, rows) for method, table, rows in writes if method is BulkWriter.update]
    session.take_locks(*(key for table, rows in updates if table == "attempts" for key, _, _ in rows))
    for table, rows in updates:
        # One statement sets the same columns in all of its rows.
        columns = {column for _, _, changed in rows for column in changed}
        for key, row, _ in rows:
            assert table == "attempts" or session.ledger.locks.get(key.split()[0]) is session, f"{key} is not locked"
            values = {column: getattr(row, column) for column in columns}
            session.update(table, tuple(key.split()) if table == "tasks" else key, **values)
    for method, table, rows in writes:
        for owner, values in rows if method is BulkWriter.insert else ():
            _insert(session, table.__table__.name, owner, values)


def _insert(session, table, owner, values):
    match table:
        case "requests":
            key, row = owner, values["request"]
        case "steps":
            key, row = (owner, values["revision"], values["id"]), values["step"]
        case "file_sets":
            key, row = (owner, values["name"]), values["files"]
        case "tasks":
            key, row = (owner, values["id"]), TaskRow.model_construct(**values)
        case "attempts":
            key, row = values["token"], AttemptRow.model_construct(**values)
            session.put("owners", key, owner)
        case "events":
            key, row = (owner, values["seq"]), StoredEvent(**values)
        case _:
            key, row = (owner, values["seq"]), values
    assert key not in session.ledger.tables[table], f"the {table} table has {key} already"
    session.put(table, key, row)


@replaces(units)
def reserve_mission(session, mission_id, key):
    session.put("missions", mission_id, MissionRow(id=mission_id, key=key))
    return mission_id


# Leases


def _lease(session, attempts, whole, brief, epochs=0, most=None, waiting=0):
    free = [each for each in attempts if session.is_free(each.token)][:most]
    until = session.clock() + timedelta(seconds=brief if free[1:] else whole)
    for each in free:
        session.update("attempts", each.token, lease_until=until, verifier_epoch=each.verifier_epoch + epochs)
        session.put("holders", (each.token, each.verifier_epoch + epochs, session.process), True)
    leased = session.rows("attempts")
    return [(each.token, each.claimed_at, waiting, *_with_work(session, leased[each.token])) for each in free]


@answers(hot_path.LEASE_BATCH)
def _lease_batch(session, tokens, whole, brief):
    named = (each for each in _attempts(session, "claimed") if each.token in tokens)
    return _lease(session, [each for each in named if each.batch and not each.lease_until], whole, brief)


@answers(hot_path.LEASE_REPORTS)
def _lease_reports(session, capabilities, left, whole, brief):
    reports = [each for each in _attempts(session, "reported") if {*(each.requires or "").split()} <= {*capabilities}]
    reports = [each for each in reports if not (each.not_before and each.not_before > session.now)]
    reports.sort(key=lambda a: (not a.lease_until, -a.priority, a.sent_at, a.token not in session.wins_ties))
    places = []
    for owner, own in grouped((_owner(session, each), each) for each in reports).items():
        judged_at = session.rows("missions")[owner].judged_at
        for turn, each in enumerate(own if owner not in left else ()):
            since = max(each.sent_at, judged_at) if each.verifier_epoch and judged_at else each.sent_at
            places.append(((-each.priority, turn, since, each.token not in session.wins_ties), each))
    line = [each for _, each in sorted(places, key=lambda pair: pair[0]) if not each.lease_until]
    fresh = bool(line) and not line[0].verifier_epoch
    alike = [each for each in line if fresh != bool(each.verifier_epoch)]
    return _lease(session, alike, whole, brief, epochs=1, most=LARGEST_BATCH if fresh else 1, waiting=len(line))


@replaces(scheduling)
def end_verifier_leases(session, tokens):
    for each in _attempts(session, "reported"):
        if (
            each.token in tokens
            and each.lease_until
            and each.lease_until <= session.now
            and session.is_free(each.token)
        ):
            session.update("attempts", each.token, lease_until=None)


@replaces(leases)
def renew(session, token, epoch, seconds):
    def is_held():
        attempt = session.rows("attempts")[token]
        return (attempt.verifier_epoch, attempt.status) == (epoch, "reported" if epoch else "running")

    if is_held():
        session.take_locks(token)
    return is_held() and bool(
        session.update("attempts", token, lease_until=session.clock() + timedelta(seconds=seconds))
    )


# The scheduler


@answers(hot_path.SLOTS_IN_USE)
def slots_in_use(session):
    slots = {(each.pool, each.queue, each.batch or each.token) for each in _attempts(session, "claimed", "running")}
    return sorted((*place, count) for place, count in Counter(slot[:2] for slot in slots).items())


@answers(hot_path.CANDIDATES)
def _candidates(session, most, missions):
    running = (each for each in session.rows("missions").values() if each.status == "running" and each.ready)
    able = [each for each in running if not each.consulting and not each.attempts_spent]
    found, place, filled = [], 0, 0
    for mission in sorted(able, key=lambda each: (each.active, each.served_at or each.created_at)):
        if not mission.ranked:
            place, filled = place + 1, filled + min(mission.ready, LARGEST_BATCH)
            if missions is not None and place > missions and filled > most * LARGEST_BATCH:
                continue
        key = (mission.active, mission.served_at or mission.created_at, bool(mission.served_at), mission.batch_size)
        ready = [task for task in _tasks(session, mission.id) if task.status == "ready"]
        ready.sort(key=lambda task: (-task.priority, task.position))
        for demand, tasks in grouped((task.demand, task) for task in ready).items():
            due = [[t.id, t.batchable, t.priority, t.position] for t in tasks if t.is_due(session.clock())]
            found.append((mission.id, format_demand(demand), due[: most * max(mission.batch_size, 1)], *key))
    return found


@replaces(scheduling)
def any_running(session):
    return any(mission.status == "running" for mission in session.rows("missions").values())


class InFlightAttempt(scheduling.InFlightAttempt):
    def __hash__(self):
        """Keep a set of these in the same order in every run."""
        return int(self.token[:12], 16)


@replaces(scheduling)
def in_flight_attempts(session):
    def describe(attempt):
        owner, _, task, _ = _with_work(session, attempt)
        derived = {
            "mission_id": owner,
            "demand": task.demand if attempt.status == "claimed" else None,
            "sent_seconds_ago": (session.now - attempt.sent_at).total_seconds(),
            "leased": _is_leased(session, attempt),
        }
        return InFlightAttempt(*map((attempt.__dict__ | derived).__getitem__, InFlightAttempt._fields))

    return list(map(describe, sorted(_attempts(session, *scheduling.IN_FLIGHT), key=lambda each: each.sent_at)))


def _on_fleet(session):
    return sorted((pair for pair in session.rows("tasks").items() if pair[1].on_fleet), key=lambda pair: pair[0])


@replaces(scheduling)
def blocked_demands(session):
    return {task.demand: task.blocker for _, task in reversed(_on_fleet(session))}


@replaces(scheduling)
def blocked_tasks(session, demand):
    return list(grouped(key for key, task in _on_fleet(session) if task.demand == demand).items())


@replaces(scheduling)
def ready_tasks(session, mission_id, demand):
    return [task.id for task in _tasks(session, mission_id) if task.status == "ready" and task.demand == demand]


@replaces(scheduling)
def overdue_missions(session):
    timed = (each for each in session.rows("missions").values() if each.deadline and not each.outcome)
    return [each.id for each in timed if each.deadline <= session.now]


@replaces(scheduling)
def missions_awaiting_model(session):
    unplanned = (each for each in session.rows("missions").values() if each.status == "created" and each.blocker)
    return [each.id for each in unplanned if each.blocker.missing == "adapter"]


@replaces(scheduling)
def mark_sent(session, tokens, late_seconds):
    waiting = (each for each in _attempts(session, "claimed") if each.token in tokens)
    late = [each.token for each in waiting if each.sent_at < session.now - timedelta(seconds=late_seconds)]
    return {session.update("attempts", token, sent_at=session.now).token for token in late if session.is_free(token)}


@replaces(scheduling)
def rewind(session, lease_seconds):
    latest = session.now + timedelta(seconds=lease_seconds)
    for each in _attempts(session, *scheduling.IN_FLIGHT):
        if (each.sent_at > session.now or (each.lease_until or latest) > latest) and session.is_free(each.token):
            ends = {name: (end := getattr(each, name)) and min(end, latest) for name in ("lease_until", "not_before")}
            session.update("attempts", each.token, sent_at=min(each.sent_at, session.now), **ends)


# The fleet


@replaces(membership)
def heartbeat(session, member, present_seconds):
    seen = {"seen_at": session.now}
    present, absent = member.model_copy(update=seen), member.model_copy(update=seen | {"present": False})
    until = session.now + timedelta(seconds=present_seconds)
    session.put("members", member.id, SimpleNamespace(present=present, absent=absent, until=until))


@replaces(membership)
def members(session):
    rows = (row for _, row in sorted(session.rows("members").items()) if row)
    return [row.present if row.until > session.now else row.absent for row in rows]


@replaces(membership)
def forget_heard_after(session, time):
    for name, row in list(session.rows("members").items()):
        if row and row.present.seen_at > time:
            session.put("members", name, None)


@replaces(membership)
def scores(session):
    """Any scores have to do, as they only choose among pools."""
    return {(pool, "run"): session.ledger.random.random() for pool in ("default", "gpu")}


@replaces(membership)
def add_scores(session, mission_ids):
    session.take_locks(*["scores"] * bool(mission_ids))


@replaces(schema_version)
def require_current(session):
    pass


@replaces(schedules)
def now(session):
    return session.now


@replaces(schedules)
def any_due(session):
    return False


# Reuse


@replaces(reuse_index)
def take(session, wanted, pool):
    return {job.token: report for job, key in wanted if (report := _earlier_report(session, job, key, pool))}


def _earlier_report(session, job, key, pool):
    tried = [(_owner(session, each), each) for each in session.rows("attempts").values()]
    named = [each for owner, each in tried if (owner, each.task) == (job.reuse.mission, job.name) and each.report]
    if same := [each for each in named if each.report.key == key and reuse.has_clean_receipt(each)]:
        best = max(same, key=lambda each: (each.status == "passed", each.claimed_at))
        return reuse.taken(job.reuse.mission, best, named=True)
    shared = [pair for pair in tried if pair[0] != job.mission.id and (pair[1].reuse_key, pair[1].pool) == (key, pool)]
    newest = max(shared, key=lambda pair: (pair[1].ended_at, pair[1].token), default=None)
    return reuse.taken(*newest) if newest and job.reuse.any_mission else None
