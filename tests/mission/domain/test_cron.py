"""Cron expressions and time zones."""

from datetime import UTC, datetime
from itertools import islice

import pytest

from mission import Refused
from mission.domain.cron import Cron

NOW = datetime(2027, 1, 1, tzinfo=UTC)


def utc(text):
    return datetime.fromisoformat(text).astimezone(UTC)


# Berlin skips from 02:00 to 03:00 on 28 March 2027, and repeats that hour on 31 October.
@pytest.mark.parametrize(
    ("expression", "start", "expected"),
    [
        ("30 2 * * *", "03-27T12:00+01", ["03-28T03:00:00+02:00", "03-29T02:30:00+02:00"]),
        ("0,30 2,3 * * *", "03-27T12:00+01", ["03-28T03:00:00+02:00", "03-28T03:30:00+02:00"]),
        ("30 * * * *", "03-28T01:00+01", ["03-28T01:30:00+01:00", "03-28T03:30:00+02:00"]),
        ("30 2 * * *", "10-30T12:00+02", ["10-31T02:30:00+02:00", "11-01T02:30:00+01:00"]),
        ("30 2 * * *", "10-31T02:10+01", ["11-01T02:30:00+01:00", "11-02T02:30:00+01:00"]),
        ("30 * * * *", "10-31T02:00+02", ["10-31T02:30:00+02:00", "10-31T02:30:00+01:00"]),
        ("@Monthly", "03-01T00:00+01", ["04-01T00:00:00+02:00", "05-01T00:00:00+02:00"]),
        (" 0 6\t* * mon-fri\r\n", "01-01T07:00+01", ["01-04T06:00:00+01:00", "01-05T06:00:00+01:00"]),
    ],
)
def test_each_time_comes_once_through_summer_time(expression, start, expected):
    cron, expected = Cron.parse(expression, "europe/berlin", NOW), [f"2027-{each}" for each in expected]
    assert [cron.local(at) for at in islice(cron.times_after(utc(f"2027-{start}")), 2)] == expected
    # A firing works out the next time afresh, from a moment after its own.
    assert cron.local(cron.next_after(utc(expected[0]).replace(microsecond=5))) == expected[1]


@pytest.mark.parametrize(
    ("expression", "due", "now", "latest"),
    [
        ("* * * * *", "1990-01-01T00:00Z", "2027-05-05T10:20:30Z", "2027-05-05T10:20Z"),
        ("0 0 1 1 *", "2019-12-31T23:00Z", "2027-05-05T10:20Z", "2026-12-31T23:00Z"),
        ("30 2 * * *", "2027-10-30T02:30+02", "2027-10-31T02:10+01", "2027-10-31T02:30+02"),
        ("30 2 * * *", "2027-03-27T02:30+01", "2027-03-28T04:00+02", "2027-03-28T03:00+02"),
        ("30 2 * * *", "2027-05-05T02:30+02", "2027-05-06T02:29+02", "2027-05-05T02:30+02"),
    ],
)
def test_the_latest_of_the_missed_times(expression, due, now, latest):
    assert Cron(expression, "Europe/Berlin").latest(utc(due), utc(now)) == utc(latest)


@pytest.mark.parametrize(
    ("expression", "zone", "message"),
    [
        ("", "UTC", "needs 5 fields, and has 0; write minute"),
        ("@reboot", "UTC", "needs 5 fields"),
        ("0 0 6 * * ?", "UTC", "needs 5 fields, and has 6"),
        ("60 * * * *", "UTC", "bad minute; use 0 to 59"),
        ("*/0 * * * *", "UTC", "bad minute"),
        ("0 22-2 * * *", "UTC", "bad hour; .* a rising range"),
        ("0 0 30 2 *", "UTC", "bad day-of-month"),
        ("0 0 * * Monday", "UTC", "bad day-of-week; .*SUN to SAT"),
        ("0 0 */31 * MON#2", "UTC", "names no day that exists"),
        ("0 0 * * " + "1" * 5000, "UTC", "over 500 characters"),
        ("@daily", "Europe/Berlim", "did you mean `Europe/Berlin`"),
        ("@daily", "New York", "did you mean `America/New_York`"),
        ("@daily", "CEST", "give an IANA name"),
        ("@daily", "+02:00", "give an IANA name"),
        ("@daily", "localtime", "give an IANA name"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_expression_or_zone_gets_its_remedy(expression, zone, message):
    with pytest.raises(Refused, match=message):
        Cron.parse(expression, zone, NOW)
