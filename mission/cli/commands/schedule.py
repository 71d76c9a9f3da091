"""`mission schedule` and its commands."""

import json
from typing import TYPE_CHECKING, Annotated

import typer

from mission.cli.options import File, Json, Param, connect, param_values
from mission.cli.terminal import Word, say, show, table
from mission.domain.text import one_line

if TYPE_CHECKING:
    from mission.views.schedules import RunView

HELP = "Run a mission at set times."
RUNS_SHOWN = 5

Name = Annotated[str, typer.Argument(metavar="NAME", help="The schedule's name.")]


def add(
    name: Name,
    file: File,
    cron: Annotated[str, typer.Option(metavar="EXPR", help="Five fields in quotes, such as '30 6 * * MON-FRI'.")],
    timezone: Annotated[str, typer.Option(metavar="TZ", help="An IANA name, such as Europe/Berlin.")] = "UTC",
    param: Param = None,
    replace: Annotated[bool, typer.Option("--replace", help="Take the place of the schedule of this name.")] = False,
) -> None:
    """Store a mission with its files as they are now, and run it at each time of a cron expression."""
    service = connect()
    next_at, request = service.schedules.add(name, file, cron, timezone, param_values(param), replace)
    show(f"schedule {name} " + (f"runs next at {next_at}" if next_at else "is still paused"))
    stored = f"{file} and the files that it names as they are now"
    if request.base and (repository := request.specification.repository):
        stored += f", and commit {request.base.commit[:12]} wherever `{repository.ref}` moves"
    say(f"  every run uses {stored}; after a change, repeat this command with `--replace`")
    if not service.settings.database_url:
        say("  the local stack stays up for it; after a reboot or `mission down`, start that with `mission up`")
    if request.specification.reuse:
        say("  `reuse` takes nothing from another time, as each run has its own MISSION_SCHEDULED_AT")


def list_(as_json: Json = False) -> None:
    """List the schedules, each with its next time and its last runs."""
    from mission.domain.variables import describe

    found = connect().schedules.listed()
    if as_json:
        print(json.dumps([each.model_dump(mode="json") for each in found]))
        return
    if not found:
        say("there are no schedules; add one with `mission schedule add NAME FILE --cron EXPR`")
    for each in found:
        show(f"{each.name}: '{each.cron}' in {each.timezone}, ", "paused" if each.paused else f"next at {each.next_at}")
        show(f"  {one_line(each.objective)}  {one_line(describe(each.params))}".rstrip())
        show(f"  from {each.file}, as it was at {each.added_at}")
        if each.overdue:
            show(
                "  ",
                Word("warning"),
                ": overdue, for want of a scheduler or a free verifier; see `mission workers`",
            )
        table(map(_row, each.runs[:RUNS_SHOWN]), indent="  ")


def _row(run: "RunView") -> list[object]:
    pruned = " (pruned)" if run.mission and not run.status else ""
    return [run.scheduled_at, Word(run.outcome or run.status or run.result), run.reason or f"{run.mission}{pruned}"]


def pause(name: Name) -> None:
    """Start no more of a schedule's missions until it is resumed."""
    connect().schedules.pause(name)
    show(f"schedule {name} is paused")


def resume(name: Name) -> None:
    """Go on with a paused schedule, from its next time."""
    show(f"schedule {name} runs next at {connect().schedules.resume(name)}")


def remove(name: Name) -> None:
    """Delete a schedule. The missions that it started stay, and go on."""
    connect().schedules.remove(name)
    show(f"schedule {name} is removed")


COMMANDS = (add, list_, pause, resume, remove)
