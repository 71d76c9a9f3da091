"""Starts a role for `mission`, which runs `python -P -m tasks ROLE OPTIONS` with one JSON object. Not for users."""

import gc
import json
import os
import sys
import warnings
from contextlib import suppress
from typing import Any

from celery.exceptions import SecurityWarning

from mission.config.operator_file import Pool
from mission.config.settings import Settings
from mission.domain.outages import StoreFault
from mission.domain.values import canonical
from mission.errors import MissionError, Refused, Unavailable, exit_code
from mission.local import control
from mission.local.home import Home
from tasks import json_logging

OBJECTS_BETWEEN_COLLECTIONS = 20_000


def start(role: str, options: dict[str, Any]) -> None:
    # Each role loads only what it uses.
    settings = Settings.load()
    if role == "flower":
        from tasks.flower import run_flower

        return run_flower(settings, **options)
    if role == "recheck":
        from tasks.recheck import run_recheck

        return run_recheck(settings, **options)
    if role in ("doctor", "probe"):
        from tasks.diagnostics import diagnose

        return print(canonical(diagnose(settings, json.load(sys.stdin) if role == "probe" else None)))
    if role == "challenge":
        from tasks.challenge import challenge

        return print(canonical(challenge(settings, sys.stdin.read())))
    if role == "shell":
        from tasks.shell import open_shell

        sys.exit(open_shell(settings, **options))

    from tasks.runtime import Runtime

    flags = Pool.from_flags(options.get("pool", "default"), options.get("flags", {}))
    on_local_stack = role != "scheduler" and not (settings.database_url or settings.broker_url)
    if on_local_stack:
        # The hold keeps the local stack from going idle under it.
        _hold, home = control.start(settings, apply_settings=False), Home(settings.home)
        urls = {"database_url": home.database_url(f"mission_{role}"), "broker_url": home.broker_url}
        settings = settings.model_copy(update=urls)
    runtime = Runtime(role, settings, local=on_local_stack or "local" in options)
    # A role waits for a broker that is only down.
    with suppress(Unavailable):
        runtime.broker.check()
    if role == "scheduler":
        from tasks.beat import run_scheduler

        return run_scheduler(runtime)

    from tasks.consumers import run_agent_worker, run_verifier, run_worker

    try:
        runtime.require_same_store()
    except StoreFault as error:
        raise Refused(str(error)) from None
    if "only_agent" in options:
        return run_agent_worker(runtime, options["pool"], options["only_agent"])
    return run_worker(runtime, options["pool"], flags) if role == "worker" else run_verifier(runtime, flags)


def main() -> int:
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    role, options = sys.argv[1:]
    # These are meant for the user's own Celery app, and would outrank this one's settings.
    for name in [name for name in os.environ if name.startswith("CELERY_")]:
        del os.environ[name]
    # Celery warns root about pickle, which is never accepted here.
    warnings.simplefilter("ignore", SecurityWarning)
    json_logging.configure(role)
    try:
        start(role, json.loads(options))
    except MissionError as error:
        print(f"mission: {error}", file=sys.stderr)
        return exit_code(error)
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
