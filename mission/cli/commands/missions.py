"""The commands that read the missions in the ledger, from `mission status` to `mission graph`."""

import json
import sys
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mission.cli import summary
from mission.cli.log_printer import LogPrinter
from mission.cli.options import AnyTask, Id, Json, connect
from mission.cli.output_file import write_file
from mission.cli.terminal import Word, local_time, say, show, table, warn
from mission.domain.text import one_line, safe

if TYPE_CHECKING:
    from mission.domain.rows import MissionRow

# Fields that are long or mean nothing to a reader. `--json` has them.
OMITTED = {"seq", "type", "at", "hash", "task", "token", "queue", "consumed", "request", "tasks", "evidence", "report"}
OMITTED |= {"consumed_sets"}


def status(mission_id: Id, as_json: Json = False) -> None:
    """Show a mission's tasks, deliverables, evidence and blockers."""
    found = connect().read.status(mission_id)
    summary.print_json(found) if as_json else summary.print_status(found, sys.stdout, with_tasks=True)


def list_(
    limit: Annotated[int, typer.Option(min=1, max=10**9, metavar="N", help="How many to show.")] = 50,
    as_json: Json = False,
) -> None:
    """List missions, newest first."""
    from mission.views.status import build_summary

    rows = connect().read.missions(limit)
    if as_json:
        print(json.dumps([build_summary(row).model_dump(mode="json") for row in rows]))
    elif rows:
        table([r.id, local_time(r.created_at), Word(r.outcome or r.status), _title(r)] for r in rows)
    else:
        say("there are no missions yet; start one with `mission run FILE`")


def _title(row: "MissionRow") -> str:
    from mission.domain.variables import describe

    tolerated = f"{row.tolerated:,} tolerated" if row.tolerated else ""
    about = [one_line(row.objective, 60), one_line(describe(row.params), 60)]
    return "  ".join(filter(None, [tolerated, *about, row.schedule and f"(schedule {row.schedule})"]))


def events(mission_id: Id, as_json: Json = False) -> None:
    """Print a mission's history."""
    for event in connect().read.events(mission_id):
        if as_json:
            print(json.dumps(event))
            continue
        # A blocker or an evaluation is told by its own leading fields.
        fields = event | event.get("blocker", {}) | event.get("evaluation", {}) | event.get("outage", {})
        details = (
            f"{name}={one_line(str(value), 60)}"
            for name, value in fields.items()
            if name not in OMITTED and not isinstance(value, dict)
        )
        at = local_time(datetime.fromisoformat(event["at"]))
        show("  ".join(filter(None, [f"{event['seq']:>4}", at, event["type"], event.get("task"), *details])))


def logs(
    mission_id: Id,
    task: AnyTask = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Keep printing while the task runs.")] = False,
    attempt: Annotated[int | None, typer.Option(min=1, metavar="N", help="Only this attempt.")] = None,
    raw: Annotated[bool, typer.Option("--raw", help="Only the task's own bytes, unescaped.")] = False,
) -> None:
    """Print what a task's attempts printed, and what their checks found."""
    current, printer = None, LogPrinter(sys.stdout)
    service = connect()
    mission_id, task = service.read.choose_task(mission_id, task)
    for row, chunk in service.read.logs(mission_id, task, attempt, follow):
        if row.token != current:
            ran = f"attempt {row.number}, on {row.worker or 'what its members made'}"
            say(f"--- {task}, {f'reused from {row.reused}' if row.reused else ran}")
            current = row.token
        if raw:
            sys.stdout.buffer.write(chunk or b"")
        elif chunk is not None:
            printer.write(chunk)
        else:
            printer.finish()
            used = [f" ({usage})"] if (usage := (row.report and row.report.usage) or row.usage) else []
            name = "the reused outputs" if row.reused else f"attempt {row.number}"
            show(f"--- {name}: ", Word(row.status), *used)
            for item in row.evidence:
                if item.result:
                    summary.print_evidence(item, sys.stdout, with_output=True)
        sys.stdout.flush()
    if current is None:
        say(f"`{task}` has not started")


def result(
    mission_id: Id,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to write, each file at its own path.")],
    task: Annotated[str | None, typer.Option(metavar="ID", help="Write this task's or group's outputs.")] = None,
    deliverable: Annotated[str | None, typer.Option(metavar="ID", help="Write only this one, if it passed.")] = None,
) -> None:
    """Write a verified mission's deliverables."""
    service = connect()
    mission_id = service.read.resolve(mission_id)
    written = service.read.save_result(mission_id, out, task, deliverable)
    if task:
        say(f"these are the outputs of `{task}` as it stored them, not a verified result")
    else:
        summary.print_status(service.read.status(mission_id), sys.stdout, with_tasks=False)
    summary.print_written(written, sys.stdout)


def diff(
    mission_id: Id, task: Annotated[str | None, typer.Option(metavar="ID", help="Only this task's last patch.")] = None
) -> None:
    """Print a mission's change to its repository, as a patch."""
    from mission.views import results

    service = connect()
    patches, passed = service.read.view(mission_id, lambda state: results.patches(state, task))
    if not passed:
        warn("this has not passed its review")
    for blob in patches.values():
        patch = b"".join(service.read.store.read(blob))
        # A terminal obeys what it is sent, and a file or a pipe has to get the exact bytes.
        shown = safe(patch.decode(errors="backslashreplace")).encode() if sys.stdout.isatty() else patch
        sys.stdout.buffer.write(shown)


def report(mission_id: Id, out: Annotated[Path, typer.Option(metavar="FILE", help="It ends in .html or .md.")]) -> None:
    """Write a mission's page as one file, or its verdict in Markdown, to send to someone."""
    if out.suffix.lower() in (".md", ".markdown"):
        from mission.views import markdown

        page = markdown.report(connect().read.status(mission_id))
    else:
        from mission.web import render

        page = render.report(connect(), mission_id)
    write_file(out, page, "give --out another file")
    show(f"wrote {out}")


def graph(mission_id: Id) -> None:
    """Print a mission's tasks and their states as a Mermaid flowchart."""
    from mission.views.results import flowchart

    show(connect().read.view(mission_id, flowchart))
