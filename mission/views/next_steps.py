"""What to do about a mission that has ended unverified, or waits. The terminal and the dashboard both show these."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from mission.views.status import Status


class NextStep(NamedTuple):
    purpose: str
    command: str
    # What a page can do in the command's place: show this task's log, or retry.
    log_of: str | None = None
    retries: bool = False


def is_at_fault(status: Status) -> bool:
    """Whether a check failed. An error, as of a suite that can't start at the base either, is not the change's."""
    evidence = (item for task in status.tasks.values() for item in task.evidence)
    return status.status == "failed" and any(item.result == "failed" for item in evidence)


def budget_flags(status: Status) -> str:
    """Write the flags without which a new revision would be refused."""
    return "".join(f" --budget {each.key}={'DURATION' if each.key == 'time' else 'N'}" for each in status.to_raise)


def steps_while_waiting(status: Status, has_all_tasks: bool = True) -> list[NextStep]:
    """List what clears several blockers at once. Each blocker has a `remedy` of its own."""
    asking = (each.task for each in status.blockers if each.task and each.missing == "approval")
    return [
        NextStep(
            f"to approve all {f'{count:,}' if has_all_tasks else 'the'} members of {group} that wait",
            f"mission approve {status.id} {group}",
        )
        for group, count in Counter(status.tasks[name].group for name in asking).items()
        if group and count > 1
    ]


def next_steps(status: Status) -> list[NextStep]:
    if status.status == "cancelled" and not status.repository:
        return [NextStep("to start again from what was done", f"mission run FILE --from {status.id}")]
    if status.status != "failed":
        return []
    repository, flags = status.repository, budget_flags(status)
    if not status.revision:
        return [
            NextStep("give it a plan", f"mission replan {status.id} FILE{flags}"),
            NextStep("or start afresh", "mission run FILE"),
        ]

    def retry(purpose: str) -> NextStep:
        return NextStep(purpose, f"mission retry {status.id}{flags}", retries=True)

    if repository and repository.existing_change:
        return [
            *([NextStep("mend the change, then", "mission check")] if is_at_fault(status) else []),
            NextStep("if the commands are wrong", "mission check --test CMD --setup CMD"),
            retry("or run it all afresh"),
        ]
    failed = _task_to_read(status)
    steps = [NextStep("read the log", f"mission logs {status.id} {failed}", log_of=failed)] if failed else []
    if repository and repository.requested_change:
        steps.append(retry("try again as it is"))
        steps.append(NextStep("if the commands are wrong", "mission fix REQUEST --test CMD --setup CMD"))
    elif _has_broken_specification(status):
        steps.append(NextStep("mend the broken check, then", f"mission run FILE --from {status.id}"))
        steps.append(retry("or, if the verifier only lacked a program"))
        return steps
    else:
        steps += [NextStep("look around in it", f"mission shell {status.id} {failed}")] if failed else []
        steps.append(NextStep("mend the tasks, then", f"mission replan {status.id} FILE{flags}"))
        steps.append(retry("or try again as it is"))
        steps.append(NextStep("if the fault is outside `tasks`", "mission run FILE"))
    if repository and any(not each.file for each in status.deliverables.values()):
        steps.append(NextStep("or go on with feedback", f"mission revise {status.id} TEXT"))
    return steps


def _has_broken_specification(status: Status) -> bool:
    """Whether a check is broken that no plan can change."""
    of_deliverables = (item for each in status.deliverables.values() for item in each.checks)
    return any(item.broken for item in (*status.checks, *of_deliverables))


def _task_to_read(status: Status) -> str | None:
    """Choose a failed task that has a log. A failure that was tolerated matters least."""
    failed = [
        name
        for name, task in status.tasks.items()
        if task.status == "failed" and (task.attempts or task.evidence) and task.stopped_by != "environment"
    ]
    return min(failed, key=lambda name: status.tasks[name].tolerated, default=None)
