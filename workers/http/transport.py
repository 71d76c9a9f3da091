"""Makes HTTP requests, within limits. It keeps no cookies and goes through no proxy. The caller limits its time."""

import hashlib
from collections.abc import Collection, Mapping
from contextlib import closing, suppress
from datetime import UTC, datetime

import httpx2 as httpx

from mission.domain.network import REDIRECTS, RequestRefused, Response, Unreachable, check_url
from mission.domain.records import Observation
from workers.http import addresses

LARGEST_BODY_BYTES = 64 * 2**20
MOST_REDIRECTS = 5
TIMEOUT_SECONDS = httpx.Timeout(300, connect=15)
INVALID = (addresses.Forbidden, httpx.InvalidURL, httpx.DecodingError, httpx.LocalProtocolError, UnicodeError)


def get(url: str, allowed: Collection[str], follow: bool = True) -> Response:
    at = url
    for _ in range(MOST_REDIRECTS + 1):
        answer = send("GET", at, allowed)
        if not (follow and answer.status in REDIRECTS and answer.location):
            seen = answer.observation.model_copy(update={"url": url, "final_url": None if at == url else at})
            return answer._replace(observation=seen)
        try:
            at = check_url(str(httpx.URL(at).join(answer.location)))
        except (ValueError, httpx.InvalidURL) as error:
            raise RequestRefused(
                f"{at} redirects to {answer.location[:200]!r}, which can't be followed: {error}"
            ) from None
    raise RequestRefused(f"{url} redirects more than {MOST_REDIRECTS} times")


def send(
    method: str, url: str, allowed: Collection[str], headers: Mapping[str, str] = {}, content: bytes | None = None
) -> Response:
    try:
        named = httpx.URL(url)
        with httpx.HTTPTransport() as transport:
            request = httpx.Request(method, named, headers=headers, content=content)
            request.headers.setdefault("User-Agent", "mission")
            request.headers.setdefault("Accept", "*/*")
            with closing(_send_by_address(transport, request, url, allowed)) as response:
                body = bytearray()
                for piece in response.iter_bytes():
                    body += piece
                    if len(body) > LARGEST_BODY_BYTES:
                        raise RequestRefused(f"{url} sends more than {LARGEST_BODY_BYTES // 2**20} MB")
    except httpx.TimeoutException as error:
        raise RequestRefused(f"{url} timed out: {type(error).__name__}") from None
    except INVALID as error:
        raise RequestRefused(f"{url}: {error}") from None
    except (httpx.TransportError, OSError) as error:
        raise Unreachable(f"{url} can't be reached: {error}") from None
    seen = Observation(
        url=url,
        at=datetime.now(UTC),
        sha256=hashlib.sha256(body).hexdigest(),
        status=response.status_code,
        content_type=response.headers.get("Content-Type", "")[:200],
    )
    return Response(response.status_code, bytes(body), seen, response.headers.get("Location"))


def _send_by_address(
    transport: httpx.HTTPTransport, request: httpx.Request, url: str, allowed: Collection[str]
) -> httpx.Response:
    """Send to the first checked address that connects. The Host header and the certificate still go by the name."""
    named = request.url
    request.extensions = {"sni_hostname": named.raw_host.decode(), "timeout": TIMEOUT_SECONDS.as_dict()}
    *first, last = addresses.resolve(url, named.raw_host.decode(), allowed)
    for address in first:
        request.url = named.copy_with(host=address)
        with suppress(httpx.ConnectError, httpx.ConnectTimeout):
            return transport.handle_request(request)
    request.url = named.copy_with(host=last)
    return transport.handle_request(request)
