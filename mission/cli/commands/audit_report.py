"""`mission audit`, `export`, `why`, `report` and `graph`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mission.cli.options import Id, connect
from mission.cli.terminal import Word, show
from mission.errors import Refused

if TYPE_CHECKING:
    from mission.proof.audit import AuditResult


def _print_audit(audited: "AuditResult", checked: str) -> None:
    mission = audited.state.mission
    show(f"mission {mission.id} is ", Word(mission.outcome or mission.status))
    show(f"clean: {checked} (events: {mission.seq}, artifacts: {len(audited.artifacts)})")
    show(f"head {mission.head}")


def audit(
    mission_id: Annotated[str | None, typer.Argument(metavar="[ID]", help="A mission in the ledger.")] = None,
    bundle: Annotated[Path | None, typer.Option(metavar="FILE", help="An exported mission. Needs no server.")] = None,
    head: Annotated[str | None, typer.Option(metavar="HASH", help="Fail unless the chain ends at this hash.")] = None,
) -> None:
    """Replay a mission, and check its hashes, rules, artifacts and tables."""
    if bundle and not mission_id:
        from mission.proof.bundle import audit_bundle

        _print_audit(audit_bundle(bundle, head), "the chain, the rules and the artifacts agree")
    elif mission_id and not bundle:
        audited = connect().read.audit(mission_id, head)
        _print_audit(audited, "the chain, the rules, the artifacts and the tables agree")
    else:
        raise Refused("give either a mission's id or --bundle FILE")


def export(mission_id: Id, out: Annotated[Path, typer.Option(metavar="FILE", help="The bundle to write.")]) -> None:
    """Write one file that proves a mission with no server."""
    _print_audit(connect().read.export(mission_id, out), f"wrote {out}")


def why(mission_id: Id, deliverable: Annotated[str, typer.Argument(metavar="DELIVERABLE")]) -> None:
    """Trace a deliverable to its checks, attempts, workers and inputs."""
    for line in connect().read.provenance(mission_id, deliverable):
        show(line.replace("\n", "\n    | "))


def report(mission_id: Id, out: Annotated[Path, typer.Option(metavar="FILE.html", help="The page to write.")]) -> None:
    """Write a mission's page as one file, to send to someone."""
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
    from mission.views.mermaid import flowchart

    show(connect().read.view(mission_id, flowchart))
