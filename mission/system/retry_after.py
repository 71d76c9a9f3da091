"""HTTP's `Retry-After` header."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime


def retry_after_seconds(header: str, most: float) -> float:
    """Read a number of seconds or a date. Anything else asks for no wait."""
    seconds = 0.0
    with suppress(ValueError, TypeError, OverflowError):
        is_number = re.fullmatch(r"[0-9.]+", header)
        seconds = float(header) if is_number else (parsedate_to_datetime(header) - datetime.now(UTC)).total_seconds()
    return min(max(seconds, 0), most)
