"""The routes under /api. Each is a thin layer over the service."""

import json
import tempfile
import zipfile
from collections.abc import AsyncIterator, Iterator
from functools import partial
from typing import IO, Annotated, Any, Literal, cast
from urllib.parse import quote

import anyio
from fastapi import APIRouter, Depends, Header, Path, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse
from fastapi.security import HTTPBearer
from pydantic import BaseModel, Field
from sse_starlette import EventSourceResponse
from starlette.datastructures import FormData

from mission.domain.rows import MissionStatus
from mission.errors import MissionError
from mission.service import Service
from mission.views.results import deliverable_files
from mission.views.status import Status, Summary, build_summary
from mission.web import render, uploads
from mission.web.roles import open_to

POLL_SECONDS = 0.25
MAX_INT4 = 2**31 - 1
# A worker's bytes are only ever downloaded. Should a browser show them all the same, they run nothing.
NO_SCRIPTS = {"content-security-policy": "sandbox; default-src 'none'"}


def _service(request: Request) -> Service:
    return cast(Service, request.state.service)


ServiceDep = Annotated[Service, Depends(_service)]


def _resolve_id(
    service: ServiceDep, mission_id: Annotated[str, Path(description="An id, or a unique start of one.")]
) -> str:
    return service.read.resolve(mission_id)


Id = Annotated[str, Depends(_resolve_id)]
# Postgres takes no NUL in text.
Text = Annotated[str, Query(max_length=500, pattern=r"^[^\x00]*$")]


class Problem(BaseModel):
    error: str
    faults: list[str] = []


class Page(BaseModel):
    missions: list[Summary]
    # What to pass as `before` for the next page.
    next: str | None


class Bound(BaseModel, extra="forbid"):
    seen: Annotated[int | None, Field(ge=0, description="The `seq` of the status that the decision is made on.")] = None


class Ruling(Bound):
    task: str | None = None
    plan: bool = False
    digest: str | None = None
    reason: str = ""


class Answer(Bound):
    task: str
    text: str
    question: str | None = None


class Cancel(Bound):
    reason: str = ""


class Retry(Bound):
    redo: list[str] = []
    budget: dict[str, str | float] = {}
    revision: int | None = None
    reason: str = ""


router = APIRouter(
    prefix="/api",
    # For the OpenAPI document. AccessMiddleware is what checks the token.
    dependencies=[Depends(HTTPBearer(auto_error=False))],
    responses={"4XX": {"model": Problem}, 503: {"model": Problem}},
)


@router.get("/missions")
@open_to("viewer")
def missions(
    service: ServiceDep,
    q: Text = "",
    status: Literal[MissionStatus, ""] = "",
    before: Text = "",
    limit: Annotated[int, Query(ge=1, le=500)] = 50,
) -> Page:
    """Newest first. `q` is part of an objective, or the start of an id."""
    rows = service.read.missions(limit + 1, q, status, before)
    listed = list(map(build_summary, rows[:limit]))
    return Page(missions=listed, next=listed[-1].id if len(rows) > limit else None)


@router.post("/missions", status_code=201, openapi_extra={"requestBody": uploads.SCHEMA})
@open_to("submitter")
async def submit(service: ServiceDep, request: Request, key: str | None = None) -> Status:
    """The same `key` gives the same mission."""
    if request.headers.get("content-type", "").lower().startswith("multipart/"):
        async with request.form(max_files=uploads.MOST_FILES) as form:
            mission_id = await run_in_threadpool(uploads.submit, service, await uploads.mission_text(form), form, key)
    else:
        mission_id = await run_in_threadpool(uploads.submit, service, await request.body(), FormData(), key)
    return await run_in_threadpool(service.read.status, mission_id)


@router.get("/missions/{mission_id}")
@open_to("viewer")
def status(service: ServiceDep, mission_id: Id) -> Status:
    return service.read.status(mission_id)


@router.get(
    "/missions/{mission_id}/events",
    response_class=EventSourceResponse,
    responses={204: {"description": "It has ended, and every event has been sent."}},
)
@open_to("viewer")
def events(
    service: ServiceDep, request: Request, mission_id: Id, last_event_id: Annotated[int, Header(ge=0, le=MAX_INT4)] = 0
) -> Response:
    """Server-sent events, each with its `seq` as its id. It closes when the mission ends or the token is removed."""

    def poll(after: int) -> tuple[list[dict[str, Any]], bool]:
        ended = service.read.view(mission_id, lambda state: state.mission.outcome is not None)
        return service.read.event_page(mission_id, after), ended

    async def stream(found: list[dict[str, Any]], ended: bool) -> AsyncIterator[dict[str, str]]:
        after = last_event_id
        while found or not ended:
            for event in found:
                after = event["seq"]
                yield {"id": str(after), "data": json.dumps(event)}
            await anyio.sleep(0 if ended else POLL_SECONDS)
            try:
                found, ended = await run_in_threadpool(poll, after)
                # After the read, so that nothing which follows a removal is sent.
                if not await request.state.current_actor():
                    return
            except MissionError:
                # The client connects again, and is then told what is wrong.
                return

    found, ended = poll(last_event_id)
    # 204 is what stops a browser from connecting again.
    return Response(status_code=204) if ended and not found else EventSourceResponse(stream(found, ended))


