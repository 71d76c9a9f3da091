"""What a mission waits for, with the command that clears each wait."""

import shlex

from mission.domain.records import Blocker, Missing
from mission.domain.rows import MissionRow, TaskRow
from mission.domain.task_kinds import BUILT_IN_KINDS, COMBINE_ADAPTER, ENVIRONMENT_ADAPTER, SYMPTOM_ADAPTER
from mission.domain.values import Frozen
from mission.rules.lifecycle import planning


class BlockerView(Frozen):
    task: str | None
    missing: Missing
    name: str
    detail: str
    digest: str | None
    # Whether it is the plan that is missing, or waits for approval.
    plan: bool
    # Whether the change's branch has moved, which no answer mends.
    outdated: bool
    remedy: str


def list_blockers(mission: MissionRow, tasks: list[TaskRow]) -> list[BlockerView]:
    """List the mission's own blockers and then its tasks'. Those that wait for a person come first."""
    found: list[tuple[str | None, Blocker]] = [(task.id, task.blocker) for task in tasks if task.blocker]
    found += [(None, blocker) for blocker in (mission.blocker, planning.proposal_blocker(mission)) if blocker]
    found.sort(key=lambda each: (each[0] is not None, each[1].on_fleet))
    shown = set(BlockerView.model_fields)
    return [
        BlockerView(task=name, remedy=_remedy(mission.id, name, blocker), **blocker.model_dump(include=shown))
        for name, blocker in found
    ]


def _remedy(mission_id: str, task: str | None, blocker: Blocker) -> str:
    """Suggest the command that clears a blocker."""
    target = f"{mission_id} {'--plan' if blocker.plan else task or ''}".strip()
    if blocker.plan and blocker.missing != "approval":
        by_a_model = f"; or MISSION_MODEL=PROVIDER:MODEL mission wait {mission_id}" if blocker.on_fleet else ""
        return f"mission replan {mission_id} FILE  # where FILE has `tasks`{by_a_model}"
    if blocker.missing == "approval":
        return f"mission approve {target} --digest {(blocker.digest or '')[:12]}"
    if blocker.outdated:
        return f"mission rebase {mission_id}"
    if blocker.missing == "information":
        return f"mission answer {target} 'YOUR ANSWER'"
    if blocker.verifier:
        flags = " ".join(f"--capability {name}" for name in blocker.detail.split())
        return f"mission verifier {flags}  # on a host that can run its checks"
    if blocker.repository:
        return f"mission worker --pool apply --repository {shlex.quote(blocker.repository)}  # on the host that has it"
    if blocker.missing == "capability":
        return f"mission worker --pool {blocker.name} " + " ".join(f"--capability {c}" for c in blocker.detail.split())
    if blocker.agent:
        tables = f"[agents.{blocker.agent}] among the `agents` of [pools.default] in the MISSION_CONFIG file"
        return f"mission wait {mission_id}  # with {tables}; after `mission fix`, in a shell that has the agent's key"
    if blocker.missing == "adapter":
        kind = BUILT_IN_KINDS.get(blocker.name)
        requires = (
            kind.requires if kind else None if blocker.name in (SYMPTOM_ADAPTER, ENVIRONMENT_ADAPTER) else "plugin"
        )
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
    if blocker.limit == "submitter":
        return f'mission run FILE  # a new mission, from a shell with [policy] authority = "{blocker.name}"'
    if blocker.limit == "policy":
        return f'MISSION_CONFIG=FILE.toml mission wait {mission_id}  # with [policy] authority = "{blocker.name}"'
    return f"mission worker --pool NAME --authority {blocker.name}"
