"""What the pages of the schedules show."""

from mission.domain.text import one_line
from mission.errors import Unknown
from mission.ledger.queries import OF_SCHEDULE
from mission.ledger.schedules import FIRINGS_KEPT
from mission.service import schedules
from mission.service.backend import Backend
from mission.service.dashboard.page_data import PageData
from mission.service.dashboard.paging import Paging

MOST_SCHEDULES = 20


def read_all(backend: Backend, paging: Paging) -> PageData:
    found = schedules.listed(backend)
    cut = paging.cut("schedules", len(found), MOST_SCHEDULES)
    return {"schedules": cut.of(found), "schedules_cut": cut, "paging": paging}


def read_one(backend: Backend, name: str) -> PageData:
    if (found := next((each for each in schedules.listed(backend) if each.name == name), None)) is None:
        raise Unknown(f"there is no schedule `{one_line(name)}`; it may have been removed")
    return {"schedule": found, "runs_kept": FIRINGS_KEPT, "its_missions": OF_SCHEDULE + name}
