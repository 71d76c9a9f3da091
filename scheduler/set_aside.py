"""The missions that a coordinator passes over for a moment, so that they hold up no other."""

import logging
import time

from mission.errors import Locked, MissionError, Unavailable

# How long a coordinator waits for one mission's lock.
LOCK_WAIT_SECONDS = 1
LOCKED_SECONDS = 2
FAILED_SECONDS = 10
REPORT_AGAIN_SECONDS = 600

log = logging.getLogger(__name__)


def is_one_missions(error: Exception) -> bool:
    """Whether an error may be the fault of one mission's rows or locks. An outage is every mission's."""
    return isinstance(error, Locked) or not isinstance(error, Unavailable)


class SetAside:
    def __init__(self) -> None:
        # Until when each is passed over, and whether that is for a failure and not only a lock.
        self._until: dict[str, tuple[float, bool]] = {}
        self._reported_at: dict[str, float] = {}

    def add(self, mission_id: str, error: Exception) -> None:
        now, failed = time.monotonic(), not isinstance(error, Locked)
        self._until[mission_id] = now + (FAILED_SECONDS if failed else LOCKED_SECONDS), failed
        self._reported_at = {each: at for each, at in self._reported_at.items() if now < at + REPORT_AGAIN_SECONDS}
        if mission_id not in self._reported_at:
            self._reported_at[mission_id] = now
            trace = None if isinstance(error, MissionError) else error
            log.warning("a mission is passed over for now: %s", error, exc_info=trace, extra={"mission": mission_id})

    @property
    def missions(self) -> list[str]:
        self._until = {each: kept for each, kept in self._until.items() if kept[0] > time.monotonic()}
        return list(self._until)

    @property
    def failed(self) -> list[str]:
        """Those whose attempts can be neither started nor ended, and so must not keep slots from other missions."""
        return [each for each in self.missions if self._until[each][1]]
