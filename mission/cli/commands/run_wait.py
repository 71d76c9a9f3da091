"""`mission run`, `submit`, `validate` and `wait`."""

from typing import Annotated

import typer

from mission.cli.follow import follow
from mission.cli.options import File, Id, Json, Key, Out, connect, duration
from mission.cli.terminal import show, warn


def run(file: File, out: Out = None, key: Key = None, as_json: Json = False) -> None:
    """Submit a mission, show its progress, and report what was verified."""
    service = connect()
    raise typer.Exit(follow(service, service.submit(file, key), out, as_json))


def submit(file: File, key: Key = None) -> None:
    """Submit a mission and print its id."""
    show(connect().submit(file, key))


def validate(
    file: File,
    probe: Annotated[bool, typer.Option("--probe", help="Warn of checks that pass on an empty output.")] = False,
) -> None:
    """Report all of a mission file's faults. Needs no server."""
    from mission.config.settings import Settings
    from mission.intake import submission, weak_checks
    from mission.llm import gateway

    settings = Settings.load()
    with submission.Intake(settings.home).read(file) as given:
        specification = given.request.specification
        if settings.model and specification.budget.usd and gateway.is_needed(specification, given.tasks):
            gateway.require_prices(specification.budget, [gateway.Gateway(settings.model).model])
        for warning in weak_checks.warnings(given, settings) if probe else ():
            warn(given.locate(warning))
        weak_checks.require_failable_checks(given, settings)
        tasks = "none yet, so it waits for a plan" if given.plan is None else len(given.plan)
        show(f"{file} is valid (deliverables: {len(specification.deliverables)}, tasks: {tasks})")


def wait(
    mission_id: Id,
    timeout: Annotated[str | None, typer.Option(metavar="S", help="Give up after this long, with exit code 4.")] = None,
    out: Out = None,
    as_json: Json = False,
) -> None:
    """Wait until a mission ends or blocks."""
    seconds = None if timeout is None else duration("--timeout", timeout)
    service = connect()
    mission_id = service.read.resolve(mission_id, for_work=True)
    raise typer.Exit(follow(service, mission_id, out, as_json, seconds, new=False))
