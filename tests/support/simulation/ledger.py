"""A ledger in memory, with Postgres's transactions: read committed, row locks, advisory locks, and crashes.

A stored row is never changed in place. The statements that run on it are in `queries.py`.
"""

from collections import defaultdict
from contextlib import contextmanager
from types import SimpleNamespace

from mission.errors import Locked, Refused, Unavailable
from tests.support.simulation import queries
from tests.support.simulation.kernel import Condition


class MemoryLedger:
    """`on_commit` is given each session that is about to commit a change. `may_strike` is called where a fault may."""

    can_crash = True

    def __init__(self, kernel, random, on_commit, may_strike):
        self.kernel, self.random, self.on_commit, self.may_strike = kernel, random, on_commit, may_strike
        self.tables, self.sessions, self.down_until = defaultdict(dict), [], 0
        self.locks, self.unlocked = {}, Condition(kernel)
        # Where queries are slow, more transactions overlap.
        self.slowest_seconds = random.choice([0.005, 0.05, 0.15])
        # The rows as they were before the commits that have not reached the disk.
        self.unsynced = []
        # The scripted work names only bytes that are stored already.
        self.artifacts = SimpleNamespace(put=lambda session, files: None)

    def begin(self, snapshot, durable):
        return MemorySession(self, snapshot, durable)

    @contextmanager
    def transaction(self, snapshot=False, durable=True, commit_on_error=False):
        self.sessions.append(session := self.begin(snapshot, durable))
        try:
            yield session
            session.commit()
        except Exception as error:
            # A role would log this and go on. No command of a role may be refused here.
            if not isinstance(error, (Unavailable, Refused) if session.process.role == "operator" else Unavailable):
                self.kernel.fail(error)
            raise
        finally:
            self.sessions.remove(session)
            session.close()

    def disconnect(self, process):
        for session in self.sessions:
            if session.process is process:
                session.close()

    def crash(self, seconds):
        self.down_until = max(self.down_until, self.kernel.now + seconds)
        for session in self.sessions:
            session.close()
        while self.unsynced:
            table, rows = self.unsynced.pop()
            self.tables[table] |= rows


class MemorySession:
    # The tokens that come first where a query's order leaves a tie.
    wins_ties = ()

    def __init__(self, ledger, snapshot, durable):
        self.ledger, self.process = ledger, ledger.kernel.process
        self.snapshot, self.durable, self.is_open = snapshot, durable, True
        self.written, self.waits_for, self._lock_seconds = {}, (), None
        # As Postgres's `now()`, this is when the transaction began.
        self.now = None

    # What the product calls

    def exec_tuned(self, statement, parameters=None):
        assert statement in queries.STATEMENTS, f"simulation/queries.py has no stand-in for: {statement}"
        found = self.ask(queries.exec_tuned, statement, parameters)
        return SimpleNamespace(fetchall=lambda: found)

    def exec(self, statement, **_):
        raise AssertionError(f"simulation/queries.py has no stand-in for: {statement}")

    def lock(self, name):
        self.ask(queries.lock, name)

    def try_lock(self, name):
        return self.ask(queries.try_lock, name)

    def limit_lock_waits(self, seconds):
        self._lock_seconds = seconds

    def tune(self):
        pass

    def ask(self, query, *arguments, **named):
        """Run one of `queries.py`. Other threads run first, except within a snapshot, where they could show nothing."""
        if not (self.snapshot and self.now):
            self._round_trip()
        self.now = self.now or self.clock()
        return self.run(query, *arguments, **named)

    def run(self, query, *arguments, **named):
        return query(self, *arguments, **named)

    def commit(self):
        ledger = self.ledger
        if self.written or self.snapshot:
            ledger.may_strike("commit" if self.written.keys() - {"members"} else "idle")
        self._round_trip()
        if not self.written:
            return
        ledger.on_commit(self)
        for table, rows in self.written.items():
            if not self.durable and table == "attempts":
                ledger.unsynced.append((table, {key: ledger.tables[table][key] for key in rows}))
            ledger.tables[table] |= rows
        if self.durable:
            ledger.unsynced.clear()
        self.close(committed=True)
        ledger.may_strike("committed" if self.written.keys() - {"members"} else "idle")
        ledger.kernel.sleep(0)

    def close(self, committed=False):
        if self.is_open and self in self.ledger.locks.values():
            self.ledger.locks = {key: holder for key, holder in self.ledger.locks.items() if holder is not self}
        self.is_open = False
        self.ledger.unlocked.notify_all()

    def _round_trip(self):
        kernel = self.ledger.kernel
        kernel.sleep(0.0001 + self.ledger.slowest_seconds * self.ledger.random.random() ** 6)
        if not self.is_open or kernel.now < self.ledger.down_until:
            raise Unavailable("can't reach Postgres")

    # What the queries call

    def clock(self):
        return self.ledger.kernel.wall_clock()

    def rows(self, table):
        stored = self.ledger.tables[table]
        return stored | self.written[table] if table in self.written else stored

    def put(self, table, key, row):
        assert not self.snapshot
        self.written.setdefault(table, {})[key] = row

    def update(self, table, key, **columns):
        self.take_locks(key)
        self.put(table, key, row := self.rows(table)[key].model_copy(update=columns))
        return row

    def is_free(self, key):
        return self.ledger.locks.get(key, self) is self

    def take_locks(self, *keys):
        """Wait for locks, each named by a mission's id, an attempt's token, a task's key or an advisory lock's name."""
        if not all(map(self.is_free, keys)):
            self.waits_for = keys
            assert not self._waits_for(self), f"a deadlock over {keys}"
            ended = self.ledger.unlocked.wait_for(
                lambda: all(map(self.is_free, keys)) or not self.is_open, self._lock_seconds
            )
            self.waits_for = ()
            if not ended:
                raise Locked("another process keeps a lock")
        if not self.is_open:
            raise Unavailable("can't reach Postgres")
        self.ledger.locks |= dict.fromkeys(keys, self)

    def _waits_for(self, other):
        holders = [self.ledger.locks[key] for key in self.waits_for if not self.is_free(key)]
        return any(holder is other or holder._waits_for(other) for holder in holders)
