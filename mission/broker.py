"""Sends Celery messages. Each holds only ids, so one that can't be sent is left for the scheduler to send again."""

import logging
import re
import uuid
from collections.abc import Iterable
from typing import Any, NamedTuple, cast

from celery import Celery
from kombu.exceptions import KombuError
from redis import ReadOnlyError, RedisError
from redis.exceptions import ClusterCrossSlotError, NoPermissionError, OutOfMemoryError

from mission import broker_url
from mission.domain.events import StoredEvent
from mission.domain.fleet import ADVANCE_QUEUE, FIRE_QUEUE, VERIFY_QUEUE, verifier_queue
from mission.domain.rows import AttemptRow
from mission.errors import MissionError, Refused, Unavailable
from mission.ledger.scheduling import InFlightAttempt
from mission.rules.state import State

EXECUTE, VERIFY, ADVANCE, FIRE = "mission.execute", "mission.verify", "mission.advance", "mission.fire"
# Two queues that hold no work, and that a cluster would keep in different slots.
PROBE_QUEUES = ["mission.probe.a", "mission.probe.b"]
# Every worker and verifier subscribes to this, and takes no work if it may not.
CONTROL_CHANNEL = "celery.pidbox"
FAULTS = (KombuError, RedisError, OSError)

log = logging.getLogger(__name__)


class Message(NamedTuple):
    """Where an attempt is sent next. Attempts with an equal `Message` share one."""

    queue: str
    key: str = ""
    batched: bool = False

    @classmethod
    def of(cls, attempt: AttemptRow | InFlightAttempt) -> "Message":
        if attempt.status == "claimed":
            return cls(attempt.queue or "", attempt.batch or attempt.token, attempt.batch is not None)
        return cls(VERIFY_QUEUE)


class Broker:
    def __init__(self, url: str) -> None:
        url, tls, options = broker_url.parse(url)
        # Named here, as a CELERY_RESULT_BACKEND that is meant for the user's own app would outrank the setting.
        self.app: Celery = Celery("mission", backend="disabled", set_as_current=False, fixups=[])
        self.app.conf.update(
            broker_url=url,
            # These two outrank a CELERY_BROKER_URL that is meant for the user's own app.
            broker_read_url=url,
            broker_write_url=url,
            broker_use_ssl=tls,
            broker_transport_options={
                # The ledger decides what is sent again. Redis's own redelivery would only repeat long tasks' messages.
                "ack_emulation": False,
                "priority_steps": [0],
                "max_retries": 0,
                "health_check_interval": 10,
                **options,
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

    def send(self, attempts: Iterable[tuple[str, AttemptRow | InFlightAttempt]]) -> None:
        """Send attempts, each given with its mission's id. Stop at the first failure."""
        messages: dict[Message, dict[str, list[str]]] = {}
        for mission_id, attempt in attempts:
            messages.setdefault(Message.of(attempt), {}).setdefault(mission_id, []).append(attempt.token)
        for (queue, _, batched), tokens in messages.items():
            name, arguments = (VERIFY, []) if queue == VERIFY_QUEUE else (EXECUTE, [tokens, batched])
            if not self._send(queue, name, arguments):
                return

    def deliver(self, *states: State) -> None:
        """Send the messages that a committed transaction made due, and log its events, one line for each type."""
        due = [
            (task.priority if (task := state.task_rows.get(attempt.task or "")) else 0, state.mission.id, attempt)
            for state in states
            for attempt in state.attempt_rows.values()
            if attempt.sent_at == state.now and attempt.status in ("claimed", "reported")
        ]
        # A queue and a batch both run in the order of sending.
        self.send((mission_id, attempt) for _, mission_id, attempt in sorted(due, key=lambda each: -each[0]))
        alike: dict[tuple[str, str], list[StoredEvent]] = {}
        for state in states:
            for entry in state.entries:
                alike.setdefault((state.mission.id, entry.type), []).append(entry)
        for (mission_id, kind), (first, *more) in alike.items():
            log.info(
                kind, extra={"mission": mission_id, "task": first.task, "seq": first.seq, "more": len(more) or None}
            )

    def request_dispatch(self) -> None:
        """Have the coordinator run now, and not at its next tick."""
        self._send(ADVANCE_QUEUE, ADVANCE, [])

    def request_firing(self) -> None:
        """Have a verifier start the missions of the schedules that are due."""
        self._send(FIRE_QUEUE, FIRE, [])

    def wake_verifier(self, capabilities: Iterable[str] = ()) -> None:
        """Have a verifier look for reports: one with just these capabilities, or with none given, any."""
        self._send(verifier_queue(capabilities), VERIFY, [])

    def _send(self, queue: str, name: str, arguments: list[Any]) -> bool:
        try:
            with self.app.producer_pool.acquire(block=True) as producer:
                # A wake-up that is still queued will be taken after this commit, so a second would add nothing.
                if not arguments and _queue_length(producer, queue):
                    return True
                # Version 2 of Celery's protocol. `send_task` would spend as long again on routing and a result.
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
            with self.app.producer_pool.acquire(block=True) as producer:
                return _queue_length(producer, queue)
        except FAULTS as error:
            raise Unavailable(f"can't reach the broker: {error}; check MISSION_BROKER_URL") from error

    def check(self) -> None:
        """Wait, send and subscribe, as a role does. Raise Refused for a server on which that can never work."""
        try:
            with self.app.connection_for_write() as connection:
                channel = cast(Any, connection.channel())
                channel.client.brpop(PROBE_QUEUES, 0.01)
                # A server that is out of memory refuses only the commands that add to it.
                channel.client.lpush(PROBE_QUEUES[0], "")
                channel.client.delete(PROBE_QUEUES[0])
                channel.subclient.psubscribe(channel.keyprefix_fanout + CONTROL_CHANNEL)
                channel.subclient.parse_response(block=False, timeout=channel.socket_timeout)
        except FAULTS as error:
            raise _explained(error) from error

    def close(self) -> None:
        self.app.close()


def _explained(error: Exception) -> MissionError:
    said = str(error)
    if isinstance(error, ClusterCrossSlotError) or re.search("cluster ?(mode|is down|down)|hash slot", said, re.I):
        return Refused(f"MISSION_BROKER_URL: {broker_url.NO_CLUSTER}")
    if re.search("unknown command .brpop", said, re.I):
        return Refused(f"MISSION_BROKER_URL names a sentinel as a server; write it as {broker_url.SENTINEL_FORM}")
    if "CERTIFICATE_VERIFY_FAILED" in said:
        remedy = "use the name that it is for, and add `?ssl_ca_certs=FILE` if its CA is your own"
        return Refused(f"the broker's certificate is not trusted ({said}); in MISSION_BROKER_URL, {remedy}")
    if isinstance(error, ReadOnlyError):
        return Unavailable("the broker is a read-only replica; name its master, or its sentinels")
    if isinstance(error, OutOfMemoryError):
        return Unavailable("the broker is out of memory, and takes no messages; raise its `maxmemory`, or free some")
    if isinstance(error, NoPermissionError):
        remedy = "give it keys and channels, as with `ACL SETUSER NAME ~* &* +@all -@admin`"
        return Unavailable(f"the broker refuses the user in MISSION_BROKER_URL ({said}); {remedy}")
    return Unavailable(f"can't reach the broker: {said}; check MISSION_BROKER_URL")


def _queue_length(producer: Any, queue: str) -> int:
    """Ask Redis directly. With one step of priority, Kombu keeps a queue in one list of the same name."""
    return int(producer.channel.client.llen(queue))
