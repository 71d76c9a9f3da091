"""The routes that show a log or a stored file a part at a time. `static/log.js` calls those of a log."""

from typing import Annotated, Literal

from fastapi import APIRouter, Header, Path, Query, Response
from fastapi.responses import HTMLResponse

from mission.errors import Unknown
from mission.views import log_pages
from mission.web import log_html, render
from mission.web.api import Id, ServiceDep, Text
from mission.web.previews import LARGE, Previews
from mission.web.roles import open_to

LOG = "/missions/{mission_id}/tasks/{task}/logs/{token}"

Position = Annotated[int | None, Query(ge=0, lt=2**63)]
Name = Annotated[str, Path(pattern=r"^[^\x00]*$")]

router = APIRouter(include_in_schema=False)


@router.get(LOG)
@open_to("viewer")
def log(
    service: ServiceDep,
    mission_id: Id,
    task: Name,
    token: Name,
    before: Position = None,
    after: Position = None,
    around: Position = None,
    newest: Position = None,
) -> dict[str, object]:
    """A page of a log. With no position, it is the last."""
    start = max((after or newest or 0) - log_pages.LOOK_BACK_BYTES, 0)
    pieces, grows = service.dashboard.log(mission_id, task, token, start)
    if after is not None:
        page = log_pages.after(pieces, after)
    elif newest is not None:
        page = log_pages.newest(pieces, newest)
    elif around is not None:
        page = log_pages.around(pieces, around)
    else:
        page = log_pages.before(pieces, before)
    html = log_html.lines(page.lines)
    return {"html": html, "start": page.start, "resume": page.resume, "has_more": page.has_more, "grows": grows}


@router.get(f"{LOG}/matches")
@open_to("viewer")
def matches(service: ServiceDep, mission_id: Id, task: Name, token: Name, q: Text) -> dict[str, object]:
    found = log_pages.search(service.dashboard.log(mission_id, task, token, 0).pieces, q)
    return {"positions": found[: log_pages.MOST_MATCHES], "is_cut": len(found) > log_pages.MOST_MATCHES}


@router.get("/missions/{mission_id}/files/{sha256}")
@open_to("viewer")
def file(
    service: ServiceDep,
    mission_id: Id,
    sha256: Annotated[str, Path(pattern="^[0-9a-f]{64}$")],
    path: Annotated[str, Query(max_length=4096)] = "file",
    start: Annotated[int, Query(ge=0)] = 0,
    view: Literal["", "text"] = "",
    seen: Annotated[str, Header(alias="if-none-match")] = "",
) -> Response:
    blob = service.read.find_artifact(mission_id, sha256)
    if (tag := f'"{sha256}"') == seen:
        return Response(status_code=304)
    if start and start >= blob.size:
        raise Unknown(f"that file has only {blob.size:,} bytes")
    previews = Previews(service.read.store, mission_id, service.dashboard.neighbours(mission_id, path, blob))
    data = {"mission": service.read.view(mission_id, lambda state: state.mission), "path": path, "blob": blob}
    preview = previews.preview(path, blob, {}, LARGE, start, as_text=view == "text")
    html = render.page("file", data, previews=previews, preview=preview, start=start, view=view)
    return HTMLResponse(html, headers={"etag": tag})
