"""The FastAPI application and its pages. A page stays live by fetching itself again: see `static/live.js`."""

import logging
import socket
import sys
from collections.abc import Collection
from http import HTTPStatus
from importlib.metadata import version
from typing import Annotated, Literal

import anyio
import uvicorn
from fastapi import APIRouter, Depends, FastAPI, Header, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse
from fastapi.staticfiles import StaticFiles
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.exceptions import HTTPException

from mission.domain.fleet import pools
from mission.domain.rows import MissionStatus
from mission.domain.values import digest
from mission.errors import Invalid, MissionError, Unavailable, Unreadable
from mission.rules.state import State
from mission.service import Service
from mission.service.dashboard import Paging, Search
from mission.views.spent_budgets import spent_budgets
from mission.web import api, render, viewers
from mission.web.access import AccessMiddleware, error_reply, status_code
from mission.web.api import Id, ServiceDep, Text
from mission.web.previews import Previews
from mission.web.roles import ACTOR, open_to
from mission.web.sign_in import Credentials

MISSIONS_PER_PAGE = 25
TASKS_PER_PAGE = 15
# Each may hold two connections to Postgres.
THREADS = 8
STOP_SECONDS = 2

IfNoneMatch = Annotated[str, Header(alias="if-none-match")]


def _paging(request: Request) -> Paging:
    return Paging(request.query_params)


PagingDep = Annotated[Paging, Depends(_paging)]

pages = APIRouter(include_in_schema=False)


@pages.get("/")
@open_to("viewer")
def missions(
    service: ServiceDep, paging: PagingDep, q: Text = "", status: Literal[MissionStatus, ""] = "", before: Text = ""
) -> Response:
    rows = service.read.missions(MISSIONS_PER_PAGE + 1, q, status, before)
    data = {**service.dashboard.inbox(paging), "missions": rows[:MISSIONS_PER_PAGE], "before": before}
    return HTMLResponse(render.page("missions", data, search=Search(q, status), more=rows[MISSIONS_PER_PAGE:]))


@pages.get("/missions/{mission_id}")
@open_to("viewer")
def mission(
    service: ServiceDep,
    mission_id: Id,
    paging: PagingDep,
    q: Text = "",
    status: Text = "",
    page: Annotated[int, Query(ge=1, le=10**6)] = 1,
    seen: IfNoneMatch = "",
) -> Response:
    if (tag := service.read.view(mission_id, _etag)) == seen:
        return Response(status_code=304)
    html = render.mission_page(service, mission_id, Search(q.strip(), status, page), TASKS_PER_PAGE, paging)
    return HTMLResponse(html, headers={"etag": tag})


@pages.get("/missions/{mission_id}/tasks/{name}")
@open_to("viewer")
def task(
    service: ServiceDep,
    mission_id: Id,
    name: str,
    paging: PagingDep,
    q: Text = "",
    status: Text = "",
    seen: IfNoneMatch = "",
) -> Response:
    if (tag := service.read.view(mission_id, _etag)) == seen:
        return Response(status_code=304)
    data = service.dashboard.task(mission_id, name, Search(q.strip(), status), paging)
    previews = Previews(service.read.store, mission_id, data["delivered_files"])
    html = render.page("task", data, previews=previews, paging=paging)
    return HTMLResponse(html, headers={"etag": tag})


@pages.get("/schedules")
@open_to("viewer")
def schedules(service: ServiceDep, paging: PagingDep) -> Response:
    return HTMLResponse(render.page("schedules", service.dashboard.schedules(paging)))


@pages.get("/schedules/{name}")
@open_to("viewer")
def schedule(service: ServiceDep, name: str, paging: PagingDep) -> Response:
    return HTMLResponse(render.page("schedule", service.dashboard.schedule(name), paging=paging))


@pages.get("/fleet")
@open_to("viewer")
def fleet(service: ServiceDep, request: Request) -> Response:
    members, running, _ = service.read.fleet()
    data = {"members": members, "pools": pools(members), "busy": running, "flower": request.app.state.flower}
    return HTMLResponse(render.page("fleet", data))


def _etag(state: State) -> str:
    # Logs and clocks move without an event while a task is under way.
    moment = state.now.timestamp() if state.mission.active else None
    # So does the time that a retry would need.
    return f'"{digest([state.mission.head, moment, spent_budgets(state)])}"'


def application(service: Service, flower: str | None) -> FastAPI:
    # FastAPI's own pages of documentation load their scripts from another host.
    app = FastAPI(title="Mission", version=version("mission"), docs_url=None, redoc_url=None, redirect_slashes=False)
    app.state.flower = flower
    app.include_router(api.router)
    app.include_router(pages)
    app.include_router(viewers.router)
    app.mount("/static", StaticFiles(directory=render.STATIC))
    for kind in (MissionError, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, _handle_error)

    @app.get("/healthz", responses={503: {"model": api.Problem}})
    def health() -> dict[str, str]:
        """Whether the ledger answers and can be written to. It needs no token."""
        try:
            service.read.check_ledger(writable=True)
        except MissionError:
            raise Unavailable("the ledger can't be used; `mission doctor` says why") from None
        return {"status": "ok"}

    @app.get("/metrics", response_class=Response, dependencies=api.router.dependencies)
    @open_to("viewer")
    def prometheus() -> Response:
        return Response(service.read.metrics(), media_type=CONTENT_TYPE_LATEST)

    return app


def _handle_error(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        no_route = error.status_code == 404 and error.detail == HTTPStatus.NOT_FOUND.phrase
        message = "there is nothing at this address; `/` lists the missions" if no_route else error.detail
        response = error_reply(request, error.status_code, message)
        response.headers.update(error.headers or {})
        return response
    if isinstance(error, Invalid):
        return error_reply(request, 422, str(error), list(map(str, error.faults)))
    if isinstance(error, RequestValidationError):
        faults = [f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors()]
        if isinstance(error.body, bytes):
            faults = ["send JSON, with the header `Content-Type: application/json`"]
        return error_reply(request, 422, "\n".join(faults), faults)
    assert isinstance(error, MissionError)
    if isinstance(error, Unreadable) and not ((actor := ACTOR.get()) and actor.is_operator):
        # Its message quotes the row.
        return error_reply(request, 409, "the ledger has a row that can't be read; tell an operator")
    return error_reply(request, status_code(error), str(error))


def serve(service: Service, listener: socket.socket, token: str, hosts: Collection[str], flower: str | None) -> None:
    logging.getLogger("uvicorn").addHandler(logging.StreamHandler(sys.stderr))
    config = uvicorn.Config(
        AccessMiddleware(application(service, flower), Credentials(service, token), hosts),
        lifespan="off",
        ws="none",
        log_config=None,
        log_level="error",
        # The address that signs a browser in holds the token.
        access_log=False,
        server_header=False,
        timeout_graceful_shutdown=STOP_SECONDS,
    )

    async def run() -> None:
        anyio.to_thread.current_default_thread_limiter().total_tokens = THREADS
        await uvicorn.Server(config).serve([listener])

    anyio.run(run)
