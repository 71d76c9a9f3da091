"""The HTTP proxy that is all that a sandbox can reach. It connects to the named hosts, and refuses any other."""

import asyncio
import base64
import secrets
import socket
from collections.abc import AsyncIterator, Callable, Collection, Iterator, Mapping
from contextlib import aclosing, contextmanager
from typing import Protocol

import h11
import httpx2 as httpx

from mission.domain import hosts
from mission.domain.records import MOST_REFUSED_HOSTS
from mission.system.threads import start_vital
from workers.http_client import addresses_in, forbidden_address
from workers.network import host_settings
from workers.network.connection import Connection, end_to_end
from workers.network.upstream import Upstream

MOST_CONNECTIONS = 256
# A name that is being looked up can't be cancelled, and is not waited for any longer than this.
CLOSING_SECONDS = 5
TEXT = (b"content-type", b"text/plain; charset=utf-8")


class Service(Protocol):
    """What answers the requests for the proxy's own address."""

    def variables(self, url: str) -> Mapping[str, str]:
        """Return the variables that point a command at the service's URL."""

    async def answer(self, connection: Connection, request: h11.Request, path: str, upstream: Upstream) -> None:
        """Answer a request for `path` under that URL."""


class HostRefused(Exception):
    """The command may not reach a host."""


