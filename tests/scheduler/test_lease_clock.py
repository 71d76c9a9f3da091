"""A lease is taken back only after its holder has had a fair chance to renew it."""

from datetime import UTC, datetime, timedelta

import pytest

from mission.domain.fleet import FleetMember
from scheduler.lease_clock import LeaseClock


class Ticking:
    def __init__(self):
        self.clock, self.now = LeaseClock(30, "own"), datetime(2030, 1, 1, tzinfo=UTC)
        self.heard_at = self.now
        assert self.ticks_until_fair(self.now) == 11

    def tick(self, seconds=0.5, heard=True):
        self.now += timedelta(seconds=seconds)
        self.heard_at = self.now if heard else self.heard_at
        return self.clock.advance(self.now, [FleetMember(id="own", role="scheduler", seen_at=self.heard_at)])

    def ticks_until_fair(self, lease_until, seconds=0.5):
        return next(count for count in range(1, 100) if self.tick(seconds) >= lease_until)


def test_a_lease_that_runs_out_in_ordinary_time_goes_at_once():
    ticking = Ticking()
    assert ticking.ticks_until_fair(ticking.now + timedelta(seconds=0.1)) == 1


@pytest.mark.parametrize("gap", ["jump", "read-only", "outage"])
def test_one_that_runs_out_in_a_gap_is_kept_for_five_seconds_of_good_ticks(gap):
    ticking = Ticking()
    lease_until = ticking.now + timedelta(seconds=28)
    if gap == "outage":
        ticking.clock.note_outage()
    for seconds in [0.5] * 120 if gap == "read-only" else [60]:
        assert ticking.tick(seconds, heard=False) < lease_until
    assert ticking.ticks_until_fair(lease_until) in (10, 11)


def test_a_scheduler_that_is_always_late_still_takes_leases_back():
    ticking = Ticking()
    assert ticking.ticks_until_fair(ticking.now + timedelta(seconds=1), seconds=4) < 15


def test_a_clock_that_was_put_back_is_noticed_for_a_while():
    ticking = Ticking()
    assert not ticking.clock.went_back
    assert ticking.tick(-3600) <= ticking.now and ticking.clock.went_back
    for _ in range(12):
        fair_until = ticking.tick()
    assert (fair_until, ticking.clock.went_back) == (ticking.now, False)
