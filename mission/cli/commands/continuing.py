"""The commands that start a new mission from an earlier one's work: `revise` and `rebase`."""

from typing import Annotated

import typer

from mission.cli.options import Id, Json, Out, connect

Onto = Annotated[str | None, typer.Option(metavar="REF", help="Another branch or commit to put the change on.")]


def revise(
    mission_id: Id,
    text: Annotated[str, typer.Argument(metavar="TEXT", help="What has to be different.")],
    task: Annotated[
        list[str] | None,
        typer.Option("--task", metavar="TASK", help="Tell only this task. By default, each agent that edits."),
    ] = None,
    agent: Annotated[str | None, typer.Option(metavar="NAME", help="Have this agent do it.")] = None,
    onto: Onto = None,
    out: Out = None,
    as_json: Json = False,
) -> None:
    """Go on from a mission's change with your feedback, as a new mission with the same checks."""
    from mission.cli.follow import follow

    service = connect()
    raise typer.Exit(follow(service, service.revise(mission_id, text, task or (), agent, onto), out, as_json))


def rebase(mission_id: Id, onto: Onto = None, out: Out = None, as_json: Json = False) -> None:
    """Verify a mission's change again on its branch's present tip, as a new mission."""
    from mission.cli.follow import follow

    service = connect()
    raise typer.Exit(follow(service, service.rebase(mission_id, onto), out, as_json))
