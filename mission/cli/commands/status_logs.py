"""Commands that only read."""

import codecs
import json
import sys
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from mission.cli.options import Id, Json, TaskId, connect
from mission.cli.terminal import Word, say, show, table
from mission.domain.text import one_line, safe
from mission.errors import MissionError, Refused

# Fields that are long or mean nothing to a reader. `--json` has them.
UNSHOWN = {"seq", "type", "at", "hash", "task", "token", "queue", "consumed", "request", "tasks", "evidence", "report"}


def _clock(at: datetime | None) -> str:
    return at.astimezone().strftime("%Y-%m-%d %H:%M:%S") if at else ""


def status(mission_id: Id, as_json: Json = False) -> None:
    """Show a mission's tasks, deliverables, evidence and blockers."""
    from mission.cli import follow, summary

    found = connect()[0].status(mission_id)
    follow.print_json(found) if as_json else summary.summarise(found, sys.stdout, with_tasks=True)


def list_(
    limit: Annotated[int, typer.Option(min=1, max=10**9, metavar="N", help="How many to show.")] = 50,
    as_json: Json = False,
) -> None:
    """List missions, newest first."""
    from mission.ledger import listings
    from mission.views.status import build_summary

    with connect()[1].ledger().transaction() as connection:
        rows = listings.missions(connection, limit)
    if as_json:
        print(json.dumps([build_summary(row).model_dump(mode="json") for row in rows]))
    elif rows:
        table([r.id, _clock(r.created_at), Word(r.outcome or r.status), one_line(r.objective, 60)] for r in rows)
    else:
        say("there are no missions yet; start one with `mission run FILE`")


def events(mission_id: Id, as_json: Json = False) -> None:
    """Print a mission's history."""
    for event in connect()[0].events(mission_id):
        if as_json:
            print(json.dumps(event))
            continue
        # A blocker or an evaluation is told by its own leading fields.
        fields = event | event.get("blocker", {}) | event.get("evaluation", {}) | event.get("outage", {})
        facts = (
            f"{name}={one_line(str(value), 60)}"
            for name, value in fields.items()
            if name not in UNSHOWN and not isinstance(value, dict)
        )
        at = _clock(datetime.fromisoformat(event["at"]))
        show("  ".join(filter(None, [f"{event['seq']:>4}", at, event["type"], event.get("task"), *facts])))


def logs(
    mission_id: Id,
    task: TaskId,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Keep printing while the task runs.")] = False,
    attempt: Annotated[int | None, typer.Option(min=1, metavar="N", help="Only this attempt.")] = None,
    raw: Annotated[bool, typer.Option("--raw", help="Only the task's own bytes, unescaped.")] = False,
) -> None:
    """Print what a task's attempts printed, and what their checks found."""
    from mission.cli import summary
    from mission.service import polling

    session = connect()[1]
    decoder = codecs.getincrementaldecoder("utf-8")("backslashreplace")
    current, mid_line = None, False
    for row, piece in polling.log(session, session.resolve(mission_id), task, attempt, follow):
        if row.token != current:
            say(f"--- attempt {row.number}, on {row.worker}")
            current = row.token
        if raw:
            sys.stdout.buffer.write(piece or b"")
        elif text := safe(decoder.decode(piece or b"", final=piece is None)):
            sys.stdout.write(text)
            mid_line = not text.endswith("\n")
        if piece is None and not raw:
            used = [f" ({row.report.usage})"] if row.report and row.report.usage else []
            show("\n" if mid_line else "", f"--- attempt {row.number}: ", Word(row.status), *used)
            mid_line = False
            for item in row.evidence:
                if item.result:
                    summary.evidence(item, sys.stdout, with_output=True)
        sys.stdout.flush()
    if current is None:
        say(f"`{task}` has not started")


def result(
    mission_id: Id,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to write, each file at its own path.")],
    task: Annotated[str | None, typer.Option(metavar="ID", help="Write this task's outputs, verified or not.")] = None,
) -> None:
    """Write a verified mission's deliverables."""
    from mission.cli import follow, summary

    client = connect()[0]
    written = client.result(mission_id, out, task)
    if task:
        say(f"these are the outputs of `{task}` as it stored them, not a verified result")
    else:
        summary.summarise(client.status(mission_id), sys.stdout, with_tasks=False)
    follow.list_written(written, sys.stdout)


def diff(
    mission_id: Id,
    task: Annotated[str | None, typer.Option(metavar="ID", help="Only this task's last patch.")] = None,
) -> None:
    """Print a mission's change to its repository, as a patch."""
    from mission.rules.lifecycle.guards import known_task
    from mission.views.status import judged_patches

    session = connect()[1]
    with session.reading(mission_id) as state:
        if not state.request.specification.changes:
            raise Refused(f"mission {state.mission.id} changes no repository; `mission result` writes its files")
        patches, passed = judged_patches(state, known_task(state, task) if task else None)
    if not patches:
        raise MissionError(f"no patch has been judged yet; see `mission status {state.mission.id}`")
    if not passed:
        say(Word("warning"), ": this has not passed its review")
    for blob in patches.values():
        patch = b"".join(session.ledger().artifacts.read(blob))
        # A terminal obeys what it is sent, and a file or a pipe has to get the exact bytes.
        sys.stdout.buffer.write(
            safe(patch.decode(errors="backslashreplace")).encode() if sys.stdout.isatty() else patch
        )


def workers(as_json: Json = False) -> None:
    """List the fleet: pools, slots, last heartbeats and scores."""
    from mission.ledger import membership, scheduling

    with connect()[1].ledger().transaction(snapshot=True) as connection:
        members, scores = membership.members(connection), membership.scores(connection)
        busy = scheduling.running_by_worker(connection)
    found = [
        {
            "id": member.id,
            "role": member.role,
            "pool": member.contract and member.contract.pool,
            "present": member.present,
            "slots": member.slots,
            "running": busy.get(member.id, 0),
            "limit": member.limit,
            "seen_at": member.seen_at and member.seen_at.isoformat(),
            "authority": member.contract and member.contract.authority,
            "capabilities": list(member.contract.capabilities) if member.contract else [],
            "adapters": sorted(member.contract.adapters) if member.contract else [],
        }
        for member in members
    ]
    learnt = [{"pool": pool, "adapter": adapter, "score": score} for (pool, adapter), score in sorted(scores.items())]
    if as_json:
        print(json.dumps({"members": found, "scores": learnt}))
        return
    rows: list[list[object]] = [
        ["POOL", "PROCESS", "STATE", "SLOTS", "HEARTBEAT", "AUTHORITY", "CAPABILITIES", "ADAPTERS"]
    ]
    for member in sorted(members, key=lambda each: (each.contract is None, each.contract and each.contract.pool)):
        pool = member.contract
        slots = f"{busy.get(member.id, 0)}/{member.slots}" if pool else member.slots or "-"
        offer = (
            [pool.authority, ",".join(pool.capabilities) or "-", ",".join(sorted(pool.adapters))] if pool else ["-"] * 3
        )
        rows.append([pool.pool if pool else "-", member.id, member.standing, slots, _clock(member.seen_at), *offer])
    table(rows)
    if scores:
        show("")
        table([["POOL", "ADAPTER", "SCORE"], *([*kind, f"{score:.2f}"] for kind, score in sorted(scores.items()))])
