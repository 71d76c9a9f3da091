"""The commands that run one server: `mission scheduler`, `verifier`, `worker`, `flower`, `web` and `mcp`."""

import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated, NoReturn

import typer

from mission.cli.options import connect
from mission.cli.terminal import show
from mission.errors import Refused
from mission.system import web_address
from mission.system.role_processes import command

FLOWER_URL = "http://127.0.0.1:5555"

Concurrency = Annotated[int | None, typer.Option(min=1, max=4096, metavar="N", help="How many to run at once.")]
Plugin = Annotated[list[Path] | None, typer.Option(metavar="FILE.py", help="Load this beside MISSION_PLUGINS.")]


def _exec_role(role: str, **options: object) -> NoReturn:
    os.execv(sys.executable, command(role, sys.executable, **options))


def scheduler() -> None:
    """Run a scheduler in the foreground. A fleet may have any number."""
    _exec_role("scheduler")


def verifier(concurrency: Concurrency = None, plugin: Plugin = None) -> None:
    """Run a verifier in the foreground."""
    _exec_role("verifier", flags={"concurrency": concurrency, "plugins": plugin or []})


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
    host_flags = {"plugins": plugin or [], "agent": agent, "repositories": repository or []}
    _exec_role("worker", pool=pool, flags=flags | host_flags)


def flower(
    host: Annotated[str, typer.Option(metavar="H", help="Past loopback, it needs FLOWER_BASIC_AUTH.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535, metavar="N")] = 5555,
) -> None:
    """Run Flower, which shows the fleet's workers, queues and messages."""
    _exec_role("flower", host=host, port=port)


def web(
    host: Annotated[str, typer.Option(metavar="H", help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int | None, typer.Option(min=0, max=65535, metavar="N", help="8700, if it is free.")] = None,
    allow_host: Annotated[list[str] | None, typer.Option(metavar="NAME", help="A name that it is reached by.")] = None,
    flower: Annotated[str, typer.Option(metavar="URL", help="Where its link to Flower goes.")] = FLOWER_URL,
) -> None:
    """Serve the dashboard and the HTTP API, in the foreground."""
    from mission.web import app

    if not flower.startswith(("http://", "https://")):
        raise Refused(f"--flower takes a URL, such as {FLOWER_URL}")
    service = connect("web")
    given = service.settings.web_token
    token, listener = given or web_address.new_token(), web_address.listen(host, port)
    service.admin.check_ledger()
    # A token that the operator chose stays out of the logs.
    show(f"the dashboard is at {web_address.link(host, listener.getsockname()[1], None if given else token)}")
    with suppress(KeyboardInterrupt):
        app.serve(service, listener, token, [host, *(allow_host or [])], flower)


def mcp() -> None:
    """Serve Mission's tools to an agent, over stdio. Paths are relative to this folder."""
    from mission.mcp.stdio import serve

    serve()
