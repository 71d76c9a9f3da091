"""`mission up`, `down`, `doctor`, `workers`, `prune` and `migrate`."""

import json
import signal
from datetime import timedelta
from typing import Annotated

import typer

from mission.cli.options import Json, connect, duration
from mission.cli.terminal import Word, local_time, say, show, table, warn
from mission.errors import MissionError, Refused, Unavailable, exit_code
from mission.local.home import Home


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
            "slots": member.slots,
            "running": running.get(member.id, 0),
            "limit": member.limit,
            "seen_at": member.seen_at and member.seen_at.isoformat(),
            "authority": member.contract and member.contract.authority,
            "capabilities": list(member.contract.capabilities) if member.contract else [],
            "adapters": sorted(member.contract.adapters) if member.contract else [],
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
        offer = pool and [pool.authority, ",".join(pool.capabilities) or "-", ",".join(sorted(pool.adapters))]
        heartbeat = local_time(member.seen_at)
        rows.append([pool.pool if pool else "-", member.id, member.standing, slots, heartbeat, *(offer or ["-"] * 3)])
    table([["POOL", "PROCESS", "STATE", "SLOTS", "HEARTBEAT", "AUTHORITY", "CAPABILITIES", "ADAPTERS"], *rows])
    if scores:
        show("")
        table([["POOL", "ADAPTER", "SCORE"], *([*kind, f"{score:.2f}"] for kind, score in sorted(scores.items()))])


def prune(
    older_than: Annotated[str, typer.Option(metavar="TIME", help="How long ago a mission has to have ended.")] = "30d",
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would go.")] = False,
) -> None:
    """Delete missions that ended long ago, and the artifacts that no mission holds."""
    age = timedelta(seconds=duration("--older-than", older_than))
    missions, artifacts, size = connect().admin.prune(age, dry_run)
    show(f"{'would delete' if dry_run else 'deleted'} missions: {missions}, artifacts: {artifacts} ({size:,} bytes)")


def migrate() -> None:
    """Bring the ledger to this release's schema, and make its database roles."""
    admin = connect().admin
    if not admin.migrate():
        warn("this login may not make roles, so none were made; migrate as one with CREATEROLE")
    show(f"the ledger is at schema {admin.check_ledger()}")
