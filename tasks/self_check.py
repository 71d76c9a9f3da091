"""Keeps testing whether a role can do its work, so that its heartbeats say more than that its process exists."""

import logging
import time
from collections.abc import Callable, Sequence
from typing import NoReturn

from mission.domain.outages import HostFault
from mission.domain.text import error_line
from mission.errors import MissionError

# Each mends what it can, and raises if the role can't work.
Test = Callable[[], object]

log = logging.getLogger(__name__)


class SelfCheck:
    def __init__(self, tests: Sequence[Test]) -> None:
        self._tests = tests
        self.fault: str | None = None
        # Whether the fault is this host's own, so that its work is better sent elsewhere.
        self.is_unfit = False

    def repeat(self, seconds: float) -> NoReturn:
        """Run in a thread of its own, as a test may wait, and heartbeats must not."""
        while True:
            time.sleep(seconds)
            before = self.fault
            try:
                for test in self._tests:
                    test()
                self.fault, self.is_unfit = None, False
            except Exception as error:
                self.fault = error_line(error, 500)
                self.is_unfit = isinstance(error, HostFault)
                if not before:
                    log.warning("it can't work: %s", error, exc_info=not isinstance(error, MissionError))
            if before and not self.fault:
                log.info("it can work again")
