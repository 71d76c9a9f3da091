"""The commands that read, steer and prove the missions in the ledger, from `mission status` to `mission graph`."""

import codecs
import getpass
import json
import sys
from collections import Counter
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mission.cli import proof_summary, summary
from mission.cli.options import AnyTask, Budget, File, Id, Json, TaskId, budget_changes, connect, duration
from mission.cli.terminal import Word, local_time, say, show, table, warn
from mission.domain.text import one_line, safe
from mission.errors import Refused

if TYPE_CHECKING:
    from mission.domain.rows import MissionRow

MOST_LISTED = 200
RECHECK_TIME = "1h"
# Fields that are long or mean nothing to a reader. `--json` has them.
OMITTED = {"seq", "type", "at", "hash", "task", "token", "queue", "consumed", "request", "tasks", "evidence", "report"}

Waiting = Annotated[str | None, typer.Argument(metavar="[TASK]", help="Leave it out for a check on the whole result.")]
Plan = Annotated[bool, typer.Option("--plan", help="The proposed plan, in place of a task.")]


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
    decoder = codecs.getincrementaldecoder("utf-8")("backslashreplace")
    current, mid_line = None, False
    service = connect()
    mission_id, task = service.read.choose_task(mission_id, task)
    for row, chunk in service.read.logs(mission_id, task, attempt, follow):
        if row.token != current:
            ran = f"attempt {row.number}, on {row.worker or 'what its members made'}"
            say(f"--- {task}, {f'reused from {row.reused}' if row.reused else ran}")
            current = row.token
        if raw:
            sys.stdout.buffer.write(chunk or b"")
        elif text := safe(decoder.decode(chunk or b"", final=chunk is None)):
            sys.stdout.write(text)
            mid_line = not text.endswith("\n")
        if chunk is None and not raw:
            used = [f" ({row.report.usage})"] if row.report and row.report.usage else []
            name = "the reused outputs" if row.reused else f"attempt {row.number}"
            show("\n" if mid_line else "", f"--- {name}: ", Word(row.status), *used)
            mid_line = False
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


def _show_changes(mission_id: str, changes: dict[str, str]) -> None:
    table([Word(change), name] for name, change in list(changes.items())[:MOST_LISTED])
    counts = ", ".join(f"{count} {change}" for change, count in Counter(changes.values()).items())
    say(f"{counts}\nwatch it: mission wait {mission_id}")


def cancel(mission_id: Id) -> None:
    """Stop a mission for good, and end its running tasks."""
    connect().cancel(mission_id)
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
) -> None:
    """Run the same plan as a new revision. What is done is kept."""
    _show_changes(mission_id, connect().retry(mission_id, redo or [], budget_changes(budget)))


def approve(
    mission_id: Id,
    task: Waiting = None,
    digest: Annotated[str | None, typer.Option(metavar="HASH", help="Approve only what `status` showed.")] = None,
    plan: Plan = False,
) -> None:
    """Let a waiting task run, or say yes to a `confirm` check or a proposed plan."""
    service = connect()
    mission_id = service.read.resolve(mission_id)
    blockers = service.read.status(mission_id).blockers
    seen = next((each for each in blockers if (each.task, each.plan) == (task, plan)), None)
    service.approve(mission_id, task, digest or (seen.digest if seen else None), plan)
    if seen:
        summary.print_blocker(seen, sys.stderr)
    show("approved")


def reject(
    mission_id: Id,
    task: Waiting = None,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Recorded, and told to a task that tries again.")] = "",
    plan: Plan = False,
) -> None:
    """Fail a waiting task, or say no to a `confirm` check or a proposed plan."""
    connect().reject(mission_id, task, reason, plan)
    show("rejected")


def answer(mission_id: Id, task: TaskId, text: Annotated[str, typer.Argument(metavar="TEXT")]) -> None:
    """Answer a task's question. It runs again with the answer in its feedback."""
    connect().answer(mission_id, task, text)
    show("answered")


