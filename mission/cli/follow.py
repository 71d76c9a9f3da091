"""Follows a mission until it ends or blocks, with its progress on stderr. On a terminal, it prompts for decisions."""

import sys
import time
from functools import partial
from pathlib import Path

from mission.cli import summary
from mission.cli.progress import Progress
from mission.cli.terminal import say, show, warn
from mission.domain.text import elapsed, suggestion
from mission.errors import Refused, WaitTimeout
from mission.service import Service
from mission.views.blockers import BlockerView
from mission.views.status import Status

INTERRUPTED = 130
# Less than this is not worth a hint.
LEAST_SAVING_SECONDS = 1


def follow(
    service: Service,
    mission_id: str,
    out: Path | None,
    as_json: bool,
    timeout: float | None = None,
    new: bool = True,
    goes_on: bool = True,
) -> int:
    """Show a mission's progress and its result, and return the exit code. A `new` one is shown from its first event."""
    read = service.read
    try:
        if new:
            say(f"mission {mission_id}")
        status = _wait(service, mission_id, timeout, new)
        if status.outcome:
            _warn_of_unused_redo(service, status)
    except KeyboardInterrupt:
        ways = f"\n  watch it:  mission wait {mission_id}\n  stop it:   mission cancel {mission_id}"
        say(f"\nthe mission goes on{ways}" if goes_on else "")
        return INTERRUPTED
    except WaitTimeout:
        if as_json:
            summary.print_json(service.read.status(mission_id))
        if goes_on:
            raise
        raise WaitTimeout(f"mission {mission_id} did not end in time") from None
    to = sys.stderr if as_json else sys.stdout
    say("")
    summary.print_status(status, to, with_tasks=False)
    if new:
        _suggest_reuse(service, status)
    if as_json:
        summary.print_json(status)
    if status.outcome != "verified":
        if status.outcome is None and goes_on and not any(each.outdated for each in status.blockers):
            show(f"  once it is cleared: mission wait {mission_id}", to=to)
        return 1 if status.outcome else 3
    if out is not None:
        summary.print_written(read.retry_while_unavailable(lambda: read.save_result(mission_id, out)), to)
    elif (status.repository and not status.repository.existing_change) or any(
        each.file for each in status.deliverables.values()
    ):
        show(f"  to get the deliverables: mission result {mission_id} --out DIR", to=to)
    return 0


def _warn_of_unused_redo(service: Service, status: Status) -> None:
    read = service.read
    for name in read.retry_while_unavailable(lambda: read.view(status.id, lambda state: state.request.redo)):
        if name not in status.tasks:
            warn(f"`--redo {name}` named no member; {suggestion(name, status.tasks, 'see `mission status --json`')}")


def _suggest_reuse(service: Service, status: Status) -> None:
    if sum(task.seconds or 0 for task in status.tasks.values()) < LEAST_SAVING_SECONDS:
        return
    repeated = service.read.retry_while_unavailable(lambda: service.read.repeated_seconds(status.id))
    if sum(repeated) >= LEAST_SAVING_SECONDS:
        tasks = "1 task" if len(repeated) == 1 else f"{len(repeated):,} tasks"
        say(f"  {tasks} repeated earlier work; `--reuse` or `reuse: true` would have saved {elapsed(sum(repeated))}")


def _wait(service: Service, mission_id: str, timeout: float | None, new: bool) -> Status:
    deadline = None if timeout is None else time.monotonic() + timeout
    # A prompt would outlast any timeout.
    interactive = sys.stdin is not None and sys.stdin.isatty() and sys.stderr.isatty() and timeout is None
    read, latest = service.read, deadline or float("inf")
    read_seq = partial(read.view, mission_id, lambda state: state.mission.seq)
    last_seq = 0 if new else read.retry_while_unavailable(read_seq, latest)
    progress = Progress(last_seq, stop_for_questions=interactive)
    status = read.retry_while_unavailable(lambda: read.status(mission_id), latest)
    postponed: list[BlockerView] = []
    while True:
        for waiting in status.blockers if interactive else []:
            if _is_question(waiting) and waiting not in postponed and not _prompt(service, mission_id, waiting):
                postponed.append(waiting)
        with progress.live(sum(not task.group for task in status.tasks.values())):
            left = None if deadline is None else max(deadline - time.monotonic(), 0)
            status = service.read.wait(mission_id, left, progress.update, progress.last_seq)
        askable = interactive and any(_is_question(each) and each not in postponed for each in status.blockers)
        stuck = status.status == "blocked" or (status.status == "created" and status.blockers)
        if status.outcome or (stuck and not askable):
            return status


def _is_question(waiting: BlockerView) -> bool:
    return waiting.missing == "approval" or (
        waiting.missing == "information" and not (waiting.plan or waiting.outdated)
    )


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
            service.reject(mission_id, waiting.task, plan=waiting.plan, digest=waiting.digest)
        elif reply and not approval:
            service.answer(mission_id, waiting.task or "", reply, waiting.name)
        else:
            return False
    except Refused as error:
        say(f"mission: {error}")
    return True
