"""The dashboard's routes. A page stays live by fetching itself again: see `static/live.js`."""

from typing import Annotated, Literal

from fastapi import APIRouter, Header, Query, Request, Response
from fastapi.responses import HTMLResponse

from mission.domain.fleet import pools
from mission.domain.rows import MissionStatus
from mission.ledger import listings, membership, scheduling
from mission.service import dashboard
from mission.web import render
from mission.web.api import Id, Served, Words

MISSIONS_A_PAGE = 25

Seen = Annotated[str, Header(alias="if-none-match")]

router = APIRouter(include_in_schema=False)


@router.get("/")
def missions(client: Served, q: Words = "", status: Literal[MissionStatus, ""] = "", before: Words = "") -> Response:
    ledger = client._session.ledger()
    with ledger.transaction(snapshot=True) as connection:
        rows = listings.missions(connection, MISSIONS_A_PAGE + 1, q.strip(), status, before)
        found = {"inbox": dashboard.inbox(connection), "missions": rows[:MISSIONS_A_PAGE], "before": before}
    return HTMLResponse(render.page("missions", found, search=dashboard.Search(q, status), more=rows[MISSIONS_A_PAGE:]))


@router.get("/missions/{mission_id}")
def mission(
    client: Served,
    mission_id: Id,
    q: Words = "",
    status: Words = "",
    page: Annotated[int, Query(ge=1, le=10**6)] = 1,
    seen: Seen = "",
) -> Response:
    if (tag := _version(client, mission_id)) == seen:
        return Response(status_code=304)
    found = dashboard.mission(client._session.ledger(), mission_id, dashboard.Search(q.strip(), status, page))
    return HTMLResponse(render.page("mission", found), headers={"etag": tag})


@router.get("/missions/{mission_id}/tasks/{name}")
def task(client: Served, mission_id: Id, name: str, seen: Seen = "") -> Response:
    if (tag := _version(client, mission_id)) == seen:
        return Response(status_code=304)
    found = dashboard.task(client._session.ledger(), mission_id, name)
    return HTMLResponse(render.page("task", found), headers={"etag": tag})


@router.get("/fleet")
def the_fleet(client: Served, request: Request) -> Response:
    with client._session.ledger().transaction(snapshot=True) as connection:
        members, busy = membership.members(connection), scheduling.running_by_worker(connection)
    found = {"members": members, "pools": pools(members), "busy": busy, "flower": request.app.state.flower}
    return HTMLResponse(render.page("fleet", found))


def _version(client: Served, mission_id: str) -> str:
    """Logs and clocks move without an event while a task is under way."""
    with client._session.reading(mission_id) as state:
        return f'"{state.mission.head}{state.now.timestamp() if state.mission.active else ""}"'
