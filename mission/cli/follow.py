"""Staying with a mission until it ends or blocks. On a terminal, its questions are put in place."""

import json
import sys
import time
from pathlib import Path
from typing import TextIO

from mission.cli import summary
from mission.cli.progress import Progress
from mission.cli.terminal import say, show
from mission.client import Client
from mission.errors import Refused, WaitTimeout
from mission.service import polling
from mission.service.backend import Session
from mission.views.status import BlockerView, Status

INTERRUPTED = 130


def attend(
    client: Client,
    session: Session,
    mission_id: str,
    timeout: float | None,
    out: Path | None,
    as_json: bool,
    fresh: bool,
) -> int:
    try:
        status = _follow(client, session, mission_id, timeout, fresh)
    except KeyboardInterrupt:
        say(f"\nthe mission goes on\n  watch it:  mission wait {mission_id}\n  stop it:   mission cancel {mission_id}")
        return INTERRUPTED
    except WaitTimeout:
        if as_json:
            print_json(client.status(mission_id))
        raise
    to = sys.stderr if as_json else sys.stdout
    say("")
    summary.summarise(status, to, with_tasks=False)
    if as_json:
        print_json(status)
    if status.outcome != "verified":
        if status.outcome is None:
            show(f"  once it is cleared: mission wait {mission_id}", to=to)
        return 1 if status.outcome else 3
    if out is not None:
        list_written(client.result(mission_id, out), to)
    elif status.repository or any(each.file for each in status.deliverables.values()):
        show(f"  to get the deliverables: mission result {mission_id} --out DIR", to=to)
    return 0


def print_json(status: Status) -> None:
    print(json.dumps(status.model_dump(mode="json")), flush=True)


def list_written(paths: list[Path], to: TextIO) -> None:
    if not paths:
        show("  it has no files to write", to=to)
    for path in paths[: summary.MOST_LISTED]:
        show(f"  wrote {path}", to=to)
    if len(paths) > summary.MOST_LISTED:
        show(f"  and {len(paths) - summary.MOST_LISTED} more", to=to)


def _follow(client: Client, session: Session, mission_id: str, timeout: float | None, fresh: bool) -> Status:
    deadline = None if timeout is None else time.monotonic() + timeout
    # A prompt would outlast any timeout.
    in_person = sys.stdin is not None and sys.stdin.isatty() and sys.stderr.isatty() and timeout is None
    with session.reading(mission_id) as state:
        progress = Progress(0 if fresh else state.mission.seq, stop_for_questions=in_person)
    status = client.status(mission_id)
    put_off: list[BlockerView] = []
    while True:
        for waiting in status.blockers if in_person else []:
            if _is_question(waiting) and waiting not in put_off and not _ask(client, mission_id, waiting):
                put_off.append(waiting)
        with progress.live(len(status.tasks)):
            left = None if deadline is None else max(deadline - time.monotonic(), 0)
            status = polling.wait(session, mission_id, left, progress, progress.seen)
        askable = in_person and any(_is_question(each) and each not in put_off for each in status.blockers)
        stuck = status.status == "blocked" or (status.status == "created" and status.blockers)
        if status.outcome or (stuck and not askable):
            return status


def _is_question(waiting: BlockerView) -> bool:
    return waiting.missing == "approval" or (waiting.missing == "information" and not waiting.plan)


def _ask(client: Client, mission_id: str, waiting: BlockerView) -> bool:
    """Whether it was settled. Only a typed yes approves: no answer, or no one there, leaves it waiting."""
    summary.blocker(waiting, sys.stderr)
    if waiting.name != waiting.task and waiting.missing == "approval" and waiting.task:
        say(f"    to look at them: mission result {mission_id} --task {waiting.task} --out DIR")
    approval = waiting.missing == "approval"
    print(
        "approve? [y/n, or Enter for later] " if approval else "answer (or Enter for later): ", end="", file=sys.stderr
    )
    sys.stderr.flush()
    reply = sys.stdin.readline().strip()
    try:
        if approval and reply.lower() in ("y", "yes"):
            client.approve(mission_id, waiting.task, waiting.digest, waiting.plan)
        elif approval and reply.lower() in ("n", "no"):
            client.reject(mission_id, waiting.task, plan=waiting.plan)
        elif reply and not approval:
            client.answer(mission_id, waiting.task or "", reply, waiting.name)
        else:
            return False
    except Refused as error:
        say(f"mission: {error}")
    return True
