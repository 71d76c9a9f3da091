"""What can be taken out of a mission: its files, its patches, and its task graph as Mermaid text."""

import posixpath

from mission.domain import change
from mission.domain.paths import escapes
from mission.domain.records import Files
from mission.domain.text import suggestion
from mission.errors import MissionError, Refused, Unknown
from mission.rules import groups
from mission.rules.lifecycle.guards import known_task
from mission.rules.state import State
from mission.views.status_builder import build_status, latest_judged_attempt

COLOURS = {"done": "#12703d", "failed": "#b42328", "blocked": "#8a5300"}
COLOURS |= dict.fromkeys(["claimed", "running", "reported"], "#1d55c9")


def deliverable_files(state: State) -> Files:
    mission = state.mission
    if mission.evaluation is None or mission.outcome != "verified":
        look = f"see `mission status {mission.id}`; `mission result --task TASK` writes a task's unverified outputs"
        why = f"ended as {mission.outcome}" if mission.outcome else f"is {mission.status}"
        raise MissionError(f"mission {mission.id} has no result, as it {why}; {look}")
    return {path: blob for each in mission.evaluation.deliverables.values() for path, blob in each.files.items()}


def one_deliverable(state: State, name: str) -> Files:
    """Return a deliverable's files if it was verified, even where the mission as a whole was not."""
    mission, known = state.mission, state.request.specification.deliverables
    if name not in known:
        raise Unknown(f"there is no deliverable `{name}`; {suggestion(name, known, 'it has ' + ', '.join(known))}")
    found = mission.evaluation.deliverables[name] if mission.evaluation else None
    if found is None or found.status != "verified":
        raise MissionError(f"`{name}` is {found.status if found else 'pending'}; see `mission status {mission.id}`")
    return found.files


def task_to_look_at(state: State, named: str | None) -> str:
    """Choose a task for a user who names none: one that failed, or else the only one, or one that is running.

    For a group, it is one of its members.
    """
    if named and named not in state.mission.groups:
        return named
    tasks = [task for task in state.listed_tasks() if task.attempts or task.failed_token or task.reused_from]
    if named:
        # A group's own log is only that of its checks.
        members = [task for task in tasks if task.member_of == named]
        failures = [task for task in members if task.status == "failed"]
        return next((task.id for task in failures or ([] if state.task(named).attempts else members)), named)
    failed = [task for task in tasks if task.status == "failed"] or [task for task in tasks if task.failed_token]
    tallies = state.mission.groups
    # A member has the log of a group that it failed, and a failure that was tolerated matters least.
    failed.sort(
        key=lambda t: (bool(t.member_of and tallies[t.member_of].tolerated), t.stopped_by in ("items", "members"))
    )
    if not (found := failed or (tasks if len(tasks) == 1 else [task for task in tasks if task.status == "claimed"])):
        raise Refused(f"no task has failed or is running; name one from `mission status {state.mission.id}`")
    return found[0].id


def task_files(state: State, name: str) -> Files:
    task = known_task(state, name)
    if name in state.mission.groups and (files := groups.outputs(state, name)):
        return files
    attempt = latest_judged_attempt(state, task)
    if attempt is None or attempt.report is None:
        raise MissionError(f"`{name}` has stored nothing in this revision; see `mission status {state.mission.id}`")
    return {path: blob for path, blob in attempt.report.outputs.items() if not escapes(posixpath.normpath(path))}


def declared_paths(state: State, task: str | None, deliverable: str | None = None) -> list[str]:
    """List the files and folders that a task is to output, or else those of one deliverable or of all."""
    if task:
        return state.step(task).outputs
    deliverables = state.request.specification.deliverables
    return [each.file for name, each in deliverables.items() if each.file and deliverable in (None, name)]


def patches(state: State, name: str | None) -> tuple[Files, bool]:
    """Return the change so far, or the named task's part of it, and whether that has passed."""
    if not state.request.specification.changes:
        raise Refused(f"mission {state.mission.id} changes no repository; `mission result` writes its files")
    tasks = [known_task(state, name), *groups.passed(state, name)] if name else state.all_tasks()
    judged = [attempt for each in tasks if not each.unmet and (attempt := latest_judged_attempt(state, each))]
    files = {path: blob for each in judged if each.report for path, blob in each.report.outputs.items()}
    reviews = [groups.with_member_patches(state, step, False) for step in state.steps(state.mission.closing[:1])]
    made = (patch for step in reviews for patch in (step.final_patches if step.patch in files else step.patches))
    if not (found := {patch.path: files[patch.path] for patch in made if patch.path in files}):
        raise MissionError(f"no patch has been judged yet; see `mission status {state.mission.id}`")
    return found, state.task(name or change.REVIEW).status == "done"


def flowchart(state: State) -> str:
    tasks = {name: task for name, task in build_status(state).tasks.items() if not task.group}
    # Numbered, since a task may be called `end`, or anything else that Mermaid keeps for itself.
    node = {name: f"t{number}" for number, name in enumerate(tasks)}
    lines = ["flowchart LR"]
    for name, task in tasks.items():
        # In a label, Mermaid reads underscores at the ends of a word as Markdown.
        label = name.replace("_", "#95;") if name.startswith("_") else name
        members = f" ({tally})" if (tally := state.mission.groups.get(name)) else ""
        lines.append(
            f'  {node[name]}["{label}: {task.status}{members}"]' + f":::{task.status}" * (task.status in COLOURS)
        )
    lines += [f"  {node[need]} --> {node[step.id]}" for step in state.steps(tasks) for need in step.after]
    coloured = sorted({task.status for task in tasks.values()} & COLOURS.keys())
    return "\n".join([*lines, *(f"  classDef {status} fill:{COLOURS[status]},color:#fff" for status in coloured)])
