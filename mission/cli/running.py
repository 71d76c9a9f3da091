"""Commands that start a mission or stay with one."""

from typing import Annotated

import typer

from mission.cli.options import File, Id, Json, Key, Out, connect, duration
from mission.cli.terminal import say, show


def run(file: File, out: Out = None, key: Key = None, as_json: Json = False) -> None:
    """Submit a mission, show its progress, and report what was verified."""
    from mission.cli.attend import attend

    client, session = connect()
    mission_id = client.submit(file, key)
    say(f"mission {mission_id}")
    raise typer.Exit(attend(client, session, mission_id, None, out, as_json, fresh=True))


def submit(file: File, key: Key = None) -> None:
    """Submit a mission and print its id."""
    show(connect()[0].submit(file, key))


def validate(file: File) -> None:
    """Report all of a mission file's faults. Needs no server."""
    from mission.intake import submission
    from mission.settings import Settings

    with submission.read(file, Settings.load().home) as given:
        deliverables = given.request.specification.deliverables
        show(f"{file} is valid (deliverables: {len(deliverables)}, tasks: {len(given.plan)})")


def wait(
    mission_id: Id,
    timeout: Annotated[str | None, typer.Option(metavar="S", help="Give up after this long, with exit code 4.")] = None,
    out: Out = None,
    as_json: Json = False,
) -> None:
    """Wait until a mission ends or blocks."""
    from mission.cli.attend import attend

    seconds = None if timeout is None else duration("--timeout", timeout)
    client, session = connect()
    mission_id = session.resolve(mission_id, for_work=True)
    raise typer.Exit(attend(client, session, mission_id, seconds, out, as_json, fresh=False))
