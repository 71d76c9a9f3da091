"""A Project with no server. A test that uses neither `cli` nor a plugin runs on this or on `project` alike."""

import json

from mission.intake import moved_change, submission
from mission.intake.parsing import changed_budget
from mission.proof.audit import audit
from mission.rules import successor
from mission.rules.lifecycle import decision_commands, operator_commands
from mission.service import result_folder
from mission.views import results
from mission.views.status_builder import build_status
from tests.support.inline_roles import InlineRoles, MemoryStore, ScriptedGateway
from tests.support.memory_mission import MemoryMission
from tests.support.project import Project

OPERATOR = "operator"


class MemoryClient:
    """The methods of `mission.Client`, over the real intake, rules and views. Work is done only inside `wait`."""

    def __init__(self, home):
        self.home, self.store, self.missions = home, MemoryStore(), {}
        self.roles = InlineRoles(home, self.store, self.missions)

    def submit(self, source, params=None, reuse=False, reuse_from=None, redo=(), scheduled_at=None):
        mission = MemoryMission(store=self.store)
        with submission.Intake(self.home).read(source, params) as given, mission.change() as state:
            given = given.reusing(reuse, reuse_from, redo)
            self.store.put(given.paths(given.request.blobs))
            request = given.request.scheduled("job", scheduled_at) if scheduled_at else given.request
            operator_commands.create(state, request, given.plan, None, OPERATOR)
        self.missions[mission.id] = mission
        return mission.id

    def check(self, change, settings):
        mission = MemoryMission(store=self.store)
        with change.admitted(settings, submission.Intake(self.home)) as given, mission.change() as state:
            self.store.put(given.paths(given.request.blobs))
            operator_commands.create(state, given.request, given.plan, None, OPERATOR)
        self.missions[mission.id] = mission
        return mission.id

    def revise(self, mission_id, text, tasks=(), agent=None, onto=None):
        return self._succeed(successor.revised(self.missions[mission_id].read(), text, tasks, agent), onto)

    def rebase(self, mission_id, onto=None):
        return self._succeed(successor.rebased(self.missions[mission_id].read()), onto)

    def _succeed(self, draft, onto):
        mission, first = MemoryMission(store=self.store), self.missions[draft.predecessor.mission]
        with moved_change.onto_tip(draft, onto, self.store) as (given, files), mission.change() as state:
            self.store.put(files)
            operator_commands.create(state, given.request, given.plan, None, OPERATOR, planned_by=given.planned_by)
        with first.change() as state:
            operator_commands.supersede(state, mission.id, state.mission.seq, OPERATOR)
        self.missions[mission.id] = mission
        return mission.id

    def wait(self, mission_id, timeout=None):
        self.roles.run(self.missions[mission_id])
        return self.status(mission_id)

    def status(self, mission_id):
        return build_status(self.missions[mission_id].read())

    def events(self, mission_id):
        history = self.missions[mission_id].history
        return [{"type": each.type, "at": each.at.isoformat(), **json.loads(each.body)} for each in history]

    def result(self, mission_id, out, task=None):
        state = self.missions[mission_id].read()
        files = results.task_files(state, task) if task else results.deliverable_files(state)
        return result_folder.write(self.store, files, results.declared_paths(state, task), out, mission_id)

    def replan(self, mission_id, source):
        with (
            self.missions[mission_id].change() as state,
            submission.Intake(self.home, stored=state.request, rules=state.rules).read(source) as given,
        ):
            self.store.put(given.paths())
            return operator_commands.replan(state, given.plan, state.mission.revision + 1, OPERATOR, command="replan")

    def retry(self, mission_id, redo=(), budget=None, reason="", seen=None):
        with self.missions[mission_id].change() as state:
            row = state.mission
            budget, author = changed_budget(row.budget, budget), row.planning.author
            if decision_commands.is_retried(state, redo, budget, reason, seen):
                return {}
            plan, revision = state.plan(), row.revision + 1
            return operator_commands.replan(state, plan, revision, OPERATOR, redo, budget, author, "retry", reason)

    def approve(self, mission_id, task=None, digest=None, plan=False, reason="", seen=None):
        with self.missions[mission_id].change() as state:
            if plan:
                decision_commands.approve_plan(state, OPERATOR, digest, reason, seen)
            else:
                decision_commands.approve(state, task, OPERATOR, digest, reason, seen)

    def reject(self, mission_id, task=None, reason="", plan=False, digest=None, seen=None):
        with self.missions[mission_id].change() as state:
            if plan:
                decision_commands.reject_plan(state, OPERATOR, digest, reason, seen)
            else:
                decision_commands.reject(state, task, OPERATOR, digest, reason, seen)

    def answer(self, mission_id, task, text, question=None, seen=None):
        with self.missions[mission_id].change() as state:
            decision_commands.answer(state, task, text, OPERATOR, question, seen)

    def cancel(self, mission_id, reason="", seen=None):
        with self.missions[mission_id].change() as state:
            decision_commands.cancel(state, OPERATOR, reason, seen)

    def close(self):
        """Audit every mission: its history, its rows and its stored bytes."""
        for mission in self.missions.values():
            mission.audit()
            audit(mission.id, mission.history, self.store, mission.row.head)


class MemoryProject(Project):
    # A command would start a local stack.
    cli = spawn = None

    def __init__(self, folder, home):
        super().__init__(folder)
        self._client = MemoryClient(home)
        self.missions, self.roles = self._client.missions, self._client.roles

    def script_model(self, *replies):
        """Give the verifier a model, and return it."""
        self.roles.gateway = ScriptedGateway(replies)
        return self.roles.gateway

    def wait_for_outcome(self, mission_id):
        status = self.wait(mission_id)
        assert status.outcome, status.blockers
        return status

    def diff(self, mission_id, task=None):
        """Return the patches that `mission diff` prints."""
        patches, _ = results.patches(self.missions[mission_id].read(), task)
        return "".join(self.client.store[blob.sha256].decode() for blob in patches.values())
