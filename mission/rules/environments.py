"""The steps that resolve environments, and the lock that each task and check runs with.

Such a step does no work. The verifier resolves the environment as its one check, so no worker chooses what a check runs
in, and the lock is that check's evidence. It carries over a replan as any pass does.
"""

import re
from dataclasses import replace

from mission.domain.environments import Environment, possible_paths
from mission.domain.mission_file import Check, Task
from mission.domain.paths import under_any
from mission.domain.plans import PlannedTask, Request, RequiredCheck, Step
from mission.domain.records import Files, Lock
from mission.domain.task_kinds import ENVIRONMENT_ADAPTER
from mission.domain.text import one_line
from mission.domain.values import digest
from mission.rules.state import State

# The id of the specification's step, and the key of every such step's check.
ENVIRONMENT = "environment"
STEP_ID = re.compile(r"environment(-[0-9a-f]{8,64})?")
UNTRUSTED = (
    "Build an environment that no person wrote."
    " Its packages' code runs in the sandbox, with whatever network `setup` has, and in tasks and checks."
)


def named_paths(environment: Environment) -> list[str]:
    """List each path that an environment may name."""
    return [*environment.paths, *possible_paths("\n".join(environment.entries))]


def own_files(planned: PlannedTask) -> Files:
    """Select those of a task's `files` that its environment may use: the ones that it names, and wheels."""
    if (environment := planned.task.environment) is None:
        return {}
    wheels = {path: blob for path, blob in planned.files.items() if path.endswith(".whl")}
    return wheels | under_any(planned.files, named_paths(environment))


def add_steps(mission_id: str, request: Request, steps: dict[str, Step]) -> dict[str, Step]:
    """Put the specification's environment before all other steps, and a task's own before that task."""
    common = request.specification.environment
    if not (common or any(step.task.environment for step in steps.values())):
        return steps
    declared: dict[str, tuple[Environment, Files]] = {ENVIRONMENT: (common, {})} if common else {}
    followers: dict[str, list[str]] = {}
    compiled = dict(steps)
    for name, step in steps.items():
        before, used = [ENVIRONMENT] if common and not step.after else [], None
        files = {path: blob for path, blob in own_files(step).items() if path not in request.inputs}
        if (own := step.task.environment) and (own, files) != (common, {}):
            whole = f"{ENVIRONMENT}-{digest([own, files])}"
            short = whole[: len(ENVIRONMENT) + 9]
            used = short if declared.setdefault(short, (own, files)) == (own, files) else whole
            declared[used] = (own, files)
            before.append(used)
        for each in before:
            followers.setdefault(each, []).append(name)
        if before:
            compiled[name] = step.model_copy(update={"follows": [*step.follows, *before], "environment": used})
    return {name: _step(request, name, *each, followers.get(name, [])) for name, each in declared.items()} | compiled


def _step(request: Request, name: str, environment: Environment, files: Files, followers: list[str]) -> Step:
    known = files | request.inputs
    named = (f"{path}  sha256:{known[path].sha256}" for path in dict.fromkeys([*environment.paths, *files]))
    label = f"environment ({one_line(str(environment), 100)}): resolves and builds"
    check = RequiredCheck(ENVIRONMENT, Check(), "task", blind=True, built_in=ENVIRONMENT, label=label)
    return Step(
        id=name,
        task=Task(uses=ENVIRONMENT_ADAPTER, environment=environment),
        files=files,
        inserted=True,
        resolves=True,
        required=[replace(check, scope="inputs") if name == ENVIRONMENT else check],
        summary="\n".join([UNTRUSTED, str(environment), *named]),
        dependents=followers,
    )


def is_untrusted(state: State, step: Step) -> bool:
    """Whether a step resolves an environment that no person wrote."""
    if not step.resolves:
        return False
    return (state.request.author if step.id == ENVIRONMENT else state.mission.planning.author) != "person"


def lock(state: State, step: Step | None) -> Lock | None:
    """Return what a task and its own checks run in, or with None what the specification's checks do."""
    if step and step.resolves:
        return None
    if step and step.environment:
        return resolved_by(state, step.environment)
    return resolved_by(state, ENVIRONMENT) if state.request.specification.environment else None


def resolved_by(state: State, name: str) -> Lock | None:
    """Return the lock of a step that resolves an environment, once it has passed."""
    tokens = [task.passed_token or "" for task in state.tasks([name]) if task.status == "done"]
    return next((item.lock for attempt in state.attempts(tokens) for item in attempt.evidence if item.lock), None)


def keys(state: State, step: Step) -> list[str]:
    """Identify the environments that a step's work and verdict depend on."""
    found = () if step.resolves else (lock(state, step), lock(state, None))
    return [each.key for each in found if each]
