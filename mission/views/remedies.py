"""What to type to clear a blocker."""

import shlex

from mission.domain import change
from mission.domain.mission_file import SYMPTOM
from mission.domain.records import Blocker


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
        if blocker.name == "agent":
            tables = 'an [agents.NAME] table, and agent = "NAME" under [pools.default]'
            return f"MISSION_CONFIG=FILE.toml mission wait {mission_id}  # with {tables}"
        if blocker.name == "model":
            return f"MISSION_MODEL=PROVIDER:MODEL mission wait {mission_id}  # in a fleet: on workers and verifiers"
        if blocker.name in ("fetch", "http", "inspect", SYMPTOM):
            return "mission worker"
        if blocker.name == change.COMBINE_ADAPTER:
            return "mission worker  # on a machine that has git"
        if blocker.name == "run":
            return "mission worker  # on a machine where `mission doctor` finds that the sandbox works"
        return f"MISSION_PLUGINS=FILE.py mission wait {mission_id}  # in a fleet: mission worker --plugin FILE.py"
    if blocker.limit == "mission":
        return f"mission run FILE  # a new mission, with `authority: {blocker.name}` at its top"
    if blocker.limit == "policy":
        return f'MISSION_CONFIG=FILE.toml mission wait {mission_id}  # with [policy] authority = "{blocker.name}"'
    return f"mission worker --pool NAME --authority {blocker.name}"
