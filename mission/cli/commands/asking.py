"""The command that has a model or an agent draft a mission file: `ask`."""

import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from mission.cli.options import Budget, Out, budget_changes, connect
from mission.cli.terminal import Word, indented, say, show, warn
from mission.errors import MissionError, Refused
from mission.system.platforms import require_linux

if TYPE_CHECKING:
    from mission.config.settings import Settings
    from mission.domain.records import Usage
    from mission.service import Service

LARGEST_DRAFT_BYTES = 2**20


def ask(
    request: Annotated[str, typer.Argument(metavar="REQUEST", help="What you want, in your own words.")],
    inputs: Annotated[list[Path] | None, typer.Option("--input", metavar="PATH", help="A file or folder.")] = None,
    repository: Annotated[Path | None, typer.Option(metavar="DIR", help="A git repository to read or change.")] = None,
    agent: Annotated[str | None, typer.Option(metavar="NAME", help="Have it draft, such as claude or codex.")] = None,
    authority: Annotated[str, typer.Option(metavar="LEVEL", help="The most that the draft may have.")] = "propose",
    budget: Budget = None,
    save: Annotated[Path | None, typer.Option(metavar="FILE", help="By default a new mission.yaml here.")] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Run it without being asked.")] = False,
    out: Out = None,
) -> None:
    """Have a model or an agent draft a mission file, show it, and run it if you agree."""
    from mission.cli.follow import follow
    from mission.domain.mission_file import Budget as Limits
    from mission.intake.parsing import changed_budget
    from mission.llm import drafting, writers
    from mission.llm.draft_request import DraftRequest
    from mission.llm.draft_yaml import as_yaml

    # The draft's checks are tried on this machine.
    require_linux("the sandbox")
    service = connect()
    model = service.settings.model if agent is None else None
    agents = [] if model else _agents(service.settings, agent)
    asked = DraftRequest(service.settings, request, authority, save, inputs or [], repository)
    limits, file = changed_budget(Limits(), budget_changes(budget)) or Limits(), asked.file
    writer: writers.Writer
    if model:
        writer = writers.ModelWriter(model, limits, lambda outage: say(Word("waiting"), f": {outage}"))
    else:
        service.start_agents(agents)
        run = partial(_run_agent, service, asked.folder)
        writer = writers.AgentWriter(next(iter(agents), None), limits, asked.files, run)
    members = service.read.fleet(for_work=True).members
    say(f"asking {model or ' '.join(['the agent', *agents])}")
    mission, doubt = drafting.Drafter(asked, service.settings, limits, members).draft(writer, _print_refusal)
    show(text := as_yaml(mission, writer.usage))
    try:
        with file.open("x", encoding="utf-8") as saved:
            saved.write(text)
    except OSError as error:
        raise Refused(f"can't write {file}: {error.strerror}; the draft is above") from None
    say(f"saved as {file}")
    if doubt:
        warn("it is likely to fail:\n", indented(doubt, 2))
    if left := drafting.uncovered(mission):
        warn("no deliverable covers these words:\n", indented("\n".join(left), 2))
    if not (yes or _confirm_run()):
        say(f"read it, and then: mission run {file}")
        return
    raise typer.Exit(follow(service, service.submit(file, usage=writer.usage), out, as_json=False))


def _agents(settings: "Settings", given: str | None) -> list[str]:
    """Name the agent that drafts. On a fleet, with none named, a pool's first does."""
    from mission.config import installed_agents
    from mission.config.operator_file import Config
    from mission.llm.gateway import NO_MODEL

    if settings.database_url:
        return [] if given is None else [given]
    config, environment = Config.load(settings.config), settings.environment
    try:
        installed_agents.declaring(config, environment, name := installed_agents.choose(config, environment, given))
    except Refused as error:
        raise error if given is not None else Refused(f"{NO_MODEL}. An agent could draft, but {error}") from None
    return [name]


def _run_agent(service: "Service", folder: Path, mission: dict[str, Any]) -> tuple[str, "Usage"]:
    """Run the mission in which an agent drafts, and return the draft with what it cost."""
    from mission.domain.records import Usage
    from mission.rules.verification.verdict import first_fault

    mission_id = service.submit(mission, folder=folder)
    say(f"it drafts in mission {mission_id}")
    with service.cancelling_on_exit(mission_id):
        status = service.read.wait(mission_id, None)
    if status.outcome != "verified":
        waits = (f"it waits for {each.missing}: {each.name}" for each in status.blockers)
        why = next(waits, None) or first_fault(status.tasks["draft"].evidence) or status.reason
        remedy = f"see `mission logs {mission_id}`, or set MISSION_MODEL to have a model draft"
        raise MissionError(f"the agent gave no draft ({why}); {remedy}")
    report = service.read.view(mission_id, lambda state: state.attempt(state.task("draft").passed_token or "").report)
    assert report
    (blob,) = report.outputs.values()
    if blob.size > LARGEST_DRAFT_BYTES:
        raise MissionError(f"the agent's draft is over {LARGEST_DRAFT_BYTES // 2**20} MB; ask in other words")
    spent = {"tokens": status.tokens or None, "usd": status.usd or None}
    text = b"".join(service.read.store.read(blob)).decode("utf-8-sig", "replace")
    return text, (report.usage or Usage()).model_copy(update=spent)


def _print_refusal(heading: str, faults: str) -> None:
    say(heading, "\n", indented(faults, 2))


def _confirm_run() -> bool:
    if not (sys.stdin is not None and sys.stdin.isatty() and sys.stdout.isatty() and sys.stderr.isatty()):
        return False
    print("run it? [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")
