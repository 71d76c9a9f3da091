"""The data that each of the dashboard's pages shows, read from one snapshot of the ledger."""

from dataclasses import dataclass

from mission.domain.rows import MissionRow
from mission.service.backend import Backend
from mission.service.dashboard import decisions, mission_page, task_page
from mission.service.dashboard.page_data import PageData
from mission.service.dashboard.task_overview import MOST_DRAWN, Search
from mission.views.blockers import BlockerView

__all__ = ["MOST_DRAWN", "Dashboard", "PageData", "Search"]


@dataclass(frozen=True)
class Dashboard:
    _backend: Backend

    def inbox(self) -> list[tuple[MissionRow, list[BlockerView]]]:
        return decisions.inbox(self._backend)

    def mission(self, mission_id: str, search: Search, limit: int) -> PageData:
        """Read a mission's page, with up to `limit` of the tasks that `search` finds."""
        return mission_page.read(self._backend, mission_id, search, limit)

    def task(self, mission_id: str, name: str) -> PageData:
        return task_page.read(self._backend, mission_id, name)
