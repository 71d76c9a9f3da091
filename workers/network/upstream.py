"""Connects to the outside for a sandbox, through the host's own proxy if it has one."""

import asyncio
import base64
import ssl
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from functools import cached_property

import httpx2 as httpx

from mission.domain.hosts import endpoint
from mission.domain.network import PORTS
from workers.network import host_settings

CONNECT_SECONDS = 15
# A model may think for a long time before its first byte. The task's own timeout ends every wait.
TIMEOUTS = httpx.Timeout(None, connect=CONNECT_SECONDS).as_dict()

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]


class Upstream:
    def __init__(self, environment: Mapping[str, str]) -> None:
        self._settings = host_settings.proxy_settings(environment)
        self._certificates = host_settings.certificate_paths(host_settings.certificate_variables(environment))
        self._transports: dict[tuple[str, httpx.URL | None], httpx.AsyncHTTPTransport] = {}

    def proxy_for(self, scheme: str, host: str, port: int) -> httpx.URL | None:
        if (url := host_settings.proxy_for(self._settings, scheme, host, port)) is None:
            return None
        with suppress(httpx.InvalidURL):
            if (proxy := httpx.URL(url)).scheme in PORTS and proxy.host:
                return proxy
        raise httpx.ProxyError("the host's proxy variable has to be an `http://` or `https://` address")

    @asynccontextmanager
    async def send(self, request: httpx.Request, addresses: Sequence[str] = ()) -> AsyncIterator[httpx.Response]:
        """Send a request, and follow no redirect. With no proxy, it goes to the first of `addresses` that connects."""
        url = request.url
        proxy = self.proxy_for(url.scheme, url.raw_host.decode(), url.port or PORTS[url.scheme])
        if (key := (url.scheme, proxy)) not in self._transports:
            # Loading the certificates is slow, and plain HTTP needs none.
            verify = self._tls if url.scheme == "https" else False
            through = proxy and httpx.Proxy(proxy, ssl_context=self._tls if proxy.scheme == "https" else None)
            limits = httpx.Limits(max_connections=None)
            self._transports[key] = httpx.AsyncHTTPTransport(verify, proxy=through, limits=limits)
        request.extensions = {"timeout": TIMEOUTS}
        targets = [url] if proxy or not addresses else [url.copy_with(host=address) for address in addresses]
        for request.url in targets:
            try:
                response = await self._transports[key].handle_async_request(request)
                break
            except (httpx.ConnectError, httpx.ConnectTimeout):
                if request.url is targets[-1]:
                    raise
        try:
            yield response
        finally:
            await response.aclose()

    async def connect(self, host: str, port: int, addresses: Sequence[str]) -> Streams:
        """Open a TCP connection. Raises OSError or httpx.ProxyError."""
        if proxy := self.proxy_for("https", host, port):
            async with asyncio.timeout(2 * CONNECT_SECONDS):
                return await self._connect_through(proxy, endpoint(host, port))
        for address in addresses[:-1]:
            with suppress(OSError):
                return await asyncio.wait_for(asyncio.open_connection(address, port), CONNECT_SECONDS)
        return await asyncio.wait_for(asyncio.open_connection(addresses[-1], port), CONNECT_SECONDS)

    async def _connect_through(self, proxy: httpx.URL, target: str) -> Streams:
        tls = self._tls if proxy.scheme == "https" else None
        reader, writer = await asyncio.open_connection(proxy.host, proxy.port or PORTS[proxy.scheme], ssl=tls)
        try:
            login = base64.b64encode(f"{proxy.username}:{proxy.password}".encode()).decode()
            authorization = f"Proxy-Authorization: Basic {login}\r\n" if proxy.userinfo else ""
            writer.write(f"CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n{authorization}\r\n".encode())
            status = b""
            with suppress(EOFError, asyncio.LimitOverrunError):
                status = (await reader.readuntil(b"\r\n\r\n")).partition(b" ")[2][:3]
            if not status.startswith(b"2"):
                raise httpx.ProxyError(f"the host's proxy answered {status.decode(errors='replace') or 'nothing'}")
        except BaseException:
            writer.close()
            raise
        return reader, writer

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        context = httpx.create_ssl_context()
        for path in self._certificates:
            context.load_verify_locations(*((None, path) if path.is_dir() else (path,)))
        return context

    async def close(self) -> None:
        for transport in self._transports.values():
            await transport.aclose()
