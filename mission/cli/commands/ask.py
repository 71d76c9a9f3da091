"""`mission ask`."""

import itertools
import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from mission.cli.follow import follow
from mission.cli.options import Budget, Out, budget_changes, connect
from mission.cli.terminal import Word, indented, say, show, warn
from mission.errors import Refused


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
    from mission.llm import drafting

    service = connect()
    file = _unused_path(save)
    asked = drafting.DraftRequest.parse(request, file, inputs or [], repository, authority, budget_changes(budget))
    drafter = drafting.Drafter(asked, service.settings)
    members = service.read.fleet(for_work=True).members
    say(f"asking {drafter.gateway.model.name}")
    mission = drafter.draft(members, _print_refusal, lambda outage: say(Word("waiting"), f": {outage}"))
    text = drafting.as_yaml(mission, drafter.usage)
    show(text)
    try:
        with file.open("x", encoding="utf-8") as saved:
            saved.write(text)
    except OSError as error:
        raise Refused(f"can't write {file}: {error.strerror}; the draft is above") from None
    say(f"saved as {file}")
    if left := drafting.uncovered(mission):
        warn("no deliverable covers these words:\n", indented("\n".join(left), 2))
    if not (yes or _confirm_run()):
        say(f"read it, and then: mission run {file}")
        return
    raise typer.Exit(follow(service, service.submit(file, usage=drafter.usage), out, as_json=False))


def _unused_path(save: Path | None) -> Path:
    if save is None:
        names = (Path("mission.yaml" if n == 1 else f"mission-{n}.yaml") for n in itertools.count(1))
        return next(name for name in names if not os.path.lexists(name))
    if os.path.lexists(save) or not save.parent.is_dir() or save.suffix.lower() == ".json":
        raise Refused(f"--save takes a new YAML file in a folder that exists, and {save} is not one")
    return save


def _print_refusal(heading: str, faults: str) -> None:
    say(heading, "\n", indented(faults, 2))


def _confirm_run() -> bool:
    if not (sys.stdin is not None and sys.stdin.isatty() and sys.stdout.isatty() and sys.stderr.isatty()):
        return False
    print("run it? [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")
