"""What every role has: its name, the ledger and the broker."""

import logging
import os
import secrets
import socket
import time
from collections.abc import Callable, Iterator
from typing import TypeVar

from mission.broker import Broker
from mission.config.operator_file import Config
from mission.config.settings import Settings
from mission.domain.records import Blob
from mission.errors import Unavailable
from mission.ledger import schema_version
from mission.ledger.connection import Ledger

T = TypeVar("T")

RETRY_SECONDS = 0.5
SHORTEST_STALL_SECONDS = 5

log = logging.getLogger(__name__)


class Runtime:
    def __init__(self, role: str, settings: Settings, local: bool) -> None:
        database_url, broker_url = settings.urls()
        self.settings = settings
        # On the local stack the operator and the user are one person, on one machine.
        self.local = local
        self.config = Config.load(settings.config)
        self.name = f"{role}-{os.getpid()}-{secrets.token_hex(2)}@{socket.gethostname()}"
        self.lease_seconds = settings.lease_seconds
        self.ledger = Ledger(database_url, stall_seconds=max(2 * self.lease_seconds, SHORTEST_STALL_SECONDS))
        self.broker = Broker(broker_url)
        with self.ledger.transaction() as session:
            schema_version.require_current(session)

    def read(self, blob: Blob) -> Iterator[bytes]:
        """Read stored bytes, waiting out an outage at any point on the way."""
        return self.ledger.artifacts.read(blob, retry=retry_while_unavailable)


def retry_while_unavailable(step: Callable[[], T]) -> T:
    """Repeat a step until the ledger is back. Finished work is worth more than a slot that could do nothing anyway."""
    warned = False
    while True:
        try:
            return step()
        except Unavailable as error:
            if not warned:
                log.warning("waiting for the ledger: %s", error)
            warned = True
            time.sleep(RETRY_SECONDS)
