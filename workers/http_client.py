"""Makes HTTP requests, with no cookies and no proxy. The caller limits their time.

A private address has to be allowed, so that a mission's URL is no way into its worker's network.
"""

import hashlib
import socket
from collections.abc import Collection, Iterable, Mapping
from contextlib import closing, suppress
from datetime import UTC, datetime
from ipaddress import IPv4Address, IPv6Address, IPv6Network, ip_address
from typing import Any

import httpx2 as httpx

from mission.domain.network import REDIRECTS, RequestRefused, Response, Unreachable, check_url, endpoint_of
from mission.domain.records import Observation

LARGEST_BODY_BYTES = 64 * 2**20
MOST_REDIRECTS = 5
TIMEOUT_SECONDS = httpx.Timeout(300, connect=15)
INVALID = (httpx.InvalidURL, httpx.DecodingError, httpx.LocalProtocolError, UnicodeError)
# These carry an IPv4 address in their last 32 bits, and are routed to it.
NAT64 = IPv6Network("64:ff9b::/96")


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
            problem = f"{at} redirects to {answer.location[:200]!r}, which can't be followed: {error}"
            raise RequestRefused(problem) from None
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
    *first, last = _resolve(url, named.raw_host.decode(), allowed)
    for address in first:
        request.url = named.copy_with(host=address)
        with suppress(httpx.ConnectError, httpx.ConnectTimeout):
            return transport.handle_request(request)
    request.url = named.copy_with(host=last)
    return transport.handle_request(request)


def is_public(address: IPv4Address | IPv6Address) -> bool:
    if isinstance(address, IPv4Address):
        return address.is_global and not address.is_multicast
    inner = IPv4Address(int(address) & 0xFFFFFFFF) if address in NAT64 else address.ipv4_mapped or address.sixtofour
    if inner:
        return is_public(inner)
    return address.is_global and not (address.is_multicast or address.is_site_local or address.is_reserved)


def addresses_in(answers: Iterable[tuple[Any, ...]]) -> list[str]:
    """List the distinct addresses among the answers of `getaddrinfo`."""
    return list(dict.fromkeys(str(answer[4][0]) for answer in answers))


def forbidden_address(addresses: Iterable[str], endpoint: str, allowed: Collection[str]) -> str | None:
    """Return the first private address of a `host:port`, unless it or its host is allowed."""
    if endpoint in allowed or endpoint.rpartition(":")[0] in allowed:
        return None
    return next((address for address in addresses if not is_public(ip_address(address))), None)


def _resolve(url: str, ascii_host: str, allowed: Collection[str]) -> list[str]:
    """Return the addresses to connect to. The name is looked up once, so it can't change after being checked."""
    found = addresses_in(socket.getaddrinfo(ascii_host, None, type=socket.SOCK_STREAM))
    if private := forbidden_address(found, endpoint := endpoint_of(url), allowed):
        host = endpoint.rpartition(":")[0]
        place = host if host == private else f"{host}, at {private},"
        raise RequestRefused(f"{url}: {place} is a private address; to allow it, add {host} to MISSION_ALLOW_HOSTS")
    return found
