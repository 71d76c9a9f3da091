"""The commands by which the operator decides: from `mission cancel` to `mission answer`."""

import sys
from collections import Counter
from typing import Annotated

import typer

from mission.cli import summary
from mission.cli.options import Budget, File, Id, TaskId, budget_changes, connect
from mission.cli.terminal import Word, say, show, table

MOST_LISTED = 200

Waiting = Annotated[str | None, typer.Argument(metavar="[TASK]", help="Leave it out for a check on the whole result.")]
Plan = Annotated[bool, typer.Option("--plan", help="The proposed plan, in place of a task.")]
Digest = Annotated[str | None, typer.Option(metavar="HASH", help="Decide only on what `status` showed.")]
Reason = Annotated[str, typer.Option(metavar="TEXT", help="Why. It is recorded with the decision.")]
Seen = Annotated[
    int | None, typer.Option(metavar="SEQ", help="Decide only on the mission as it was at this `seq` of its status.")
]


def _show_changes(mission_id: str, changes: dict[str, str]) -> None:
    table([Word(change), name] for name, change in list(changes.items())[:MOST_LISTED])
    counts = ", ".join(f"{count} {change}" for change, count in Counter(changes.values()).items())
    say(f"{counts or 'it has already been retried'}\nwatch it: mission wait {mission_id}")


def cancel(mission_id: Id, reason: Reason = "", seen: Seen = None) -> None:
    """Stop a mission for good, and end its running tasks."""
    connect().cancel(mission_id, reason, seen)
    show("cancelled")


def replan(
    mission_id: Id,
    file: File,
    revision: Annotated[int | None, typer.Option(metavar="N", help="Refuse unless this is the next revision.")] = None,
    budget: Budget = None,
) -> None:
    """Commit a file's tasks as a new revision. What is unchanged and done is kept."""
    _show_changes(mission_id, connect().replan(mission_id, file, revision, budget_changes(budget)))


def retry(
    mission_id: Id,
    redo: Annotated[list[str] | None, typer.Option(metavar="TASK", help="Run this again though it is done.")] = None,
    budget: Budget = None,
    reason: Reason = "",
    seen: Seen = None,
) -> None:
    """Run the same plan as a new revision. What is done is kept."""
    _show_changes(mission_id, connect().retry(mission_id, redo or [], budget_changes(budget), reason=reason, seen=seen))


def approve(
    mission_id: Id,
    task: Waiting = None,
    digest: Digest = None,
    plan: Plan = False,
    reason: Reason = "",
    seen: Seen = None,
) -> None:
    """Let a waiting task run, or say yes to a `confirm` check or a proposed plan."""
    service = connect()
    mission_id = service.read.resolve(mission_id)
    blockers = service.read.status(mission_id).blockers
    waiting = next((each for each in blockers if (each.task, each.plan) == (task, plan)), None)
    if waiting and not digest and seen is None:
        digest = waiting.digest
    service.approve(mission_id, task, digest, plan, reason, seen)
    # A repeat approves nothing, and least of all what has begun to wait since.
    if waiting and seen is None and (waiting.digest or "").startswith(digest or ""):
        summary.print_blocker(waiting, sys.stderr)
    show("approved")


def reject(
    mission_id: Id,
    task: Waiting = None,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Recorded, and told to a task that tries again.")] = "",
    plan: Plan = False,
    digest: Digest = None,
    seen: Seen = None,
) -> None:
    """Fail a waiting task, or say no to a `confirm` check or a proposed plan."""
    connect().reject(mission_id, task, reason, plan, digest, seen)
    show("rejected")


def answer(
    mission_id: Id,
    task: TaskId,
    text: Annotated[str, typer.Argument(metavar="TEXT")],
    question: Annotated[str | None, typer.Option(metavar="TEXT", help="Answer only if this is the question.")] = None,
    seen: Seen = None,
) -> None:
    """Answer a task's question. It runs again with the answer in its feedback."""
    connect().answer(mission_id, task, text, question, seen)
    show("answered")
