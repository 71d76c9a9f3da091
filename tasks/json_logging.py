"""Writes a role's own log to stderr, one JSON object a line."""

import json
import logging
import os
from collections.abc import Collection
from datetime import UTC, datetime

from celery import signals

from workers.output_log import readable

FIELDS = ("mission", "task", "seq", "more")
LONGEST_MESSAGE_BYTES = 16_000


class JsonLines(logging.Formatter):
    # A role sets these once it has read them, since a plugin that uses `logging` writes to this log too.
    secrets: Collection[str] = ()

    def __init__(self, role: str) -> None:
        super().__init__()
        self._role = role

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "at": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "role": self._role,
            "pid": record.process,
            "message": self._masked(record.getMessage()),
        }
        line |= {name: value for name in FIELDS if (value := getattr(record, name, None)) is not None}
        if record.exc_info:
            line["error"] = self._masked(self.formatException(record.exc_info))
        return json.dumps(line)

    def _masked(self, text: str) -> str:
        return readable(text, self.secrets, most=LONGEST_MESSAGE_BYTES)


def configure(role: str) -> None:
    # On a descriptor of its own, since 2 leads to an attempt's log while a plugin runs.
    handler = logging.StreamHandler(os.fdopen(os.dup(2), "w"))
    handler.setFormatter(JsonLines(role))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    for name in ("mission", "scheduler", "tasks", "flower"):
        logging.getLogger(name).setLevel(logging.INFO)
    # With any receiver on this signal, Celery leaves logging as it is.
    signals.setup_logging.connect(lambda **_: None, weak=False)
