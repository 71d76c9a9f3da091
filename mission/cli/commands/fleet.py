"""The commands that operate the local stack or a fleet, from `mission up` to those that run one role or server."""

import json
import os
import signal
import sys
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import Annotated, NoReturn

import typer

from mission.cli.options import Json, connect, duration
from mission.cli.terminal import Word, local_time, say, show, table, warn
from mission.errors import MissionError, Refused, Unavailable, exit_code
from mission.local.home import Home
from mission.system import web_address
from mission.system.role_processes import command

FLOWER_URL = "http://127.0.0.1:5555"

Concurrency = Annotated[int | None, typer.Option(min=1, max=4096, metavar="N", help="How many to run at once.")]
Capability = Annotated[list[str] | None, typer.Option(metavar="C", help="Something that it declares.")]
Plugin = Annotated[list[Path] | None, typer.Option(metavar="FILE.py", help="Load this beside MISSION_PLUGINS.")]


def up(detach: Annotated[bool, typer.Option("--detach", "-d", help="Leave it running and return.")] = False) -> None:
    """Start the local stack with its dashboard, and keep it until `mission down` or Ctrl-C."""
    from mission.config.settings import Settings
    from mission.local import control

    settings = Settings.load()
    if settings.database_url:
        raise Refused("MISSION_DATABASE_URL names your own servers; start each role by itself, or unset it")
    stack = control.start(settings, apply_settings=True, pin=True)
    if stack.warning:
        warn(stack.warning)
    show(f"the local stack is up, with its data and logs in {settings.home}")
    if stack.dashboard:
        show(f"its dashboard is at {stack.dashboard}")
    if detach:
        return
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        stack.ended(wait_seconds=None)
    except KeyboardInterrupt:
        down()
    else:
        if not stack.was_stopped():
            raise Unavailable(f"the local stack has died; see {Home(settings.home).log('supervisor')}")


def down() -> None:
    """Stop the local stack. Unfinished missions go on when it next starts."""
    from mission.config.settings import Settings
    from mission.local import control

    say("the local stack has stopped" if control.stop(Home(Settings.load().home)) else "the local stack is not running")


def doctor() -> None:
    """Check this machine and the settings, and name the remedy for each fault."""
    from mission.service.doctor import checks

    worst = 0
    for name, check in checks():
        try:
            show(Word("ok     "), f"{name}: {check()}")
        except MissionError as error:
            show(Word("fault  "), f"{name}: {error}")
            worst = max(worst, exit_code(error))
    raise typer.Exit(worst)


def workers(as_json: Json = False) -> None:
    """List the fleet: pools, slots, last heartbeats and scores."""
    members, running, scores = connect().read.fleet()
    found = [
        {
            "id": member.id,
            "role": member.role,
            "pool": member.contract and member.contract.pool,
            "present": member.present,
            "fault": member.fault,
            "slots": member.slots,
            "running": running.get(member.id, 0),
            "limit": member.limit,
            "seen_at": member.seen_at and member.seen_at.isoformat(),
            "authority": member.contract and member.contract.authority,
            "capabilities": list((member.contract or member).capabilities or ()),
            "adapters": sorted(member.contract.adapters) if member.contract else [],
            "agents": sorted(member.contract.agents) if member.contract else [],
        }
        for member in members
    ]
    scored = [{"pool": pool, "adapter": adapter, "score": score} for (pool, adapter), score in sorted(scores.items())]
    if as_json:
        print(json.dumps({"members": found, "scores": scored}))
        return
    rows: list[list[object]] = []
    for member in sorted(members, key=lambda each: (each.contract is None, each.contract and each.contract.pool)):
        pool = member.contract
        slots = f"{running.get(member.id, 0)}/{member.slots}" if pool else member.slots or "-"
        adapters = [*sorted(pool.adapters), *(f"agent({name})" for name in sorted(pool.agents))] if pool else []
        offer = [pool.authority, ",".join(pool.capabilities) or "-", ",".join(adapters)] if pool else []
        offer = offer or ["-", ",".join(member.capabilities or "-"), "-"]
        heartbeat = local_time(member.seen_at)
        rows.append([pool.pool if pool else "-", member.id, member.standing, slots, heartbeat, *offer])
    table([["POOL", "PROCESS", "STATE", "SLOTS", "HEARTBEAT", "AUTHORITY", "CAPABILITIES", "ADAPTERS"], *rows])
    for member in members:
        if member.standing == "faulty":
            warn(f"{member.id} can't work: {member.fault}")
    if scores:
        show("")
        table([["POOL", "ADAPTER", "SCORE"], *([*kind, f"{score:.2f}"] for kind, score in sorted(scores.items()))])


def prune(
    older_than: Annotated[str, typer.Option(metavar="TIME", help="How long ago a mission has to have ended.")] = "30d",
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would go.")] = False,
) -> None:
    """Delete missions that ended long ago, and the artifacts that no mission holds."""
    age = timedelta(seconds=duration("--older-than", older_than))
    missions, artifacts, size = connect().prune(age, dry_run)
    show(f"{'would delete' if dry_run else 'deleted'} missions: {missions}, artifacts: {artifacts} ({size:,} bytes)")


def migrate() -> None:
    """Bring the ledger to this release's schema, and make its database roles."""
    service = connect()
    if not service.migrate():
        warn("this login may not make roles, so none were made; migrate as one with CREATEROLE")
    show(f"the ledger is at schema {service.read.check_ledger()}")


def _exec_role(role: str, **options: object) -> NoReturn:
    os.execv(sys.executable, command(role, sys.executable, **options))


def scheduler() -> None:
    """Run a scheduler in the foreground. A fleet may have any number."""
    _exec_role("scheduler")


def verifier(concurrency: Concurrency = None, plugin: Plugin = None, capability: Capability = None) -> None:
    """Run a verifier in the foreground."""
    _exec_role(
        "verifier", flags={"concurrency": concurrency, "plugins": plugin or [], "capabilities": capability or []}
    )


def worker(
    pool: Annotated[str, typer.Option(metavar="NAME", help="The pool that it joins.")] = "default",
    capability: Capability = None,
    authority: Annotated[str | None, typer.Option(metavar="LEVEL", help="The most that its tasks may have.")] = None,
    concurrency: Concurrency = None,
    limit: Annotated[int | None, typer.Option(min=1, metavar="N", help="The most at once in the whole pool.")] = None,
    plugin: Plugin = None,
    agent: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="One of the operator's [agents]. The first is the default.")
    ] = None,
    repository: Annotated[
        list[Path] | None, typer.Option(metavar="DIR", help="It may apply changes to repositories in here.")
    ] = None,
) -> None:
    """Run a worker in the foreground. On SIGTERM it finishes its tasks and exits."""
    flags = {"capabilities": capability or [], "authority": authority, "concurrency": concurrency, "limit": limit}
    host_flags = {"plugins": plugin or [], "agents": agent or [], "repositories": repository or []}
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
    listener = web_address.listen(host, port)
    token, link = web_address.token_and_link(host, listener.getsockname()[1], service.settings.web_token)
    service.read.check_ledger()
    show(f"the dashboard is at {link}")
    with suppress(KeyboardInterrupt):
        app.serve(service, listener, token, [host, *(allow_host or [])], flower)


def mcp() -> None:
    """Serve Mission's tools to an agent, over stdio. Paths are relative to this folder."""
    from mission.mcp.server import serve

    serve()
