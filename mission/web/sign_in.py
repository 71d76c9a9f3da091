"""Tells who a token or a browser's cookie stands for."""

import hmac
from dataclasses import dataclass

from fastapi.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response

from mission.domain.people import Actor
from mission.service import Service, token_hash

COOKIE_SECONDS = 30 * 86400
# Stands for the server's own token, where a named one has its hash.
OWN = "own"


@dataclass(frozen=True)
class Credentials:
    """Turns what a request brings into a key, which is a named token's hash or `OWN`, and that into an actor."""

    service: Service
    own_token: str

    def key_of_token(self, given: str) -> str | None:
        return OWN if _match(given.strip(), self.own_token) else token_hash(given.strip())

    def key_of_cookie(self, request: Request) -> str | None:
        given = request.cookies.get(self._cookie_name, "")
        key = given.partition(".")[0]
        return key if _match(given, self._cookie(key)) else None

    async def actor(self, key: str | None) -> Actor | None:
        """Raises Unavailable if the key is a named token's and the ledger is away."""
        if key is None:
            return None
        return self.service.actor if key == OWN else await run_in_threadpool(self.service.tokens.holder, key)

    def set_cookie(self, request: Request, response: Response, key: str | None) -> None:
        """Sign a browser in, or with None out."""
        secure = "https" in (request.scope["scheme"], request.headers.get("x-forwarded-proto"))
        value, seconds = (self._cookie(key), COOKIE_SECONDS) if key else ("", 0)
        response.set_cookie(self._cookie_name, value, seconds, httponly=True, secure=secure)

    @property
    def _cookie_name(self) -> str:
        # Cookies know no ports, so two dashboards on one host need two names.
        return f"mission-{self._signature('name')[:8]}"

    def _cookie(self, key: str) -> str:
        # It is signed, so that a hash from a backup of the ledger signs no one in.
        return f"{key}.{self._signature(f'cookie {key}')}"

    def _signature(self, text: str) -> str:
        return hmac.new(self.own_token.encode(), text.encode(errors="replace"), "sha256").hexdigest()


def _match(given: str, right: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), right.encode(errors="replace"))
