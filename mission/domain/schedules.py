"""What became of each time of a schedule."""

from datetime import datetime
from typing import Literal

from mission.domain.values import Value

FiringResult = Literal["started", "skipped", "missed", "failed"]


class Firing(Value):
    at: datetime
    result: FiringResult
    # The mission that it started, which may since have been pruned.
    mission: str | None = None
    # Why it started none.
    reason: str | None = None
