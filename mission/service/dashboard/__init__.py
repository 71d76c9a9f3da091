"""The data that each of the dashboard's pages shows, read from one snapshot of the ledger."""

from dataclasses import dataclass

from mission.domain.records import Blob, Files
from mission.service.backend import Backend
from mission.service.dashboard import decisions, mission_page, schedule_pages, stored, task_page
from mission.service.dashboard.page_data import PageData
from mission.service.dashboard.paging import REPORT_PAGES, Paging
from mission.service.dashboard.task_overview import MOST_DRAWN, Search

__all__ = ["MOST_DRAWN", "REPORT_PAGES", "Dashboard", "PageData", "Paging", "Search"]


@dataclass(frozen=True)
class Dashboard:
    _backend: Backend

    def inbox(self, paging: Paging) -> PageData:
        return decisions.inbox(self._backend, paging)

    def mission(self, mission_id: str, search: Search, limit: int, paging: Paging) -> PageData:
        """Read a mission's page, with up to `limit` of the tasks that `search` finds."""
        return mission_page.read(self._backend, mission_id, search, limit, paging)

    def task(self, mission_id: str, name: str, search: Search, paging: Paging) -> PageData:
        """Read a task's page. For a group, `search` selects its members."""
        return task_page.read(self._backend, mission_id, name, search, paging)

    def schedules(self, paging: Paging) -> PageData:
        return schedule_pages.read_all(self._backend, paging)

    def schedule(self, name: str) -> PageData:
        return schedule_pages.read_one(self._backend, name)

    def log(self, mission_id: str, task: str, token: str, start: int) -> stored.AttemptLog:
        return stored.log(self._backend, mission_id, task, token, start)

    def neighbours(self, mission_id: str, path: str, blob: Blob) -> Files:
        return stored.neighbours(self._backend, mission_id, path, blob)
