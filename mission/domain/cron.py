"""The times that a cron expression names in a time zone. cronsim finds them, by the rules of Debian's cron."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import takewhile
from typing import NamedTuple, Self
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError

from mission.domain.text import one_line, suggestion
from mission.errors import Refused

LONGEST_EXPRESSION = 500
NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
FORM = "write minute, hour, day of month, month and day of week in quotes, as in '30 6 * * MON-FRI', or @daily"
RANGES = {
    "minute": "0 to 59",
    "hour": "0 to 23",
    "day-of-month": "a day that the month has, or L for its last",
    "month": "1 to 12, or JAN to DEC",
    "day-of-week": "0 to 7, or SUN to SAT, where 0 and 7 are Sunday",
}


class Cron(NamedTuple):
    """An expression in a zone. Its times are in UTC, since Python compares two times in one zone by the wall clock."""

    expression: str
    timezone: str

    @classmethod
    def parse(cls, expression: str, timezone: str, now: datetime) -> Self:
        """Check what a user typed. Raises Refused."""
        fields = NICKNAMES.get(expression.strip().lower(), expression).split()
        shown = f"the cron expression `{one_line(expression)}`"
        if len(expression) > LONGEST_EXPRESSION:
            raise Refused(f"{shown} is over {LONGEST_EXPRESSION} characters; use ranges and steps, as in 0-30/5")
        # A sixth is seconds to some programs, and the year or the command to others.
        if len(fields) != 5:
            raise Refused(f"{shown} needs 5 fields, and has {len(fields)}; {FORM}")
        cron = cls(" ".join(fields), _zone_name(timezone))
        try:
            cron.next_after(now)
        except CronSimError as error:
            field = str(error).removeprefix("Bad ")
            remedy = f"use {RANGES[field]}, as a value, `*`, a list (1,3), a rising range (1-5) or a step (*/2)"
            raise Refused(f"{shown} has a bad {field}; {remedy}") from None
        return cron

    def times_after(self, start: datetime) -> Iterator[datetime]:
        for found in CronSim(self.expression, start.astimezone(ZoneInfo(self.timezone))):
            # In a repeated hour cronsim gives a fixed time's first occurrence, even if that has passed.
            if (at := found.astimezone(UTC)) > start:
                yield (start := at)

    def next_after(self, start: datetime) -> datetime:
        if (found := next(self.times_after(start), None)) is None:
            raise Refused(f"the cron expression `{self.expression}` names no day that exists; {FORM}")
        return found

    def latest(self, due: datetime, now: datetime) -> datetime:
        """Return the last of the times from `due` up to `now`, without going through all those of a long outage."""
        span = timedelta(hours=1)
        while True:
            start = max(due, now - span)
            passed = list(takewhile(lambda at: at <= now, self.times_after(start)))
            if passed or start == due:
                return passed[-1] if passed else due
            span *= 8

    def local(self, at: datetime) -> str:
        """Write a time in ISO 8601, as the zone's clocks show it and with their offset."""
        return at.astimezone(ZoneInfo(self.timezone)).isoformat(timespec="seconds")


def _zone_name(given: str) -> str:
    # `localtime` would be another zone on each host.
    zones = {name.lower(): name for name in available_timezones() - {"localtime", "Factory"}}
    if (typed := given.strip().lower().replace(" ", "_")) in zones:
        return zones[typed]
    of_city = sorted(name for key, name in zones.items() if key.endswith(f"/{typed}"))
    form = "give an IANA name, such as Europe/Berlin, America/New_York or UTC"
    # The closest name to an offset or an abbreviation is usually some other zone.
    remedy = suggestion(of_city[0] if of_city else typed, zones.values(), form) if of_city or "/" in typed else form
    raise Refused(f"there is no time zone `{one_line(given)}`; {remedy}")