@router.post("/missions/{mission_id}/approve")
def approve(service: ServiceDep, mission_id: Id, given: Ruling) -> Status:
    """With a blocker's `digest`, only what that stood for is approved."""
    service.approve(mission_id, given.task, given.digest, given.plan, given.reason, given.seen)
    return service.read.status(mission_id)


@router.post("/missions/{mission_id}/reject")
def reject(service: ServiceDep, mission_id: Id, given: Ruling) -> Status:
    """With a blocker's `digest`, only what that stood for is rejected."""
    service.reject(mission_id, given.task, given.reason, given.plan, given.digest, given.seen)
    return service.read.status(mission_id)


@router.post("/missions/{mission_id}/answer")
def answer(service: ServiceDep, mission_id: Id, given: Answer) -> Status:
    service.answer(mission_id, given.task, given.text, given.question, given.seen)
    return service.read.status(mission_id)


@router.post("/missions/{mission_id}/retry")
def retry(service: ServiceDep, mission_id: Id, given: Retry | None = None) -> Status:
    given = given or Retry()
    service.retry(mission_id, given.redo, given.budget, given.revision, given.reason, given.seen)
    return service.read.status(mission_id)


@router.post("/missions/{mission_id}/cancel")
@open_to("submitter")
def cancel(service: ServiceDep, mission_id: Id, given: Cancel | None = None) -> Status:
    given = given or Cancel()
    service.cancel(mission_id, given.reason, given.seen)
    return service.read.status(mission_id)


@router.get("/missions/{mission_id}/tasks/{task}/log", response_class=Response)
@open_to("viewer")
def log(
    service: ServiceDep, mission_id: Id, task: str, attempt: Annotated[int | None, Query(ge=1, le=MAX_INT4)] = None
) -> Response:
    """What its attempts, or one of them, have printed so far."""
    printed = b"".join(piece or b"" for _, piece in service.read.logs(mission_id, task, attempt))
    return Response(printed, media_type="text/plain", headers=NO_SCRIPTS)


@router.get("/missions/{mission_id}/artifacts/{sha256}", response_class=Response)
@open_to("viewer")
def artifact(
    service: ServiceDep, mission_id: Id, sha256: Annotated[str, Path(pattern="^[0-9a-f]{64}$")], name: Text = ""
) -> Response:
    """Any bytes that the mission holds, verified or not. `name` is what a browser saves them as."""
    blob = service.read.find_artifact(mission_id, sha256)
    return _download(service.read.store.read(blob), name.rpartition("/")[2] or sha256)


@router.get("/missions/{mission_id}/result", response_class=Response)
@open_to("viewer")
def result(service: ServiceDep, mission_id: Id) -> Response:
    """A verified mission's deliverables, as a zip file."""
    files, ended = service.read.view(mission_id, lambda s: (deliverable_files(s), s.mission.ended_at or s.now))
    source, spool = service.read.store, tempfile.TemporaryFile()  # noqa: SIM115
    with zipfile.ZipFile(spool, "w") as archive:
        for path, blob in files.items():
            entry = zipfile.ZipInfo(path, ended.timetuple()[:6])
            mode = 0o40755 if entry.is_dir() else 0o100755 if blob.executable else 0o100644
            entry.file_size, entry.external_attr = blob.size, mode << 16
            with archive.open(entry, "w") as member:
                member.writelines(source.read(blob))
    return _download(_read_and_close(spool), f"mission-{mission_id}.zip")


@router.get("/missions/{mission_id}/report", response_class=Response)
@open_to("viewer")
def report(service: ServiceDep, mission_id: Id) -> Response:
    """The page that `mission report` writes."""
    return _download(iter([render.report(service, mission_id).encode()]), f"mission-{mission_id}.html")


def _read_and_close(spool: IO[bytes]) -> Iterator[bytes]:
    with spool:
        spool.seek(0)
        yield from iter(partial(spool.read, 2**20), b"")


def _download(pieces: Iterator[bytes], name: str) -> Response:
    headers = NO_SCRIPTS | {"content-disposition": f"attachment; filename*=UTF-8''{quote(name, safe='')}"}
    return StreamingResponse(pieces, media_type="application/octet-stream", headers=headers)
