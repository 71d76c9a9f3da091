"""Passes an agent's calls to its provider, and puts the real key in place of the stand-in that the agent holds.

It counts each reply, waits out a short outage, and stops the agent if the budget is spent or the outage is long.
"""

import asyncio
import json
import re
import secrets
import time
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import suppress
from typing import NamedTuple

import h11
import httpx2 as httpx

from mission.domain.records import Outage, Shortfall
from mission.llm.gateway import UNPRICED
from workers.network import provider_faults
from workers.network.account import Account
from workers.network.connection import Connection, Headers, end_to_end
from workers.network.reply_usage import APIS, Api, ReplyCounter, text_size
from workers.network.routes import GATEWAY, GATEWAY_VARIABLE, Route, Routing
from workers.network.upstream import Upstream
from workers.output_log import mask_secrets, readable

LARGEST_REQUEST_BYTES = 64 * 2**20
LARGEST_OTHER_REPLY_BYTES = 4 * 2**20
MOST_CALLS_AT_ONCE = 16
MOST_LINES_LOGGED = 100
# An agent that has work to lose is kept waiting for this long, before its attempt is deferred.
LONGEST_HOLD_SECONDS = 60
# After its last reply, an agent has this long to finish by itself.
GRACE_SECONDS = 10
TARGET = re.compile(r"(?P<route>\d{1,4})/(?P<rest>(?:v\d\w{0,9}/)?(?P<name>[\w./:-]*)(?:\?[^#]*)?)", re.ASCII)
# These cost nothing. Anything else that a key can do, such as a batch or an upload, could not be counted.
FREE = re.compile(
    r"GET models(/\w[\w.:-]*)?|POST (messages/count_tokens|responses/input_tokens|models/\w[\w.-]*:countTokens)"
)
# A provider may repeat any other header in its reply.
KEY_HEADERS = (b"authorization", b"x-api-key", b"x-goog-api-key", b"api-key")


class WholeResponse(NamedTuple):
    """Any answer but a model's reply, which is passed on as it comes."""

    status: int
    headers: Headers
    body: bytes

    @classmethod
    def refusal(cls, status: int, problem: str) -> "WholeResponse":
        """Make an error that the clients of all three providers can read."""
        error = {"type": "invalid_request_error", "message": f"Mission's gateway: {problem}"}
        body = json.dumps({"type": "error", "error": error}).encode()
        return cls(status, [(b"content-type", b"application/json")], body)


