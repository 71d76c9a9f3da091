"""Builds the FastAPI application, and serves it."""

import logging
import socket
import sys
from collections.abc import Collection
from importlib.metadata import version

import anyio
import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.staticfiles import StaticFiles
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.exceptions import HTTPException

from mission.errors import Invalid, MissionError, Unavailable, Unknown
from mission.service import Service
from mission.web import api, pages, render
from mission.web.access import AccessMiddleware, error_reply

# Each may hold two connections to Postgres.
THREADS = 8
STOP_SECONDS = 2


def application(service: Service, flower: str | None) -> FastAPI:
    # FastAPI's own pages of documentation load their scripts from another host.
    app = FastAPI(title="Mission", version=version("mission"), docs_url=None, redoc_url=None, redirect_slashes=False)
    app.state.service, app.state.flower = service, flower
    app.include_router(api.router)
    app.include_router(pages.router)
    app.mount("/static", StaticFiles(directory=render.STATIC))
    for kind in (MissionError, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, _handle_error)

    @app.get("/healthz", responses={503: {"model": api.Problem}})
    def health() -> dict[str, str]:
        """Whether the ledger answers. It needs no token."""
        try:
            service.read.check_ledger()
        except MissionError:
            raise Unavailable("the ledger can't be used; `mission doctor` says why") from None
        return {"status": "ok"}

    @app.get("/metrics", response_class=Response, dependencies=api.router.dependencies)
    def prometheus() -> Response:
        return Response(service.read.metrics(), media_type=CONTENT_TYPE_LATEST)

    return app


def _handle_error(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        response = error_reply(request, error.status_code, error.detail)
        response.headers.update(error.headers or {})
        return response
    if isinstance(error, Invalid):
        return error_reply(request, 422, str(error), list(map(str, error.faults)))
    if isinstance(error, RequestValidationError):
        faults = [f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors()]
        if isinstance(error.body, bytes):
            faults = ["send JSON, with the header `Content-Type: application/json`"]
        return error_reply(request, 422, "\n".join(faults), faults)
    code = 404 if isinstance(error, Unknown) else 503 if isinstance(error, Unavailable) else 409
    return error_reply(request, code, str(error))


def serve(service: Service, listener: socket.socket, token: str, hosts: Collection[str], flower: str | None) -> None:
    logging.getLogger("uvicorn").addHandler(logging.StreamHandler(sys.stderr))
    config = uvicorn.Config(
        AccessMiddleware(application(service, flower), token, hosts),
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
