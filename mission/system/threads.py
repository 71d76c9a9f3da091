"""Background threads that can't die unseen."""

import logging
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

# A command that has waited this long says what for.
SILENT_SECONDS = 20.0
EXIT_SOFTWARE = 70

log = logging.getLogger(__name__)


def start_vital(name: str, run: Callable[[], object]) -> threading.Thread:
    """Start a thread that its process can't work without. If it raises, the process ends, and so is restarted."""

    def guarded() -> None:
        try:
            run()
        except (Exception, SystemExit):
            log.exception("the thread `%s` failed, so its process ends", name)
            os._exit(EXIT_SOFTWARE)

    thread = threading.Thread(target=guarded, name=name, daemon=True)
    thread.start()
    return thread


@contextmanager
def announcing(awaited: str) -> Iterator[None]:
    """Say what the block is waiting for, if it takes long."""
    timer = threading.Timer(SILENT_SECONDS, log.warning, ["still waiting for %s", awaited])
    timer.daemon = True
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
