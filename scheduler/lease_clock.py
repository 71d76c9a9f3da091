"""Says which lapsed leases may be taken back: those whose holders have had a fair chance to renew them.

No one can renew while the ledger is away or read-only, or while the host sleeps, and a clock that jumps ends every
lease at once. A scheduler sees all of these as a gap: in the ledger's time between two ticks, or in its own heartbeats.
Leases that ran out since the start of a gap stay with their holders until the scheduler has had some good ticks.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime

from mission.domain.fleet import FleetMember
from mission.rules import batching

TICK_SECONDS = 0.5
# A holder tries to renew at least every 2.5 s, and may have to connect again first.
LONGEST_CHANCE_SECONDS = 5
LONGEST_HEARTBEAT_SECONDS = 2
NEVER = datetime.min.replace(tzinfo=UTC)


def heartbeat_seconds(lease_seconds: float) -> float:
    return min(lease_seconds / 3, LONGEST_HEARTBEAT_SECONDS)


@dataclass
class _Gap:
    began: datetime
    good_seconds: float = 0
    is_backward: bool = False


class LeaseClock:
    """One scheduler's view of the ledger's time. It reads no clock itself."""

    def __init__(self, lease_seconds: float, member_id: str = "") -> None:
        self._member_id = member_id
        # What is left of a lease after the clock was put back.
        self.longest_lease_seconds = max(lease_seconds, LONGEST_CHANCE_SECONDS)
        self._chance_seconds = min(lease_seconds, LONGEST_CHANCE_SECONDS)
        # The shortest stop that could cost a healthy holder its lease, with a margin.
        slack_seconds = batching.lease_seconds(lease_seconds) / 3
        self._longest_tick = TICK_SECONDS + slack_seconds
        self._longest_beat = heartbeat_seconds(lease_seconds) + slack_seconds
        self._now = self._heard_at = NEVER
        # Oldest first. Each ends by itself, so a scheduler that is always late still takes leases back.
        self._gaps: list[_Gap] = []

    @property
    def went_back(self) -> bool:
        """Whether the clock was put back a moment ago."""
        return any(gap.is_backward for gap in self._gaps)

    def note_outage(self) -> None:
        self._gaps = [_Gap(min([self._now, *(gap.began for gap in self._gaps)]), is_backward=self.went_back)]

    def advance(self, now: datetime, members: Iterable[FleetMember]) -> datetime:
        """Take the ledger's time and members at a tick. The leases that ended by the result may be taken back."""
        heard_at = next((each.seen_at for each in members if each.id == self._member_id), None) or now
        passed_seconds = (now - self._now).total_seconds()
        if (now - heard_at).total_seconds() <= self._longest_beat:
            for gap in self._gaps:
                gap.good_seconds += min(abs(passed_seconds), TICK_SECONDS)
        self._gaps = [gap for gap in self._gaps if gap.good_seconds < self._chance_seconds]
        in_step = 0 <= passed_seconds <= self._longest_tick
        is_gap = not in_step or (now - self._heard_at).total_seconds() > self._longest_beat
        if is_gap and not (self._gaps and self._gaps[-1].good_seconds == 0):
            self._gaps.append(_Gap(min(self._now, heard_at)))
        if passed_seconds < 0:
            self._gaps[-1].is_backward = True
        self._now, self._heard_at = now, heard_at
        return min([now, *(gap.began for gap in self._gaps)])
