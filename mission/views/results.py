"""The files that a mission has produced."""

import posixpath

from mission.domain import change
from mission.domain.paths import escapes
from mission.domain.records import Files
from mission.errors import MissionError, Refused
from mission.rules.lifecycle.guards import known_task
from mission.rules.state import State
from mission.views.status import latest_judged_attempt


def deliverable_files(state: State) -> Files:
    mission = state.mission
    if mission.evaluation is None or mission.outcome != "verified":
        look = f"see `mission status {mission.id}`; `--task TASK` writes a task's unverified outputs"
        raise MissionError(f"mission {mission.id} has no result, as it is {mission.outcome or mission.status}; {look}")
    return {path: blob for each in mission.evaluation.deliverables.values() for path, blob in each.files.items()}


def task_files(state: State, name: str) -> Files:
    attempt = latest_judged_attempt(state, known_task(state, name))
    if attempt is None or attempt.report is None:
        raise MissionError(f"`{name}` has stored nothing in this revision; see `mission status {state.mission.id}`")
    return {path: blob for path, blob in attempt.report.outputs.items() if not escapes(posixpath.normpath(path))}


def patches(state: State, name: str | None) -> tuple[Files, bool]:
    """Return the change so far, or the named task's part of it, and whether that has passed."""
    if not state.request.specification.changes:
        raise Refused(f"mission {state.mission.id} changes no repository; `mission result` writes its files")
    tasks = [known_task(state, name)] if name else state.all_tasks()
    judged = [attempt for each in tasks if not each.unmet and (attempt := latest_judged_attempt(state, each))]
    files = {path: blob for each in judged if each.report for path, blob in each.report.outputs.items()}
    reviews = state.steps(state.mission.closing[:1])
    made = (patch for step in reviews for patch in (step.final_patches if step.patch in files else step.patches))
    if not (found := {patch.path: files[patch.path] for patch in made if patch.path in files}):
        raise MissionError(f"no patch has been judged yet; see `mission status {state.mission.id}`")
    return found, state.task(name or change.REVIEW).status == "done"
