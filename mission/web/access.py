"""The middleware that checks every request's host, origin, token, role and size before any route sees it."""

import json
from collections.abc import Collection, Sequence
from functools import partial
from urllib.parse import urlsplit

from fastapi import FastAPI
from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.types import Message, Receive, Scope, Send

from mission.errors import Forbidden, MissionError, Unavailable, Unknown
from mission.intake.document import LARGEST_FILE_BYTES
from mission.web import render, roles
from mission.web.sign_in import Credentials

LOOPBACK = ("localhost", "127.0.0.1", "::1")
PUBLIC_PATHS = ("/healthz", "/openapi.json", *(f"/static/{path.name}" for path in render.STATIC.iterdir()))
LARGEST_BODY = 2**20
LARGEST_UPLOAD = 2**30
SIGN_OUT = "/sign-out"
SECURITY_HEADERS = {
    "content-security-policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:;"
    " connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "x-content-type-options": "nosniff",
    # With `no-referrer`, a browser would send no Origin with this site's own forms.
    "referrer-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "cross-origin-opener-policy": "same-origin",
    "cache-control": "no-store",
}


def error_reply(request: Request, code: int, message: str, faults: Sequence[str] = ()) -> Response:
    """Report an error as JSON to a program, and as a page to a person."""
    headers = {"www-authenticate": "Bearer"} if code == 401 else {}
    if request.scope["path"].startswith(("/api", "/metrics", "/healthz")):
        return Response(json.dumps({"error": message, "faults": faults}), code, headers, "application/json")
    return HTMLResponse(render.page("refusal", {"code": code, "message": message}), code, headers)


def status_code(error: MissionError) -> int:
    codes = {Unknown: 404, Forbidden: 403, Unavailable: 503}
    return next((code for kind, code in codes.items() if isinstance(error, kind)), 409)


class AccessMiddleware:
    """It gives a route the service that acts for the caller, and a way to check the token again, in `request.state`."""

    def __init__(self, app: FastAPI, credentials: Credentials, hosts: Collection[str]) -> None:
        self._app, self._credentials, self._hosts = app, credentials, {*LOOPBACK, *(host.lower() for host in hosts)}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        size, largest = 0, LARGEST_BODY
        if scope["path"] == "/api/missions":
            # Parts go to disk as they come, and any other body is held in memory.
            multipart = Headers(scope=scope).get("content-type", "").lower().startswith("multipart/")
            largest = LARGEST_UPLOAD if multipart else LARGEST_FILE_BYTES
        too_large = f"a request here has {largest // 2**20:,} MB at most"

        async def receive_limited() -> Message:
            nonlocal size
            message = await receive()
            if (size := size + len(message.get("body", b""))) > largest:
                raise HTTPException(413, too_large)
            return message

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in SECURITY_HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        request = Request(scope, receive_limited)
        oversized = int(request.headers.get("content-length", 0)) > largest
        response = error_reply(request, 413, too_large) if oversized else await self._intercept_or_explain(request)
        await (response or self._app)(scope, receive_limited, send_with_headers)

    async def _intercept_or_explain(self, request: Request) -> Response | None:
        roles.ACTOR.set(None)
        try:
            return await self._intercept(request)
        except MissionError as error:
            # The caller is still unknown, and the error may name the ledger's host.
            return error_reply(
                request, status_code(error), "the ledger can't be used to check the token; try again soon"
            )

    async def _intercept(self, request: Request) -> Response | None:
        """Return the response that refuses a request or signs it in, or None to let it through."""
        host, origin, path = request.headers.get("host", ""), request.headers.get("origin"), request.scope["path"]
        if _hostname(host) not in self._hosts:
            return error_reply(request, 400, "this server doesn't go by that name; start it with `--allow-host NAME`")
        reads = request.method in ("GET", "HEAD")
        if origin is not None and origin.lower().partition("://")[2] != host.lower():
            return error_reply(request, 403, "requests from another origin are refused")
        if reads and path in PUBLIC_PATHS:
            return None
        if reads and "token" in request.query_params and not path.startswith(("/api", "/metrics")):
            return await self._sign_in(request, request.query_params["token"], path)
        if path == SIGN_OUT and request.method == "POST":
            return self._sign_out(request)
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        credentials = self._credentials
        # A proxy may send a bearer token of its own beside the cookie.
        bearer = credentials.key_of_token(given) if scheme.lower() == "bearer" else None
        key = bearer or credentials.key_of_cookie(request)
        if (actor := await credentials.actor(key)) is None:
            wanted = "your own token, or the one that `mission web` or `mission up` printed"
            return error_reply(request, 401, f"this needs {wanted}")
        # A browser names the origin of every POST, so one without can't be shown to come from these pages.
        if not (bearer or reads or origin):
            return error_reply(request, 403, "with the cookie, an action needs an Origin header")
        roles.ACTOR.set(actor)
        if not (actor.is_operator or actor.has(role := roles.least_role(self._app.routes, request.scope))):
            return error_reply(request, 403, f"this takes the role {role}, and {actor.name} has the role {actor.role}")
        request.state.service = credentials.service.acting_for(actor)
        request.state.current_actor = partial(credentials.actor, key)
        return None

    async def _sign_in(self, request: Request, given: str, path: str) -> Response:
        if await self._credentials.actor(key := self._credentials.key_of_token(given)) is None:
            return error_reply(request, 401, "that is not the token")
        # Two slashes would name another host.
        response = RedirectResponse("/" + path.lstrip("/\\"), 303)
        self._credentials.set_cookie(request, response, key)
        return response

    def _sign_out(self, request: Request) -> Response:
        """Drop the cookie. This takes no valid token, so that it works after a removal and through an outage."""
        if "origin" not in request.headers:
            return error_reply(request, 403, "signing out needs an Origin header")
        self._credentials.set_cookie(request, response := RedirectResponse("/", 303), None)
        return response


def _hostname(host: str) -> str | None:
    try:
        return urlsplit(f"//{host}").hostname
    except ValueError:
        return None
