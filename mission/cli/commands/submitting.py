"""The commands that write, start and follow a mission: `init`, `schema`, `run`, `submit`, `validate` and `wait`."""

import json
import os
import shutil
import subprocess
from pathlib import Path
from typing import Annotated

import typer

from mission.cli.options import (
    CancelOnExit,
    File,
    From,
    Id,
    Json,
    Junit,
    Key,
    Out,
    Param,
    Redo,
    Reuse,
    Timeout,
    connect,
    duration,
    param_values,
)
from mission.cli.terminal import say, show, warn
from mission.errors import Refused

STARTERS = Path(__file__).parents[2] / "starters"
KINDS = ("data", "code", "research", "audit")


def init(kind: Annotated[str, typer.Argument(metavar="[KIND]", help=f"One of {', '.join(KINDS)}.")] = "data") -> None:
    """Write a small mission in this folder, to run and then make your own."""
    if (kind := kind.lower()) not in KINDS:
        raise Refused(f"there is no starter `{kind}`; choose one of {', '.join(KINDS)}")
    sources = sorted(path for path in (STARTERS / kind).iterdir() if path.name != "__pycache__")
    if taken := [path.name for path in sources if Path(path.name).exists() or Path(path.name).is_symlink()]:
        raise Refused(f"this would overwrite {', '.join(taken)}; run it in an empty folder")
    if kind == "code" and not shutil.which("git"):
        raise Refused("this starter makes a repository; install git")
    for source in sources:
        (shutil.copytree if source.is_dir() else shutil.copyfile)(source, source.name)
        show(f"wrote {source.name}")
    if kind == "code":
        _init_repository("project")
    say("run it: mission run mission.yaml --out out")


def _init_repository(folder: str) -> None:
    # The user's own settings could ask for a signature or run hooks.
    plain = [str(shutil.which("git")), "-C", folder, "-c", "user.name=Mission", "-c", "user.email=mission@localhost"]
    # Windows starts few programs without SYSTEMROOT.
    bare = {"GIT_CONFIG_NOSYSTEM": "1", "GIT_CONFIG_GLOBAL": "/dev/null", "SYSTEMROOT": os.getenv("SYSTEMROOT", "")}
    for words in (["init", "-q", "-b", "main"], ["add", "."], ["commit", "-q", "-m", "Start"]):
        if (done := subprocess.run([*plain, *words], env=bare, capture_output=True, text=True)).returncode:
            raise Refused(f"git can't make a repository in {folder}: {done.stderr.strip()}")


def schema() -> None:
    """Print the mission file's JSON Schema, for an editor."""
    from mission.intake.editor_schema import editor_schema

    print(json.dumps(editor_schema(), indent=2))


def run(
    file: File,
    out: Out = None,
    key: Key = None,
    param: Param = None,
    reuse: Reuse = False,
    source: From = None,
    redo: Redo = None,
    as_json: Json = False,
    timeout: Timeout = None,
    cancel_on_exit: CancelOnExit = False,
    junit: Junit = None,
) -> None:
    """Submit a mission, show its progress, and report what was verified."""
    from mission.cli.follow import follow
    from mission.cli.unattended import unattended

    seconds = None if timeout is None else duration("--timeout", timeout)
    service = connect()
    mission_id = service.submit(file, key, params=param_values(param), reuse=reuse, reuse_from=source, redo=redo or ())
    with unattended(service, mission_id, cancel_on_exit, junit):
        raise typer.Exit(follow(service, mission_id, out, as_json, seconds, goes_on=not cancel_on_exit))


def submit(
    file: File, key: Key = None, param: Param = None, reuse: Reuse = False, source: From = None, redo: Redo = None
) -> None:
    """Submit a mission and print its id."""
    show(connect().submit(file, key, params=param_values(param), reuse=reuse, reuse_from=source, redo=redo or ()))


def validate(
    file: File,
    probe: Annotated[bool, typer.Option("--probe", help="Warn of checks that pass on an empty output.")] = False,
    param: Param = None,
) -> None:
    """Report all of a mission file's faults. Needs no server."""
    from mission.config.settings import Settings
    from mission.intake import submission, weak_checks
    from mission.llm import gateway, prices

    settings = Settings.load()
    with submission.Intake(settings.home).read(file, param_values(param)) as given:
        specification = given.request.specification
        if settings.model and specification.budget.usd:
            prices.require_prices(specification, given.tasks, [gateway.Gateway(settings.model).model])
        for warning in weak_checks.warnings(given, settings) if probe else ():
            warn(given.locate(warning))
        weak_checks.require_failable_checks(given, settings)
        tasks = "none yet, so it waits for a plan" if given.plan is None else len(given.plan)
        show(f"{file} is valid (deliverables: {len(specification.deliverables)}, tasks: {tasks})")


def wait(
    mission_id: Id,
    timeout: Timeout = None,
    out: Out = None,
    as_json: Json = False,
    cancel_on_exit: CancelOnExit = False,
    junit: Junit = None,
) -> None:
    """Wait until a mission ends or blocks."""
    from mission.cli.follow import follow
    from mission.cli.unattended import unattended

    seconds = None if timeout is None else duration("--timeout", timeout)
    service = connect()
    mission_id = service.read.resolve(mission_id, for_work=True)
    with unattended(service, mission_id, cancel_on_exit, junit):
        raise typer.Exit(follow(service, mission_id, out, as_json, seconds, new=False, goes_on=not cancel_on_exit))
