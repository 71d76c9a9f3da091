"""The server's side of one HTTP/1.1 connection from a sandbox."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Iterable
from contextlib import suppress

import h11

Headers = list[tuple[bytes, bytes]]

CHUNK_BYTES = 2**16
# These describe one connection, and are not passed on to the next.
HOP_BY_HOP = {b"connection", b"keep-alive", b"te", b"trailer", b"transfer-encoding", b"upgrade", b"expect"}
HOP_BY_HOP |= {b"proxy-authenticate", b"proxy-authorization", b"proxy-connection"}


def end_to_end(headers: Iterable[tuple[bytes, bytes]], *dropped: bytes) -> Headers:
    return [(name, value) for name, value in headers if name.lower() not in HOP_BY_HOP and name.lower() not in dropped]


class Connection:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer, self._http = reader, writer, h11.Connection(h11.SERVER)
        self._method = b""

    async def requests(self) -> AsyncGenerator[h11.Request, None]:
        """Yield each request, once the last one has been answered."""
        while isinstance(request := await self._next_event(), h11.Request):
            self._method, http = request.method, self._http
            yield request
            if self._http is not http:
                continue
            if http.our_state is h11.DONE and http.their_state is h11.SEND_BODY:
                # Closing on an unread request would reset the connection before the answer is read.
                async for _ in self.body():
                    pass
            if (http.our_state, http.their_state) != (h11.DONE, h11.DONE):
                return
            http.start_next_cycle()

    async def body(self) -> AsyncIterator[bytes]:
        if self._http.they_are_waiting_for_100_continue:
            await self._send(h11.InformationalResponse(status_code=100, headers=[]))
        while isinstance(event := await self._next_event(), h11.Data):
            yield bytes(event.data)

    @property
    def has_answered(self) -> bool:
        return self._http.our_state is not h11.SEND_RESPONSE

    async def respond(self, status: int, headers: Headers, body: bytes | AsyncIterable[bytes]) -> None:
        if isinstance(body, bytes):
            headers = [*headers, (b"content-length", b"%d" % len(body))]
        await self._send(h11.Response(status_code=status, headers=headers))
        if not isinstance(body, bytes):
            async for chunk in body:
                await self._send(h11.Data(data=chunk))
        elif self._method != b"HEAD":
            await self._send(h11.Data(data=body))
        await self._send(h11.EndOfMessage())

    async def tunnel(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Accept a CONNECT, and pass bytes each way until the far side has no more."""
        try:
            writer.write(await self._accept_connect())
            sending = asyncio.create_task(_copy(self._reader, writer))
            try:
                await _copy(reader, self._writer)
            finally:
                sending.cancel()
        finally:
            writer.close()

    async def restart(self) -> None:
        """Accept a CONNECT to this server itself, and read what follows as new requests."""
        early, self._http = await self._accept_connect(), h11.Connection(h11.SERVER)
        if early:
            self._http.receive_data(early)

    async def _accept_connect(self) -> bytes:
        """Return what the client has sent without waiting for the answer."""
        await self._next_event()
        await self._send(h11.Response(status_code=200, headers=[], reason=b"Connection established"))
        return self._http.trailing_data[0]

    async def _next_event(self) -> object:
        while (event := self._http.next_event()) is h11.NEED_DATA:
            self._http.receive_data(await self._reader.read(CHUNK_BYTES))
        return event

    async def _send(self, event: h11.Event) -> None:
        self._writer.write(self._http.send(event) or b"")
        await self._writer.drain()


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with suppress(OSError):
        while data := await reader.read(CHUNK_BYTES):
            writer.write(data)
            await writer.drain()
        if writer.can_write_eof():
            writer.write_eof()
