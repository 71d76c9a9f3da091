"""The command that has agents make a change with no mission file: `fix`."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mission.cli.options import Budget, Json, Prove, Setup, Test, budget_changes, connect
from mission.cli.terminal import Word, say, show, table
from mission.domain.text import one_line
from mission.errors import Refused

if TYPE_CHECKING:
    from mission.config.settings import Settings
    from mission.service import Service

Agents = Annotated[list[str] | None, typer.Option(metavar="NAME", help="Such as claude or codex. Several race.")]
FromFile = Annotated[Path | None, typer.Option("--from", metavar="FILE", help="A request on each line. `-` is stdin.")]


def fix(
    request: Annotated[str | None, typer.Argument(metavar="[REQUEST]", help="What has to change.")] = None,
    agent: Agents = None,
    test: Test = None,
    setup: Setup = None,
    prove: Prove = None,
    apply: Annotated[str | None, typer.Option(metavar="MODE", help="branch (the default), patch or merge.")] = None,
    file: FromFile = None,
    budget: Budget = None,
    as_json: Json = False,
) -> None:
    """Have a coding agent change this git repository, and get a proved branch."""
    from mission.cli.follow import follow
    from mission.intake import existing_change, project_settings, requested_change

    requests, limits = _requests(request, file), budget_changes(budget)
    git, service = existing_change.open_repository(Path.cwd()), connect()
    base = requested_change.head(git)
    settings = project_settings.choose(git, base, {"tests": test, "setup": setup, "prove": prove, "apply": apply})
    agents, chosen = _agents(service.settings, agent or [])
    say("\n  ".join([f"starting from {base[:12]}", *chosen, *settings.lines()]))
    ids = service.fix(requested_change.RequestedChanges(git, base, requests, agents, limits), settings)
    raise typer.Exit(_follow_all(service, ids, as_json) if file else follow(service, ids[0], None, as_json))


def _requests(request: str | None, file: Path | None) -> list[str]:
    from mission.intake.requested_change import read_requests, tidy

    if file is None and request is not None:
        if len(request.split()) == 1 and os.path.isfile(request):  # noqa: PTH113 (Path's raises on a long name)
            raise Refused(f"`{request}` is a file, and no request; for a request on each line, use --from {request}")
        return [tidy(request)]
    if file is None or request is not None:
        raise Refused("give either a request, as in `mission fix 'Accept 29 February'`, or --from FILE")
    if str(file) == "-" and sys.stdin:
        return read_requests(sys.stdin.buffer, "the input")
    try:
        with file.open("rb") as opened:
            return read_requests(opened, str(file))
    except OSError as error:
        raise Refused(f"can't read {file}: {error.strerror}; --from takes a file with a request on each line") from None


def _agents(settings: "Settings", given: list[str]) -> tuple[list[str], list[str]]:
    """Name the agents, and say in a line for each where it comes from."""
    from mission.config import installed_agents
    from mission.config.operator_file import Config

    if settings.database_url:
        return given, [f"agent: {name}  (the fleet's)" for name in given or ["a pool's first"]]
    config, environment = Config.load(settings.config), settings.environment
    names = [installed_agents.choose(config, environment, each) for each in given]
    names = names or [installed_agents.choose(config, environment, None)]
    return names, [f"agent: {name}  ({installed_agents.describe(config, environment, name)})" for name in names]


def _follow_all(service: "Service", ids: list[str], as_json: bool) -> int:
    """Follow each mission in turn while all of them run, and then list how they stand."""
    from mission.cli.follow import INTERRUPTED, follow

    codes: list[int] = []
    while len(codes) < len(ids) and INTERRUPTED not in codes:
        say(f"\nrequest {len(codes) + 1} of {len(ids)}")
        codes.append(follow(service, ids[len(codes)], None, as_json))
    rows: list[list[object]] = [["MISSION", "STATE", "BRANCH", "REQUEST"]]
    for status in service.read.retry_while_unavailable(lambda: list(map(service.read.status, ids))):
        branch = status.repository and status.repository.branch
        rows.append([status.id, Word(status.outcome or status.status), branch or "-", one_line(status.objective, 60)])
    to = sys.stderr if as_json else sys.stdout
    show("", to=to)
    table(rows, to=to)
    return next((code for code in (INTERRUPTED, 1, 3) if code in codes), 0)