class Proxy:
    def __init__(
        self,
        network: bool | list[str],
        private_hosts: Collection[str],
        environment: Mapping[str, str],
        log: Callable[[str], object],
        service: Service | None = None,
    ) -> None:
        """With `network` true, it lets everything through. It then only keeps the host's proxy login from a command."""
        self._network, self._private_hosts, self._log, self._service = network, private_hosts, log, service
        self._settings, self._upstream = host_settings.proxy_settings(environment), Upstream(environment)
        self._has_proxy = host_settings.has_http_proxy(environment)
        # The listener may be on the host's own loopback, where any user can connect.
        self._password, self._port = secrets.token_hex(16), 0
        self.refused: list[str] = []

    @property
    def reaches_hosts(self) -> bool:
        return bool(self._network)

    def variables(self, port: int) -> dict[str, str]:
        self._port = port
        found = dict(self._service.variables(f"http://127.0.0.1:{port}/{self._password}")) if self._service else {}
        if self._network is True and not self._has_proxy:
            return found
        listed = [hosts.split(entry)[0] for entry in self._network] if isinstance(self._network, list) else []
        direct = [host for host in host_settings.LOOPBACK if host not in listed]
        direct += [self._settings["no"]] if self._network is True and "no" in self._settings else []
        url = f"http://mission:{self._password}@127.0.0.1:{port}"
        proxies = {"http_proxy": url, "https_proxy": url, "all_proxy": url, "no_proxy": ",".join(direct)}
        return {
            **proxies,
            **{name.upper(): value for name, value in proxies.items()},
            "NODE_USE_ENV_PROXY": "1",
        } | found

    @contextmanager
    def serving(self, listener: socket.socket) -> Iterator[None]:
        """Serve in a thread. When the block ends, every connection is closed."""
        ended, ending = socket.socketpair()
        thread = start_vital("proxy", lambda: asyncio.run(self._serve(listener, ended)))
        try:
            yield
        finally:
            ending.close()
            thread.join(CLOSING_SECONDS)

    async def _serve(self, listener: socket.socket, ended: socket.socket) -> None:
        with ended:
            ended.setblocking(False)
            accepting = asyncio.create_task(self._accept(listener))
            ending = asyncio.create_task(asyncio.get_running_loop().sock_recv(ended, 1))
            await asyncio.wait([accepting, ending], return_when=asyncio.FIRST_COMPLETED)
            if not ending.done():
                # With no one to accept its connections, the command would hang until its timeout.
                accepting.result()
            accepting.cancel()
            await asyncio.gather(accepting, return_exceptions=True)
            await self._upstream.close()

    async def _accept(self, listener: socket.socket) -> None:
        listener.setblocking(False)
        room = asyncio.Semaphore(MOST_CONNECTIONS)
        async with asyncio.TaskGroup() as connections:
            while await room.acquire():
                client, _ = await asyncio.get_running_loop().sock_accept(listener)
                connections.create_task(self._converse(client)).add_done_callback(lambda _: room.release())

    async def _converse(self, client: socket.socket) -> None:
        with client:
            reader, writer = await asyncio.open_connection(sock=client)
            connection = Connection(reader, writer)
            try:
                async with aclosing(connection.requests()) as requests:
                    async for request in requests:
                        await self._answer(connection, request)
                # Closing flushes what is still buffered.
                writer.close()
                await writer.wait_closed()
            except (OSError, h11.ProtocolError, httpx.HTTPError):
                # One side has left or speaks no HTTP, which the other learns from the closed connection.
                pass
            except Exception as error:
                self._log(f"the proxy dropped a connection: {error!r}")
            finally:
                writer.transport.abort()

    async def _answer(self, connection: Connection, request: h11.Request) -> None:
        target, is_tunnel = request.target.decode(), request.method == b"CONNECT"
        if target.startswith("/"):
            return await self._answer_own(connection, request, target)
        try:
            url = httpx.URL(f"http://{target}" if is_tunnel else target)
            host, port = hosts.canonical_host(url.raw_host.decode()), url.port or 80
            if url.scheme != "http" or not 0 < port < 2**16:
                raise ValueError(target)
        except (ValueError, httpx.InvalidURL):
            return await connection.respond(400, [TEXT], b"Send CONNECT, or a request for an http:// URL.\n")
        if (host, port) == ("127.0.0.1", self._port):
            return await (
                connection.restart() if is_tunnel else self._answer_own(connection, request, url.raw_path.decode())
            )
        login = b"Basic " + base64.b64encode(f"mission:{self._password}".encode())
        if not secrets.compare_digest(dict(request.headers).get(b"proxy-authorization", b""), login):
            challenge = (b"proxy-authenticate", b'Basic realm="mission"')
            return await connection.respond(407, [TEXT, challenge], b"Use the login that is in HTTPS_PROXY.\n")
        try:
            addresses = await self._addresses("https" if is_tunnel else "http", host, port)
            if is_tunnel:
                await connection.tunnel(*await self._upstream.connect(host, port, addresses))
            else:
                await self._forward(connection, request, url.copy_with(host=host, userinfo=b""), addresses)
        except HostRefused as refusal:
            self._record(hosts.endpoint(host, port), str(refusal))
            await connection.respond(403, [TEXT], f"Mission refused {hosts.endpoint(host, port)}: {refusal}\n".encode())
        except (OSError, httpx.TransportError) as error:
            if connection.has_answered:
                raise
            await connection.respond(502, [TEXT], f"{host} can't be reached: {error or 'timed out'}\n".encode())

    async def _answer_own(self, connection: Connection, request: h11.Request, target: str) -> None:
        password, _, path = target[1:].partition("/")
        if self._service and secrets.compare_digest(password, self._password):
            await self._service.answer(connection, request, path, self._upstream)
        else:
            await connection.respond(404, [TEXT], b"This is Mission's proxy.\n")

    async def _addresses(self, scheme: str, host: str, port: int) -> list[str]:
        """Check a host, and return where to connect. It is looked up once, so it can't change after the check."""
        if self._network is not True and not hosts.covers(self._network or (), host, port):
            raise HostRefused("it is not among the hosts in `network`")
        try:
            answers = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
        except socket.gaierror:
            # Behind a proxy, a host often can't look up outside names.
            if self._upstream.proxy_for(scheme, host, port):
                return []
            raise
        found = addresses_in(answers)
        if self._network is not True and (private := forbidden_address(found, f"{host}:{port}", self._private_hosts)):
            raise HostRefused(f"it is at the private address {private}; to allow it, add {host} to MISSION_ALLOW_HOSTS")
        return found

    async def _forward(
        self, connection: Connection, request: h11.Request, url: httpx.URL, addresses: list[str]
    ) -> None:
        given = dict(request.headers)
        is_chunked = b"transfer-encoding" in given
        body: AsyncIterator[bytes] | None = connection.body() if is_chunked or b"content-length" in given else None
        # The Host header comes from the URL, since that is what was checked.
        headers = end_to_end(request.headers.raw_items(), b"host", *([b"content-length"] if is_chunked else ()))
        outgoing = httpx.Request(request.method.decode(), url, headers=headers, content=body)
        async with self._upstream.send(outgoing, addresses) as response:
            await connection.respond(response.status_code, end_to_end(response.headers.raw), response.aiter_raw())

    def _record(self, endpoint: str, reason: str) -> None:
        if endpoint not in self.refused and len(self.refused) < MOST_REFUSED_HOSTS:
            self.refused.append(endpoint)
            self._log(f"refused {endpoint}: {reason}")
