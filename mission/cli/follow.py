"""Follows a mission until it ends or blocks. On a terminal, it prompts for approvals and answers."""

from __future__ import annotations

import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING

from mission.cli import summary
from mission.cli.terminal import say, show
from mission.errors import Refused, WaitTimeout

if TYPE_CHECKING:
    from mission.service import Service
    from mission.views.status import BlockerView, Status

INTERRUPTED = 130


def follow(
    service: Service, mission_id: str, out: Path | None, as_json: bool, timeout: float | None = None, new: bool = True
) -> int:
    """Show a mission's progress and its result, and return the exit code. A `new` one is shown from its first event."""
    try:
        if new:
            say(f"mission {mission_id}")
        status = _wait(service, mission_id, timeout, new)
    except KeyboardInterrupt:
        say(f"\nthe mission goes on\n  watch it:  mission wait {mission_id}\n  stop it:   mission cancel {mission_id}")
        return INTERRUPTED
    except WaitTimeout:
        if as_json:
            summary.print_json(service.read.status(mission_id))
        raise
    to = sys.stderr if as_json else sys.stdout
    say("")
    summary.print_status(status, to, with_tasks=False)
    if as_json:
        summary.print_json(status)
    if status.outcome != "verified":
        if status.outcome is None:
            show(f"  once it is cleared: mission wait {mission_id}", to=to)
        return 1 if status.outcome else 3
    if out is not None:
        summary.print_written(service.read.save_result(mission_id, out), to)
    elif status.repository or any(each.file for each in status.deliverables.values()):
        show(f"  to get the deliverables: mission result {mission_id} --out DIR", to=to)
    return 0


def _wait(service: Service, mission_id: str, timeout: float | None, new: bool) -> Status:
    from mission.cli.progress import Progress

    deadline = None if timeout is None else time.monotonic() + timeout
    # A prompt would outlast any timeout.
    interactive = sys.stdin is not None and sys.stdin.isatty() and sys.stderr.isatty() and timeout is None
    last_seq = 0 if new else service.read.view(mission_id, lambda state: state.mission.seq)
    progress = Progress(last_seq, stop_for_questions=interactive)
    status = service.read.status(mission_id)
    postponed: list[BlockerView] = []
    while True:
        for waiting in status.blockers if interactive else []:
            if _is_question(waiting) and waiting not in postponed and not _prompt(service, mission_id, waiting):
                postponed.append(waiting)
        with progress.live(len(status.tasks)):
            left = None if deadline is None else max(deadline - time.monotonic(), 0)
            status = service.read.wait(mission_id, left, progress)
        askable = interactive and any(_is_question(each) and each not in postponed for each in status.blockers)
        stuck = status.status == "blocked" or (status.status == "created" and status.blockers)
        if status.outcome or (stuck and not askable):
            return status


def _is_question(waiting: BlockerView) -> bool:
    return waiting.missing == "approval" or (waiting.missing == "information" and not waiting.plan)


def _prompt(service: Service, mission_id: str, waiting: BlockerView) -> bool:
    """Ask about one blocker, and return whether it was settled. Only a typed yes approves."""
    summary.print_blocker(waiting, sys.stderr)
    if waiting.name != waiting.task and waiting.missing == "approval" and waiting.task:
        say(f"    to look at them: mission result {mission_id} --task {waiting.task} --out DIR")
    approval = waiting.missing == "approval"
    prompt = "approve? [y/n, or Enter for later] " if approval else "answer (or Enter for later): "
    print(prompt, end="", file=sys.stderr, flush=True)
    reply = sys.stdin.readline().strip()
    try:
        if approval and reply.lower() in ("y", "yes"):
            service.approve(mission_id, waiting.task, waiting.digest, waiting.plan)
        elif approval and reply.lower() in ("n", "no"):
            service.reject(mission_id, waiting.task, plan=waiting.plan)
        elif reply and not approval:
            service.answer(mission_id, waiting.task or "", reply, waiting.name)
        else:
            return False
    except Refused as error:
        say(f"mission: {error}")
    return True
