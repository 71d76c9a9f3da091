"""The middleware that checks every request's host, origin, token and size before any route sees it."""

import hmac
import json
from collections.abc import Collection, Sequence
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from mission.intake.document import LARGEST_FILE_BYTES
from mission.web import render

LOOPBACK = ("localhost", "127.0.0.1", "::1")
PUBLIC_PATHS = ("/healthz", "/openapi.json", *(f"/static/{path.name}" for path in render.STATIC.iterdir()))
LARGEST_BODY = 2**20
LARGEST_UPLOAD = 2**30
COOKIE_SECONDS = 30 * 86400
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


class AccessMiddleware:
    def __init__(self, app: ASGIApp, token: str, hosts: Collection[str]) -> None:
        self._app, self._token, self._hosts = app, token, {*LOOPBACK, *(host.lower() for host in hosts)}
        self._cookie = hmac.new(token.encode(), b"cookie", "sha256").hexdigest()
        # Cookies know no ports, so two dashboards on one host need two names.
        self._cookie_name = f"mission-{hmac.new(token.encode(), b'name', 'sha256').hexdigest()[:8]}"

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
        response = error_reply(request, 413, too_large) if oversized else self._intercept(request)
        await (response or self._app)(scope, receive_limited, send_with_headers)

    def _intercept(self, request: Request) -> Response | None:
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
            return self._sign_in(request, request.query_params["token"], path)
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and _secrets_match(given.strip(), self._token):
            return None
        if not _secrets_match(request.cookies.get(self._cookie_name, ""), self._cookie):
            return error_reply(request, 401, "this needs the token that `mission web` or `mission up` printed")
        # A browser names the origin of every POST, so one without can't be shown to come from these pages.
        if reads or origin:
            return None
        return error_reply(request, 403, "with the cookie, an action needs an Origin header")

    def _sign_in(self, request: Request, given: str, path: str) -> Response:
        if not _secrets_match(given.strip(), self._token):
            return error_reply(request, 401, "that is not the token")
        # Two slashes would name another host.
        response = RedirectResponse("/" + path.lstrip("/\\"), 303)
        secure = "https" in (request.scope["scheme"], request.headers.get("x-forwarded-proto"))
        response.set_cookie(self._cookie_name, self._cookie, COOKIE_SECONDS, httponly=True, secure=secure)
        return response


def _hostname(host: str) -> str | None:
    try:
        return urlsplit(f"//{host}").hostname
    except ValueError:
        return None


def _secrets_match(given: str, right: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), right.encode())
