"""Commands that run the local stack, or one role of a fleet."""

import os
import signal
import sys
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import Annotated, NoReturn

import typer

from mission.cli.options import connect, duration
from mission.cli.terminal import Word, say, show
from mission.errors import Refused, Unavailable
from mission.system.role_processes import command

FLOWER_URL = "http://127.0.0.1:5555"

Concurrency = Annotated[int | None, typer.Option(min=1, max=4096, metavar="N", help="How many to run at once.")]
Plugin = Annotated[list[Path] | None, typer.Option(metavar="FILE.py", help="Load this beside MISSION_PLUGINS.")]


def up(detach: Annotated[bool, typer.Option("--detach", "-d", help="Leave it running and return.")] = False) -> None:
    """Start the local stack with its dashboard, and keep it until `mission down` or Ctrl-C."""
    from mission.config.settings import Settings
    from mission.local import control
    from mission.local.home import Home

    settings = Settings.load()
    if settings.database_url:
        raise Refused("MISSION_DATABASE_URL names your own servers; start each role by itself, or unset it")
    home = Home(settings.home)
    hold = control.start(settings, insists=True, pin=True)
    if hold.warning:
        say(Word("warning"), f": {hold.warning}")
    show(f"the local stack is up, with its data and logs in {home.root}")
    if hold.dashboard:
        show(f"its dashboard is at {hold.dashboard}")
    if detach:
        return
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        hold.ended(wait_seconds=None)
    except KeyboardInterrupt:
        down()
    else:
        if not hold.was_stopped():
            raise Unavailable(f"the local stack has died; see {home.log('supervisor')}")


def down() -> None:
    """Stop the local stack. Unfinished missions go on when it next starts."""
    from mission.config.settings import Settings
    from mission.local import control
    from mission.local.home import Home

    say("the local stack has stopped" if control.stop(Home(Settings.load().home)) else "the local stack is not running")


def doctor() -> None:
    """Check this machine and the settings, and name the remedy for each fault."""
    from mission.service.diagnosis import examine

    raise typer.Exit(examine())


def migrate() -> None:
    """Bring the ledger to this release's schema, and make its database roles."""
    from mission.config.settings import Settings
    from mission.ledger import privileges, schema_version
    from mission.ledger.connection import Ledger

    if (url := Settings.load().database_url) is None:
        # The local stack migrates as it starts.
        connect()[1].ledger()
    else:
        ledger = Ledger(url)
        schema_version.migrate(ledger)
        given = {role: os.environ.get(f"MISSION_{role.upper()}_PASSWORD") for role in privileges.EVENTS}
        if not privileges.install(ledger, {role: password for role, password in given.items() if password}):
            say(Word("warning"), ": this login may not make roles, so none were made; migrate as one with CREATEROLE")
    show(f"the ledger is at schema {schema_version.REVISION}")


def prune(
    older_than: Annotated[str, typer.Option(metavar="TIME", help="How long ago a mission has to have ended.")] = "30d",
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would go.")] = False,
) -> None:
    """Delete missions that ended long ago, and the artifacts that no mission holds."""
    from mission.ledger import maintenance

    age = timedelta(seconds=duration("--older-than", older_than))
    with connect()[1].ledger().transaction() as connection:
        missions, artifacts, size = maintenance.prune(connection, age, dry_run)
    show(f"{'would delete' if dry_run else 'deleted'} missions: {missions}, artifacts: {artifacts} ({size:,} bytes)")


def _become(role: str, **options: object) -> NoReturn:
    os.execv(sys.executable, command(role, sys.executable, **options))


def scheduler() -> None:
    """Run a scheduler in the foreground. A fleet may have any number."""
    _become("scheduler")


def verifier(concurrency: Concurrency = None, plugin: Plugin = None) -> None:
    """Run a verifier in the foreground."""
    _become("verifier", flags={"concurrency": concurrency, "plugins": plugin or []})


def worker(
    pool: Annotated[str, typer.Option(metavar="NAME", help="The pool that it joins.")] = "default",
    capability: Annotated[list[str] | None, typer.Option(metavar="C", help="Something that it declares.")] = None,
    authority: Annotated[str | None, typer.Option(metavar="LEVEL", help="The most that its tasks may have.")] = None,
    concurrency: Concurrency = None,
    limit: Annotated[int | None, typer.Option(min=1, metavar="N", help="The most at once in the whole pool.")] = None,
    plugin: Plugin = None,
    agent: Annotated[str | None, typer.Option(metavar="NAME", help="One of the operator's [agents].")] = None,
    repository: Annotated[
        list[Path] | None, typer.Option(metavar="DIR", help="It may apply changes to repositories in here.")
    ] = None,
) -> None:
    """Run a worker in the foreground. On SIGTERM it finishes its tasks and exits."""
    flags = {"capabilities": capability or [], "authority": authority, "concurrency": concurrency, "limit": limit}
    _become(
        "worker", pool=pool, flags=flags | {"plugins": plugin or [], "agent": agent, "repositories": repository or []}
    )


def flower(
    host: Annotated[str, typer.Option(metavar="H", help="Past loopback, it needs FLOWER_BASIC_AUTH.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535, metavar="N")] = 5555,
) -> None:
    """Run Flower, which shows the fleet's workers, queues and messages."""
    _become("flower", host=host, port=port)


def web(
    host: Annotated[str, typer.Option(metavar="H", help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int | None, typer.Option(min=0, max=65535, metavar="N", help="8700, if it is free.")] = None,
    allow_host: Annotated[list[str] | None, typer.Option(metavar="NAME", help="A name that it is reached by.")] = None,
    flower: Annotated[str, typer.Option(metavar="URL", help="Where its link to Flower goes.")] = FLOWER_URL,
) -> None:
    """Serve the dashboard and the HTTP API, in the foreground."""
    from mission.system import web_address
    from mission.web import app

    if not flower.startswith(("http://", "https://")):
        raise Refused(f"--flower takes a URL, such as {FLOWER_URL}")
    client, session = connect()
    client._by += " (web)"
    session.inherits = True
    given = session.settings.web_token
    token, listener = given or web_address.new_token(), web_address.listen(host, port)
    session.ledger()
    # A token that the operator chose stays out of the logs.
    show(f"the dashboard is at {web_address.link(host, listener.getsockname()[1], None if given else token)}")
    with suppress(KeyboardInterrupt):
        app.serve(client, listener, token, [host, *(allow_host or [])], flower)


def mcp() -> None:
    """Serve Mission's tools to an agent, over stdio. Paths are relative to this folder."""
    from mission.mcp.stdio import serve

    serve()
