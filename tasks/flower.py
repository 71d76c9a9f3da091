"""The `flower` role: Celery's own dashboard, read-only and with a bounded memory."""

import ipaddress
import os

from mission.broker import Broker
from mission.config.settings import Settings
from mission.errors import Refused
from mission.local import control
from mission.local.home import Home


def run_flower(settings: Settings, host: str, port: int) -> None:
    if not _is_loopback(host) and not os.environ.get("FLOWER_BASIC_AUTH"):
        raise Refused(f"Flower has no login of its own; to serve it on {host}, set FLOWER_BASIC_AUTH=user:password")
    if settings.database_url and not settings.broker_url:
        raise Refused("Flower needs MISSION_BROKER_URL")
    # The hold keeps the local stack from going idle under it.
    _hold = None if settings.broker_url else control.start(settings, apply_settings=False)
    app = Broker(settings.broker_url or Home(settings.home).broker_url).app
    options = [
        f"--address={host}",
        f"--port={port}",
        "--max-tasks=10000",
        "--max-workers=1000",
        "--purge-offline-workers=3600",
        "--read-only=true",
        "--logging=none",
        # Or it would run any flowerconfig.py in the working folder.
        f"--conf={os.devnull}",
    ]
    try:
        app.start(["flower", *options])
    except OSError as error:
        raise Refused(f"can't listen on {host}:{port}: {error.strerror}; choose another with --port") from None


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
