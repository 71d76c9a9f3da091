"""The dashboard's routes. A page stays live by fetching itself again: see `static/live.js`."""

from typing import Annotated, Literal

from fastapi import APIRouter, Header, Query, Request, Response
from fastapi.responses import HTMLResponse

from mission.domain.fleet import pools
from mission.domain.rows import MissionStatus
from mission.rules.state import State
from mission.service.dashboard import Search
from mission.web import render
from mission.web.api import Id, ServiceDep, Text
from mission.web.previews import Previews

MISSIONS_PER_PAGE = 25
TASKS_PER_PAGE = 15

IfNoneMatch = Annotated[str, Header(alias="if-none-match")]

router = APIRouter(include_in_schema=False)


@router.get("/")
def missions(service: ServiceDep, q: Text = "", status: Literal[MissionStatus, ""] = "", before: Text = "") -> Response:
    rows = service.read.missions(MISSIONS_PER_PAGE + 1, q, status, before)
    data = {"inbox": service.dashboard.inbox(), "missions": rows[:MISSIONS_PER_PAGE], "before": before}
    return HTMLResponse(render.page("missions", data, search=Search(q, status), more=rows[MISSIONS_PER_PAGE:]))


@router.get("/missions/{mission_id}")
def mission(
    service: ServiceDep,
    mission_id: Id,
    q: Text = "",
    status: Text = "",
    page: Annotated[int, Query(ge=1, le=10**6)] = 1,
    seen: IfNoneMatch = "",
) -> Response:
    if (tag := service.read.view(mission_id, _etag)) == seen:
        return Response(status_code=304)
    html = render.mission_page(service, mission_id, Search(q.strip(), status, page), TASKS_PER_PAGE)
    return HTMLResponse(html, headers={"etag": tag})


@router.get("/missions/{mission_id}/tasks/{name}")
def task(service: ServiceDep, mission_id: Id, name: str, seen: IfNoneMatch = "") -> Response:
    if (tag := service.read.view(mission_id, _etag)) == seen:
        return Response(status_code=304)
    html = render.page("task", service.dashboard.task(mission_id, name), previews=Previews(service.read.store))
    return HTMLResponse(html, headers={"etag": tag})


@router.get("/fleet")
def fleet(service: ServiceDep, request: Request) -> Response:
    members, running, _ = service.read.fleet()
    data = {"members": members, "pools": pools(members), "busy": running, "flower": request.app.state.flower}
    return HTMLResponse(render.page("fleet", data))


def _etag(state: State) -> str:
    # Logs and clocks move without an event while a task is under way.
    return f'"{state.mission.head}{state.now.timestamp() if state.mission.active else ""}"'
