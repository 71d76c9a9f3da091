"""`mission ask`."""

import itertools
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer

from mission.cli.options import Budget, Out, budget_changes, connect
from mission.cli.terminal import Word, indented, say, show
from mission.errors import Invalid, Refused

T = TypeVar("T")

LONGEST_REQUEST = 20_000
OUTAGE_PAUSES_SECONDS = (1, 2, 4, 8)
LONGEST_PAUSE_SECONDS = 60


def ask(
    request: Annotated[str, typer.Argument(metavar="REQUEST", help="What you want, in your own words.")],
    inputs: Annotated[list[Path] | None, typer.Option("--input", metavar="PATH", help="A file or folder.")] = None,
    repository: Annotated[Path | None, typer.Option(metavar="DIR", help="A git repository to read or change.")] = None,
    authority: Annotated[str, typer.Option(metavar="LEVEL", help="The most that the draft may have.")] = "propose",
    budget: Budget = None,
    save: Annotated[Path | None, typer.Option(metavar="FILE", help="By default a new mission.yaml here.")] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Run it without being asked.")] = False,
    out: Out = None,
) -> None:
    """Have a model draft a mission file, show it, and run it if you agree."""
    from mission.artifacts import Local
    from mission.cli.follow import attend
    from mission.client import raised
    from mission.domain import mission_file as model
    from mission.domain.values import LEVELS
    from mission.intake.file_collector import Gatherer
    from mission.ledger import membership
    from mission.llm import drafting, gateway, input_previews

    client, session = connect()
    request, level = _words(request), next((each for each in LEVELS if each == authority.strip().lower()), None)
    if level is None:
        raise Refused(f"--authority is one of {', '.join(LEVELS)}")
    if not session.settings.model:
        raise Refused(gateway.NO_MODEL)
    file = _unused(save)
    folder = file.absolute().parent
    named = [os.path.relpath(path, folder) + "/" * path.is_dir() for path in inputs or []]
    if outside := [path for path in named if path.startswith("../")]:
        raise Refused(f"{outside[0]} is outside {folder}, where the mission file goes; copy it in, or use --save")
    gatherer = Gatherer(folder, never={session.settings.home})
    given = gatherer.gather(("--input",), named)
    if gatherer.faults:
        raise Invalid(gatherer.faults)
    if repository and not (repository / ".git").exists():
        raise Refused(f"{repository} is not the top folder of a git repository")
    limits = raised(model.Budget(), budget_changes(budget)) or model.Budget()
    way = gateway.Gateway(session.settings.model)
    gateway.require_prices(limits, [way.model])
    with session.ledger(for_work=True).transaction() as connection:
        members = membership.members(connection)

    say(f"asking {way.model.name}")
    where = os.path.relpath(repository, folder) if repository else None
    asked = drafting.Asked(request, folder, named, where, level, limits)
    drafter = drafting.Drafter(asked, way, members, session.settings)
    mission = drafter.draft(input_previews.of(given, Local(gatherer.sources)), _refusal, _patiently)
    text = drafting.as_yaml(mission, drafter.usage)
    show(text)
    try:
        with file.open("x", encoding="utf-8") as saved:
            saved.write(text)
    except OSError as error:
        raise Refused(f"can't write {file}: {error.strerror}; the draft is above") from None
    say(f"saved as {file}")
    if left := drafting.uncovered(mission):
        say(Word("warning"), ": no deliverable covers these words:\n", indented("\n".join(left), 2))
    if not (yes or _agrees()):
        say(f"read it, and then: mission run {file}")
        return
    mission_id = client._create(file, usage=drafter.usage)
    say(f"mission {mission_id}")
    raise typer.Exit(attend(client, session, mission_id, None, out, as_json=False, fresh=True))


def _words(request: str) -> str:
    if not request.strip() or len(request) > LONGEST_REQUEST:
        raise Refused(f"say what you want in 1 to {LONGEST_REQUEST:,} characters; longer material goes in `--input`")
    return request.strip().encode(errors="backslashreplace").decode()


def _unused(save: Path | None) -> Path:
    if save is None:
        names = (Path("mission.yaml" if n == 1 else f"mission-{n}.yaml") for n in itertools.count(1))
        return next(name for name in names if not os.path.lexists(name))
    if os.path.lexists(save) or not save.parent.is_dir() or save.suffix.lower() == ".json":
        raise Refused(f"--save takes a new YAML file in a folder that exists, and {save} is not one")
    return save


def _refusal(text: str) -> None:
    heading, _, faults = text.partition("\n")
    say(heading, "\n", indented(faults, 2))


def _patiently(call: Callable[..., T], *arguments: Any) -> T:
    from mission.llm.gateway import ProviderDown

    for pause_seconds in OUTAGE_PAUSES_SECONDS:
        try:
            return call(*arguments)
        except ProviderDown as error:
            if error.outage.retry_seconds > LONGEST_PAUSE_SECONDS:
                raise
            say(Word("waiting"), f": {error}")
            time.sleep(max(pause_seconds, error.outage.retry_seconds))
    return call(*arguments)


def _agrees() -> bool:
    if not (sys.stdin is not None and sys.stdin.isatty() and sys.stdout.isatty() and sys.stderr.isatty()):
        return False
    print("run it? [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")