class KeyGateway:
    def __init__(
        self, routing: Routing, account: Account, log: Callable[[str], None], stop: Callable[[], None]
    ) -> None:
        self._routing, self.account, self._log, self._stop = routing, account, log, stop
        self._stand_ins = {name: f"mission-{secrets.token_hex(16)}" for name in routing.keys}
        self._keys = list(routing.keys.values())
        self._room = asyncio.Semaphore(MOST_CALLS_AT_ONCE)
        self._stopping: asyncio.TimerHandle | None = None
        self._spent: Shortfall | None = None
        self._logged: set[str] = set()
        # Why the agent can't go on. The last two are forgotten when a later call is answered.
        self.shortfall: Shortfall | None = None
        self.outage: Outage | None = None
        self.error: str | None = None
        # An agent may go on with another model than the one that it was refused.
        self.unpriced_refusal: str | None = None

    @property
    def environment(self) -> dict[str, str]:
        """The agent's own variables, but for those that hold the gateway's address."""
        given = self._routing.environment | self._stand_ins
        return {name: value for name, value in given.items() if GATEWAY not in value}

    def variables(self, url: str) -> Mapping[str, str]:
        given = self._routing.environment | {GATEWAY_VARIABLE: GATEWAY}
        return {name: value.replace(GATEWAY, url) for name, value in given.items() if GATEWAY in value}

    async def answer(self, connection: Connection, request: h11.Request, path: str, upstream: Upstream) -> None:
        async with self._room:
            if answer := await self._pass_on(connection, request, path, upstream):
                await connection.respond(*answer)

    async def _pass_on(
        self, client: Connection, request: h11.Request, path: str, upstream: Upstream
    ) -> WholeResponse | None:
        """Return the answer, unless it has already been given."""
        target, method = TARGET.fullmatch(path), request.method.decode()
        if method == "GET" and b"upgrade" in dict(request.headers):
            # Codex tries a WebSocket first, and takes this status as a request for plain HTTP.
            return WholeResponse.refusal(426, "it carries no WebSocket")
        name = target["name"] if target and int(target["route"]) < len(self._routing.routes) else ""
        api = next((each for each in APIS if method == "POST" and each.path.fullmatch(name)), None)
        if not (target and (api or FREE.fullmatch(f"{method} {name}"))):
            # Claude Code opens its connection early with a HEAD.
            if method != "HEAD":
                what = readable(f"{method} /{path.partition('/')[2].partition('?')[0]}", most=200)
                self._log_once(f"refused {what}: the gateway passes only calls to a model")
            return WholeResponse.refusal(404, "it passes only calls to a model")
        if (body := await _read(client.body(), LARGEST_REQUEST_BYTES)) is None:
            return WholeResponse.refusal(413, f"a request has up to {LARGEST_REQUEST_BYTES // 2**20} MB")
        outgoing = self._with_key(request, self._routing.routes[int(target["route"])], target["rest"], body)
        if api:
            return await self._call(client, outgoing, upstream, api, _model(api, name, body))
        try:
            async with upstream.send(outgoing) as response:
                return await self._whole(response)
        except httpx.HTTPError as error:
            return WholeResponse.refusal(502, self._unreachable(outgoing, error))

    def _with_key(self, request: h11.Request, route: Route, rest: str, body: bytes) -> httpx.Request:
        headers = end_to_end(request.headers, b"host", b"content-length", b"accept-encoding")
        url = httpx.URL(f"{route.url}/{rest}")
        for name, key in route.keys.items():
            swap = (self._stand_ins[name].encode(), key.encode())
            headers = [(each, value.replace(*swap) if each in KEY_HEADERS else value) for each, value in headers]
            url = url.copy_set_param("key", key) if url.params.get("key") == self._stand_ins[name] else url
        return httpx.Request(request.method.decode(), url, headers=headers, content=body)

    async def _call(
        self, client: Connection, request: httpx.Request, upstream: Upstream, api: Api, model: str
    ) -> WholeResponse | None:
        """Make one call to a model if the budget has room for it, and repeat it while its provider is briefly down."""
        if self.account.lacks_price(model):
            problem = UNPRICED.format(model)
            self.unpriced_refusal = f"a call was refused: {problem}"
            self._fail(problem)
            return WholeResponse.refusal(400, problem)
        async with self.account.holding(model, size := text_size(request.content)) as shortfall:
            if shortfall := self.shortfall or shortfall:
                self.shortfall = shortfall
                self._stop()
                return WholeResponse.refusal(400, shortfall.reason)
            answer = await self._send_with_retries(client, request, upstream, ReplyCounter(api, model, size))
        if spent := await self.account.store():
            self._spent = spent
            self._stop_soon()
        return answer

    async def _send_with_retries(
        self, client: Connection, request: httpx.Request, upstream: Upstream, counter: ReplyCounter
    ) -> WholeResponse | None:
        deadline, pause_seconds = time.monotonic() + (LONGEST_HOLD_SECONDS if self.account.calls else 0), 1.0
        while (answer := await self._send(client, request, upstream, counter)) and self.outage:
            pause_seconds = max(pause_seconds, self.outage.retry_seconds)
            if time.monotonic() + pause_seconds > deadline:
                self._stop_soon()
                break
            await asyncio.sleep(pause_seconds)
            pause_seconds *= 2
        return answer

    async def _send(
        self, client: Connection, request: httpx.Request, upstream: Upstream, counter: ReplyCounter
    ) -> WholeResponse | None:
        """Pass a model's reply on. Return any other answer without passing it on, as the call may be tried again."""
        try:
            async with upstream.send(request) as response:
                if response.is_success:
                    await self._pass_reply(client, response, counter)
                    return None
                answer = await self._whole(response)
        except httpx.HTTPError as error:
            problem = self._unreachable(request, error)
            (self._fail if provider_faults.is_in_the_settings(error) else self._wait)(problem)
            # An unfinished reply makes the connection close, which is how the agent learns of it.
            return None if client.has_answered else WholeResponse.refusal(502, problem)
        said = answer.body.decode(errors="replace")
        if provider_faults.is_outage(response, said):
            self._wait(f"{answer.status} {self._one_line(said)}", provider_faults.retry_seconds(response))
        else:
            self._fail(f"the provider refused the request: {answer.status} {self._one_line(said)}")
            # Claude Code would try a bad key for minutes. After an answer, the request may be a command's own.
            if answer.status in provider_faults.BAD_KEY_STATUSES and not self.account.calls:
                self.error = f"{self.error}; check the agent's key"
                self._stop_soon()
        return answer

    async def _pass_reply(self, client: Connection, response: httpx.Response, counter: ReplyCounter) -> None:
        self.outage = self.error = None
        if self._stopping and not self._spent:
            self._stopping.cancel()
            self._stopping = None
        counter.is_stream = "event-stream" in response.headers.get("content-type", "")

        async def chunks() -> AsyncIterator[bytes]:
            async for chunk in response.aiter_bytes():
                counter.feed(chunk)
                yield chunk

        try:
            # An agent may hang up once it has read the last event.
            with suppress(OSError):
                await client.respond(response.status_code, self._headers(response), chunks())
        finally:
            self.account.charge(counter.finish())
        if counter.error and provider_faults.OVERLOADED.search(counter.error):
            self._wait(self._one_line(counter.error))

    async def _whole(self, response: httpx.Response) -> WholeResponse:
        """Read an answer, and mask the key, which a provider may repeat when it turns it down."""
        if (body := await _read(response.aiter_bytes(), LARGEST_OTHER_REPLY_BYTES)) is None:
            return WholeResponse.refusal(response.status_code, "the provider's answer is too long to pass on")
        return WholeResponse(response.status_code, self._headers(response), mask_secrets(body, self._keys))

    def _headers(self, response: httpx.Response) -> Headers:
        passed = end_to_end(response.headers.raw, b"content-length", b"content-encoding", b"set-cookie", b"location")
        return [(name, mask_secrets(value, self._keys)) for name, value in passed]

    def _stop_soon(self) -> None:
        def stop() -> None:
            self.shortfall = self.shortfall or self._spent
            self._stop()

        self._stopping = self._stopping or asyncio.get_running_loop().call_later(GRACE_SECONDS, stop)

    def _wait(self, problem: str, seconds: float = 0) -> None:
        self.error, self.outage = None, Outage(reason=f"no answer from the model: {problem}", retry_seconds=seconds)
        self._log_once(self.outage.reason)

    def _fail(self, problem: str) -> None:
        self.error, self.outage = problem, None
        self._log_once(problem)

    def _log_once(self, line: str) -> None:
        if line not in self._logged and len(self._logged) < MOST_LINES_LOGGED:
            self._logged.add(line)
            self._log(line)

    def _unreachable(self, request: httpx.Request, error: Exception) -> str:
        # The client's message for a header that it can't send holds that header, in a form that no mask would match.
        is_header = isinstance(error, httpx.LocalProtocolError)
        why = "its key holds a line break; copy it again" if is_header else str(error) or type(error).__name__
        return self._one_line(f"{request.url.host} can't be reached: {why}")

    def _one_line(self, text: str) -> str:
        return " ".join(readable(text, self._keys, most=1000).split())


async def _read(chunks: AsyncIterator[bytes], most_bytes: int) -> bytes | None:
    body = bytearray()
    async for chunk in chunks:
        body += chunk
        if len(body) > most_bytes:
            return None
    return bytes(body)


def _model(api: Api, name: str, body: bytes) -> str:
    """Return the model that a request names, in its path or its body."""
    found = api.path.fullmatch(name)
    model = found.groupdict().get("model") if found else None
    with suppress(ValueError, RecursionError, LookupError, TypeError):
        model = model or json.loads(body)["model"]
    return readable(str(model or "an unnamed model"), most=100)
