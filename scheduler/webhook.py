"""Tells the operator's webhook that a mission has blocked or ended, in the Standard Webhooks format."""

import base64
import hmac
import json
import logging
import time
from contextlib import suppress
from http import HTTPStatus
from typing import NoReturn

from mission.errors import MissionError, Refused
from mission.ledger import outbox, queries, unit_of_work
from mission.ledger.connection import Ledger
from mission.ledger.outbox import Notice
from mission.system.retry_after import retry_after_seconds
from mission.views.blockers import list_blockers

TIMEOUT_SECONDS = 10
POLL_SECONDS = 1
CLEANUP_SECONDS = 60
MOST_BLOCKERS = 20
LONGEST_PAUSE_SECONDS = 3600
# The answers of a receiver that is overloaded, and how long it is left alone if it names no time.
OVERLOADED = (429, 502, 503, 504)
OVERLOADED_SECONDS = 2

log = logging.getLogger(__name__)


class Sender:
    def __init__(self, ledger: Ledger, url: str, secret: str) -> None:
        # Loaded here, so that a scheduler with no webhook doesn't carry it.
        import httpx2

        self._ledger, self._url, self._key = ledger, url, _key(secret)
        self._client, self._faults = httpx2.Client(timeout=TIMEOUT_SECONDS), httpx2.HTTPError
        self._paused_until = 0.0
        self._is_gone = False

    def send_next(self) -> bool:
        """Send the next notice that is due, and return whether there was one."""
        if self._is_gone or time.monotonic() < self._paused_until:
            return False
        with self._ledger.transaction() as session:
            if (notice := outbox.lease_next(session, 2 * TIMEOUT_SECONDS)) is None:
                return False
        problem = self._post(f"{notice.mission_id}-{notice.seq}", self._body(notice))
        if self._is_gone:
            log.error("the webhook answered 410 Gone, and gets nothing more until this scheduler is restarted")
        elif problem:
            log.warning("the webhook will be tried again: %s", problem, extra={"mission": notice.mission_id})
        with self._ledger.transaction() as session:
            outbox.finish_try(session, notice, not problem, self._paused_until - time.monotonic())
        return True

    def _body(self, notice: Notice) -> str:
        with self._ledger.transaction(snapshot=True) as session:
            state = unit_of_work.read_state(session, notice.mission_id)
            tasks = state.tasks(queries.blocked_task_ids(session, state.mission, MOST_BLOCKERS))
        waiting = [] if notice.outcome else list_blockers(state.mission, tasks)
        data = {"id": state.mission.id, "objective": state.mission.objective, "tolerated": state.mission.tolerated}
        data |= {name: getattr(notice, name) for name in ("seq", "status", "outcome", "revision")}
        told = [each.model_dump(include={"task", "missing", "name", "remedy"}) for each in waiting]
        kind = "mission.ended" if notice.outcome else "mission.blocked"
        return json.dumps({"type": kind, "timestamp": notice.at.isoformat(), "data": data | {"blockers": told}})

    def _post(self, name: str, body: str) -> str | None:
        """Post a signed body. Return what went wrong, without the URL, which may itself be a secret."""
        now = str(int(time.time()))
        signature = base64.b64encode(hmac.digest(self._key, f"{name}.{now}.{body}".encode(), "sha256")).decode()
        headers = {"webhook-id": name, "webhook-timestamp": now, "webhook-signature": f"v1,{signature}"}
        headers["content-type"] = "application/json"
        try:
            with self._client.stream("POST", self._url, content=body, headers=headers) as response:
                if response.is_success:
                    return None
                self._is_gone = response.status_code == HTTPStatus.GONE
                asked = retry_after_seconds(response.headers.get("retry-after", ""), LONGEST_PAUSE_SECONDS)
                pause_seconds = max(asked, OVERLOADED_SECONDS if response.status_code in OVERLOADED else 0)
                self._paused_until = time.monotonic() + pause_seconds
                return f"it answered {response.status_code}"
        except self._faults as error:
            return type(error).__name__


def _key(secret: str) -> bytes:
    try:
        return base64.b64decode(secret[6:] + "==") if secret.startswith("whsec_") else secret.encode()
    except ValueError:
        raise Refused("the webhook's secret starts with `whsec_`, so the rest of it has to be base64") from None


def send_forever(ledger: Ledger, sender: Sender | None) -> NoReturn:
    """Send each notice when it is due, or discard them all if there is no webhook."""
    while sender is None:
        with suppress(MissionError), ledger.transaction() as session:
            outbox.delete_untried(session)
        time.sleep(CLEANUP_SECONDS)
    while True:
        try:
            if sender.send_next():
                continue
        except MissionError as error:
            log.warning("the webhook has to wait: %s", error)
        except Exception:
            # Every later notice depends on this thread.
            log.exception("the webhook failed")
        time.sleep(POLL_SECONDS)