def audit(
    mission_id: Annotated[str | None, typer.Argument(metavar="[ID]", help="A mission in the ledger.")] = None,
    bundle: Annotated[Path | None, typer.Option(metavar="FILE", help="An exported mission. Needs no server.")] = None,
    head: Annotated[str | None, typer.Option(metavar="HASH", help="Fail unless the chain ends at this hash.")] = None,
    trust: Annotated[
        Path | None, typer.Option(metavar="KEY.pub", help="Fail unless this key signed the bundle.")
    ] = None,
    recheck: Annotated[bool, typer.Option("--recheck", help="Run the bundle's checks again, in the sandbox.")] = False,
    timeout: Annotated[
        str | None, typer.Option(metavar="S", help=f"End the recheck after this long, in place of {RECHECK_TIME}.")
    ] = None,
) -> None:
    """Replay a mission, and check its hashes, rules, artifacts and tables.

    With --recheck, the exit code is 0 if every check passed again, 1 if one failed, and 3 if some could not be run.
    """
    if bool(bundle) == bool(mission_id):
        raise Refused("give either a mission's id or --bundle FILE")
    if timeout is not None and not recheck:
        raise Refused("--timeout limits a recheck; add --recheck")
    if bundle:
        _audit_bundle(bundle, head, trust, duration("--timeout", timeout or RECHECK_TIME) if recheck else None)
    elif trust or recheck:
        raise Refused("--trust and --recheck work on a bundle; write one with `mission export`, and give --bundle FILE")
    elif mission_id:
        audited = connect().read.audit(mission_id, head)
        proof_summary.print_audit(audited, "the chain, the rules, the artifacts and the tables agree")


def _audit_bundle(path: Path, head: str | None, trust: Path | None, recheck_seconds: float | None) -> None:
    from mission.proof.bundle import audit_bundle
    from mission.proof.keys import read_public_keys

    bundle = audit_bundle(path, head, None if trust is None else read_public_keys(trust))
    signature = proof_summary.describe_signature(bundle)
    proof_summary.print_audit(bundle, "the chain, the rules and the artifacts agree", signature)
    if recheck_seconds is not None:
        from mission.proof.recheck import recheck

        raise typer.Exit(proof_summary.print_recheck(recheck(path, bundle.state, recheck_seconds)))


def export(
    mission_id: Id,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The bundle to write.")],
    sign: Annotated[
        Path | None, typer.Option(metavar="KEY", help="Sign it with this Ed25519 key, in OpenSSH's format.")
    ] = None,
) -> None:
    """Write one file that proves a mission with no server."""
    from mission.proof import keys

    key = None if sign is None else keys.read_private_key(sign, lambda: _passphrase(sign))
    if sign and out.exists() and out.samefile(sign.expanduser()):
        raise Refused(f"{out} is the key itself; give --out the path of a new file")
    signed = [f"signed with the key {keys.fingerprint(key.public_key())}"] if key else []
    proof_summary.print_audit(connect().read.export(mission_id, out, key), f"wrote {out}", *signed)


def _passphrase(key: Path) -> bytes:
    if sys.stdin is None:
        return b""
    if not sys.stdin.isatty():
        return sys.stdin.buffer.readline().removeprefix(codecs.BOM_UTF8).rstrip(b"\r\n")
    return getpass.getpass(safe(f"Passphrase of {key}: ")).encode(errors="surrogateescape")


def why(mission_id: Id, deliverable: Annotated[str, typer.Argument(metavar="DELIVERABLE")]) -> None:
    """Trace a deliverable to its checks, attempts, workers and inputs."""
    for line in connect().read.provenance(mission_id, deliverable):
        show(line.replace("\n", "\n    | "))


def challenge(mission_id: Id, as_json: Json = False) -> None:
    """Run a verified mission's checks on damaged copies of its deliverables, and say what gets through."""
    found = connect().read.challenge(mission_id)
    if as_json:
        print(json.dumps(found.model_dump(mode="json")))
    else:
        for line in found.lines():
            show(line)
    raise typer.Exit(0 if found.reaches("100%") else 1)


def report(mission_id: Id, out: Annotated[Path, typer.Option(metavar="FILE", help="It ends in .html or .md.")]) -> None:
    """Write a mission's page as one file, or its verdict in Markdown, to send to someone."""
    if out.suffix.lower() in (".md", ".markdown"):
        from mission.views import markdown

        page = markdown.report(connect().read.status(mission_id))
    else:
        from mission.web import render

        page = render.report(connect(), mission_id)
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        out.write_text(page, "utf-8")
    except OSError as error:
        raise Refused(f"can't write {out}: {error.strerror}; give --out another file") from None
    show(f"wrote {out}")


def graph(mission_id: Id) -> None:
    """Print a mission's tasks and their states as a Mermaid flowchart."""
    from mission.views.results import flowchart

    show(connect().read.view(mission_id, flowchart))
