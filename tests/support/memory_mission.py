"""One mission's rows and history, kept in memory, for driving the real rules with no server."""

import secrets
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

from mission import artifacts
from mission.domain.events import DECIDING
from mission.domain.groups import MemberResult
from mission.domain.rows import LIVE, MissionRow
from mission.domain.values import canonical
from mission.rules.replay import compare, replay
from mission.rules.state import State
from mission.rules.versions import RULE_SETS

TICK = timedelta(microseconds=1)


class MemoryMission:
    """Stands in for the ledger: `change` is a transaction, and `audit` replays all that was committed.

        mission = MemoryMission()
        with mission.change() as state:
            operator_commands.create(state, request, plan, None, "test")
        mission.audit()

    Its clock moves by TICK with each transaction, and otherwise only by `pass_time`.
    """

    def __init__(self, mission_id=None, now=None, store=None):
        """`store` maps hashes to the bytes that a group may read its items from."""
        self.store = store
        self.row = MissionRow(id=mission_id or secrets.token_hex(8))
        self.id, self.now, self.history = self.row.id, now or datetime.now(UTC), []
        self._request, self._steps, self._tasks, self._attempts = None, {}, {}, {}
        self._file_sets = {}

    def pass_time(self, seconds):
        self.now += timedelta(seconds=seconds)

    def read(self):
        """Return a State whose changes are never stored."""
        return State(self.row.model_copy(), self.now, RULE_SETS, self)

    @contextmanager
    def change(self, role="operator"):
        """Yield a State, and store what the block did to it unless the block raises. Only a ledger checks `role`."""
        self.now += TICK
        yield (state := self.read())
        self.row, self._request = state.mission, self._request or state.request
        self._tasks |= state.task_rows
        self._attempts |= state.attempt_rows
        for name in state.new_steps:
            self._steps.setdefault(self.row.revision, {})[name] = state.step_rows[name]
        assert self._file_sets.keys().isdisjoint(state.new_file_sets)
        self._file_sets |= {name: state.file_sets[name] for name in state.new_file_sets}
        self.history += state.entries

    def take_report(self, token):
        """Take an attempt as a verifier does, whether or not another has it. Return None if it awaits no verifier."""
        attempt = self._attempts[token]
        if attempt.status != "reported":
            return None
        attempt.verifier_epoch += 1
        return attempt.verifier_epoch

    def audit(self):
        """Raise AuditFailure unless the history replays, and gives the stored rows."""
        replayed, _ = replay(self.id, self.history)
        compare("missions", {self.id: replayed.mission}, {self.id: self.row})
        compare("tasks", replayed.task_rows, self._tasks)
        compare("attempts", replayed.attempt_rows, self._attempts)
        assert replayed.file_sets == self._file_sets
        assert canonical(replayed.step_rows) == canonical(self._steps.get(self.row.revision, {}))

    # The rest is the rules' RowLoader. As from the ledger, a transaction gets its own copies, and only when it asks.

    def request(self):
        return self._request

    def steps(self, names):
        return _copies(self._steps.get(self.row.revision, {}), names)

    def tasks(self, names):
        return _copies(self._tasks, names)

    def members(self, group):
        return self.tasks([name for name, task in self._tasks.items() if task.member_of == group])

    def file_sets(self, names):
        return {name: self._file_sets[name] for name in names if name in self._file_sets}

    def decision_entries(self):
        return [entry for entry in self.history if entry.type in DECIDING]

    def tasks_but_done_of(self, groups):
        return self.tasks(
            [n for n, task in self._tasks.items() if task.status != "done" or task.member_of not in groups]
        )

    def member_results(self, group):
        return results_of(self.members(group), self.row.revision)

    def read_artifact(self, blob):
        return b"".join(artifacts.checked(blob.sha256, blob.size, [self.store.get(blob.sha256, b"")]))

    def expect_long_work(self):
        pass

    def attempts(self, tokens):
        return _copies(self._attempts, tokens)

    def live_attempts(self):
        return self.attempts([token for token, attempt in self._attempts.items() if attempt.status in LIVE])


def results_of(members, revision):
    current = (each for each in members if each.revision == revision)
    return sorted(MemberResult(*(getattr(each, name) for name in MemberResult._fields)) for each in current)


def _copies(rows, keys):
    return [rows[key].model_copy() for key in (rows if keys is None else keys) if key in rows]
