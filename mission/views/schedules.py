"""A schedule as users see it. Its times are written in its own zone."""

from pydantic import JsonValue

from mission.domain.records import Outcome
from mission.domain.rows import MissionStatus
from mission.domain.schedules import FiringResult
from mission.domain.values import Frozen


class RunView(Frozen):
    scheduled_at: str
    result: FiringResult
    reason: str | None
    mission: str | None
    # Both are None once the mission has been pruned.
    status: MissionStatus | None
    outcome: Outcome | None


class ScheduleView(Frozen):
    name: str
    cron: str
    timezone: str
    paused: bool
    next_at: str | None
    # Whether that time is well past, and nothing has fired it.
    overdue: bool
    file: str
    objective: str
    params: dict[str, JsonValue]
    added_by: str
    added_at: str
    # Newest first.
    runs: list[RunView]
