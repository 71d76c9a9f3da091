"""Messages. Each is a hint that holds only ids, so one that can't be sent is left for the scheduler to send again."""

import logging
import uuid
from collections.abc import Iterable
from typing import Any, NamedTuple

from celery import Celery
from kombu.exceptions import KombuError
from redis import RedisError

from mission.errors import Refused, Unavailable
from mission.model.events import Entry
from mission.model.fleet import ADVANCE_QUEUE, VERIFY_QUEUE
from mission.rules.state import State

EXECUTE, VERIFY, ADVANCE = "mission.execute", "mission.verify", "mission.advance"
SCHEMES = ("redis://", "rediss://", "redis+socket://")
FAULTS = (KombuError, RedisError, OSError)

log = logging.getLogger(__name__)


class Hint(NamedTuple):
    mission_id: str
    token: str
    # The same for tokens that travel together.
    message: str
    # Its pool's, or None for the verifiers'.
    queue: str | None


class Broker:
    def __init__(self, url: str) -> None:
        url = url.replace("unix://", "redis+socket://", 1) if url.startswith("unix://") else url
        if not url.startswith(SCHEMES):
            raise Refused("MISSION_BROKER_URL has to look like redis://:password@host:6379/0")
        self.app: Celery = Celery("mission", set_as_current=False, fixups=[])
        self.app.conf.update(
            broker_url=url,
            # These two outrank a CELERY_BROKER_URL that is meant for the user's own app.
            broker_read_url=url,
            broker_write_url=url,
            broker_transport_options={
                # The ledger decides what is sent again. Redis's own redelivery would only repeat long tasks' messages.
                "ack_emulation": False,
                "max_retries": 0,
                "socket_timeout": 10,
                "socket_connect_timeout": 5,
                "socket_keepalive": True,
                "health_check_interval": 10,
            },
            broker_connection_max_retries=None,
            broker_connection_retry_on_startup=True,
            broker_channel_error_retry=True,
            task_serializer="json",
            accept_content=["json"],
            task_ignore_result=True,
            task_publish_retry=False,
            result_expires=None,
            # Together, these let a worker hold no more messages than it has slots.
            task_acks_late=True,
            worker_prefetch_multiplier=1,
            # A task runs under its lease in the ledger, whatever happens to the broker.
            worker_cancel_long_running_tasks_on_connection_loss=False,
        )

    def send(self, hints: Iterable[Hint]) -> None:
        messages: dict[tuple[str, str, str | None], list[str]] = {}
        for hint in hints:
            messages.setdefault((hint.mission_id, hint.message, hint.queue), []).append(hint.token)
        for (mission_id, _, queue), tokens in messages.items():
            if not self._send(EXECUTE if queue else VERIFY, queue or VERIFY_QUEUE, [mission_id, tokens]):
                return

    def deliver(self, state: State) -> None:
        """Tell the fleet of what a committed transaction made due, and log its events."""
        self.send(
            Hint(
                state.mission.id, attempt.token, attempt.message, attempt.queue if attempt.status == "claimed" else None
            )
            for attempt in state.attempt_rows.values()
            if attempt.sent_at == state.now and attempt.status in ("claimed", "reported")
        )
        alike: dict[str, list[Entry]] = {}
        for entry in state.entries:
            alike.setdefault(entry.type, []).append(entry)
        for kind, (first, *more) in alike.items():
            facts = {"mission": state.mission.id, "task": first.task, "seq": first.seq, "more": len(more) or None}
            log.info(kind, extra=facts)

    def nudge(self) -> None:
        """Have the coordinator run now, and not at its next tick."""
        self._send(ADVANCE, ADVANCE_QUEUE, [])

    def _send(self, name: str, queue: str, arguments: list[Any]) -> bool:
        try:
            # Version 2 of Celery's protocol. `send_task` would spend as long again on routing and a result.
            with self.app.producer_pool.acquire(block=True) as producer:
                own = str(uuid.uuid4())
                headers = {"lang": "py", "task": name, "id": own, "root_id": own, "parent_id": None, "group": None}
                headers["argsrepr"] = repr(arguments)[:200]
                producer.publish([arguments, {}, {}], queue, headers=headers, correlation_id=own, serializer="json")
        except FAULTS as error:
            log.warning("can't reach the broker (%s); the work is in the ledger and will be sent again", error)
            return False
        return True

    def depth(self, queue: str) -> int:
        try:
            with self.app.connection_for_write() as connection:
                channel: Any = connection.default_channel
                return int(channel.queue_declare(queue).message_count)
        except FAULTS as error:
            raise Unavailable(f"can't reach the broker: {error}; check MISSION_BROKER_URL") from error

    def close(self) -> None:
        self.app.close()
