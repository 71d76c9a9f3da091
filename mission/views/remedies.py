"""Suggests the command that clears a blocker."""

import shlex

from mission.domain.records import Blocker
from mission.domain.task_kinds import BUILT_IN_KINDS, COMBINE_ADAPTER, SYMPTOM_ADAPTER


def remedy(mission_id: str, task: str | None, blocker: Blocker) -> str:
    target = f"{mission_id} {'--plan' if blocker.plan else task or ''}".strip()
    if blocker.plan and blocker.missing != "approval":
        by_a_model = f"; or MISSION_MODEL=PROVIDER:MODEL mission wait {mission_id}" if blocker.on_fleet else ""
        return f"mission replan {mission_id} FILE  # a file with `tasks`{by_a_model}"
    if blocker.missing == "approval":
        return f"mission approve {target} --digest {(blocker.digest or '')[:12]}"
    if blocker.missing == "information":
        return f"mission answer {target} 'YOUR ANSWER'"
    if blocker.missing == "capability" and blocker.name.startswith("repository "):
        return f"mission worker --pool apply --repository {shlex.quote(blocker.detail)}  # on the host that has it"
    if blocker.missing == "capability":
        return f"mission worker --pool {blocker.name} " + " ".join(f"--capability {c}" for c in blocker.detail.split())
    if blocker.missing == "adapter":
        kind = BUILT_IN_KINDS.get(blocker.name)
        requires = kind.requires if kind else None if blocker.name == SYMPTOM_ADAPTER else "plugin"
        if requires == "agent":
            tables = 'an [agents.NAME] table, and agent = "NAME" under [pools.default]'
            return f"MISSION_CONFIG=FILE.toml mission wait {mission_id}  # with {tables}"
        if requires == "model":
            return f"MISSION_MODEL=PROVIDER:MODEL mission wait {mission_id}  # in a fleet: on workers and verifiers"
        if requires is None:
            return "mission worker"
        if blocker.name == COMBINE_ADAPTER:
            return "mission worker  # on a machine that has git"
        if requires == "sandbox":
            return "mission worker  # on a machine where `mission doctor` finds that the sandbox works"
        return f"MISSION_PLUGINS=FILE.py mission wait {mission_id}  # in a fleet: mission worker --plugin FILE.py"
    if blocker.limit == "mission":
        return f"mission run FILE  # a new mission, with `authority: {blocker.name}` at its top"
    if blocker.limit == "policy":
        return f'MISSION_CONFIG=FILE.toml mission wait {mission_id}  # with [policy] authority = "{blocker.name}"'
    return f"mission worker --pool NAME --authority {blocker.name}"
