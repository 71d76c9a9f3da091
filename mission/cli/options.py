"""The arguments that several commands take, and the service that they call."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mission.errors import Refused

if TYPE_CHECKING:
    from mission.service import Channel, Service

Id = Annotated[str, typer.Argument(metavar="ID", help="A mission's id, a unique start of it, or `last`.")]
TaskId = Annotated[str, typer.Argument(metavar="TASK", help="A task's id.")]
AnyTask = Annotated[str | None, typer.Argument(metavar="[TASK]", help="By default, the task that failed.")]
File = Annotated[Path, typer.Argument(metavar="FILE", help="A mission file, in YAML or JSON.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON on stdout.")]
Out = Annotated[Path | None, typer.Option(metavar="DIR", help="Write the deliverables here, if it is verified.")]
Timeout = Annotated[str | None, typer.Option(metavar="S", help="Give up after this long, with exit code 4.")]
CancelOnExit = Annotated[bool, typer.Option("--cancel-on-exit", help="Cancel the mission if this command ends first.")]
Junit = Annotated[Path | None, typer.Option(metavar="FILE", help="Write the tasks and checks as a JUnit XML report.")]
Key = Annotated[str | None, typer.Option(metavar="K", help="The same key gives the same mission.")]
Budget = Annotated[
    list[str] | None,
    typer.Option(metavar="KEY=VALUE", help="A total for attempts, replans, time, tokens, usd or hidden."),
]
Param = Annotated[list[str] | None, typer.Option("--param", "-p", metavar="NAME=VALUE", help="Set a parameter.")]
Reuse = Annotated[bool, typer.Option("--reuse", help="Take outputs from earlier missions where the work is the same.")]
From = Annotated[str | None, typer.Option("--from", metavar="ID", help="Take unchanged tasks' outputs from it.")]
Redo = Annotated[list[str] | None, typer.Option(metavar="TASK", help="Run this task, even if it could be reused.")]
Test = Annotated[str | None, typer.Option(metavar="CMD", help="The command that runs the tests.")]
Setup = Annotated[str | None, typer.Option(metavar="CMD", help="The command that installs what they need.")]
Prove = Annotated[str | None, typer.Option(metavar="P", help="new-tests, must-pass or no-regression.")]


def param_values(pairs: list[str] | None) -> dict[str, str]:
    if wrong := [pair for pair in pairs or [] if "=" not in pair]:
        raise Refused(f"-p takes NAME=VALUE, such as year=2015, not `{wrong[0]}`")
    return {name.strip(): value for name, _, value in (pair.partition("=") for pair in pairs or [])}


def budget_changes(pairs: list[str] | None) -> dict[str, object]:
    if wrong := [pair for pair in pairs or [] if "=" not in pair]:
        raise Refused(f"--budget takes KEY=VALUE, such as attempts=20, not `{wrong[0]}`")
    return {key.strip(): value.strip() for key, _, value in (pair.partition("=") for pair in pairs or [])}


def connect(channel: "Channel" = "local") -> "Service":
    from mission.service import Service

    return Service(channel)


def duration(option: str, text: str) -> float:
    from mission.domain.values import LONGEST_SECONDS, seconds

    try:
        found = seconds(text)
    except ValueError as error:
        raise Refused(f"{option}: {error}") from None
    if not isinstance(found, int | float) or not 0 <= found <= LONGEST_SECONDS:
        raise Refused(f"{option}: give a time from 0 to ten years")
    return found
