"""The host's end of a relay: a WebSocket to the server, for an agent that the server cannot call.

Calls come in over it and are passed to the agent on this machine. The agent's gateway requests go back the same way.
"""

import asyncio
import base64
import json
import random
import secrets
import sys
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import aiohttp
from aiohttp import web

from shipworthy.client.transport import Transport
from shipworthy.clock import Arrivals, Clock, Stopwatch
from shipworthy.errors import ApiError
from shipworthy.hosting.placeholders import filled

Send = Callable[[dict[str, Any]], None]
# The server takes no more; one byte past it is enough for it to say so.
MAX_REPLY_BYTES = 10 * 2**20
SHORTEST_SECRET = 4
# The only headers that the server may set. They keep the call from passing for production traffic.
SERVER_HEADERS = ("traceparent", "tracestate", "Shipworthy-Mode", "Shipworthy-Signature")
MAX_REQUEST_BYTES = 32 * 2**20
_PASSED_ON = ("Authorization", "Content-Type")
_TOLD = ("Content-Type", "Location", "Retry-After")
HEARTBEAT_SECONDS = 10
LONGEST_BACKOFF = 2
FIRST_TRIES = 5


@dataclass(frozen=True)
class LocalAgent:
    """The only address that a relay calls. It and its headers never leave this machine."""

    url: str
    headers: dict[str, str] = field(repr=False)
    # The clock of its process, if we host it.
    clock: Clock | None = None


class RelayedCall:
    """One call to the local agent. It is made once, and its reply is kept until the server says that it has it."""

    def __init__(self, message: dict[str, Any], agent: LocalAgent, session: aiohttp.ClientSession, send: Send) -> None:
        self.body = base64.b64decode(message["body"])
        # Its gateway requests that a dropped connection holds up, or has left without an answer.
        self.stalled: set[str] = set()
        self.stalled_seconds = 0.0
        self._message = message
        self._agent = agent
        self._session = session
        self._send = send
        self._reply: dict[str, Any] | None = None
        self._task = asyncio.create_task(self._make())

    def cancel(self) -> None:
        """The agent sees us hang up, as it would see the server do."""
        self._task.cancel()

    def send_reply(self) -> None:
        if self._reply:
            self._send(self._reply)

    async def _make(self) -> None:
        watch = Stopwatch(self._agent.clock)
        try:
            async with watch.limit(self._message["timeout"]):
                reply = await self._post(watch)
        except aiohttp.ClientConnectorError:
            reply = {"outcome": "refused"}
        except TimeoutError:
            reply = {"outcome": "timeout"}
        except (aiohttp.ClientError, ValueError):
            reply = {"outcome": "lost" if watch.stalled else "broke"}
        if self.stalled or (self.stalled_seconds and not 200 <= reply.get("status", 0) < 300):
            # The agent went without its gateway, so what it made of that says nothing about it.
            reply = {"outcome": "lost"}
        seconds = max(0, watch.seconds - self.stalled_seconds)
        self._reply = {
            "type": "reply",
            "id": self._message["id"],
            "seconds": seconds,
            "stalled": watch.stalled,
            **reply,
        }
        self.send_reply()

    async def _post(self, watch: Stopwatch) -> dict[str, Any]:
        allowed = {name: value for name, value in self._message["marks"].items() if name in SERVER_HEADERS}
        url, own_headers = filled(self._agent.url, self._agent.headers, self._message.get("values", {}))
        self._agent = LocalAgent(url, own_headers)
        headers = {"Content-Type": "application/json", **allowed, **self._agent.headers}
        headers["Idempotency-Key"] = self._message["key"]
        unlimited = aiohttp.ClientTimeout()
        async with self._session.post(
            self._agent.url, data=self.body, headers=headers, allow_redirects=False, timeout=unlimited
        ) as response:
            body, arrivals = bytearray(), Arrivals()
            while len(body) <= MAX_REPLY_BYTES and (part := await response.content.readany()):
                body += part[: MAX_REPLY_BYTES + 1 - len(body)]
                arrivals.note(len(body), watch.seconds)
        told = {name: response.headers.get(name, "").encode("ascii", "ignore")[:2000] for name in _TOLD}
        reply: dict[str, Any] = {
            "outcome": "answered",
            "status": response.status,
            "retry_after": told["Retry-After"].decode(),
            "body": base64.b64encode(body if response.status < 300 else self._without_keys(bytes(body))).decode(),
        }
        if response.content_type != "application/json":
            reply |= {"content_type": told["Content-Type"].decode(), "arrivals": arrivals}
        if 300 <= response.status < 400:
            reply["location"] = self._without_keys(told["Location"].partition(b"?")[0]).decode()
        return reply

    def _without_keys(self, body: bytes) -> bytes:
        """Redacts the agent's own headers from an error's text. The server cannot, since it never sees them."""
        for value in self._agent.headers.values():
            if (words := value.split()) and len(words[-1]) >= SHORTEST_SECRET:
                body = body.replace(words[-1].encode(), b"[hidden]")
        return body


@dataclass
class _Request:
    message: dict[str, Any]
    # The calls in flight whose body holds this request's gateway token.
    calls: list[RelayedCall]
    answer: asyncio.Future[dict[str, Any] | None] = field(default_factory=asyncio.Future)
    pieces: list[str] = field(default_factory=list)
    stalled_since: float | None = None

    def stall(self) -> None:
        self.pieces.clear()
        self.stalled_since = self.stalled_since or time.perf_counter()
        for call in self.calls:
            call.stalled.add(self.message["id"])

    def got_through(self) -> None:
        if self.stalled_since:
            for call in self.calls:
                call.stalled.discard(self.message["id"])
                call.stalled_seconds = max(call.stalled_seconds, time.perf_counter() - self.stalled_since)


class GatewayProxy:
    """Serves the gateway on this machine's loopback, and carries each request over the relay's connection."""

    def __init__(self, send: Send, calls: Mapping[str, RelayedCall]) -> None:
        self._send = send
        self._calls = calls
        self._requests: dict[str, _Request] = {}
        self._connected = False

    @asynccontextmanager
    async def listening(self) -> AsyncIterator[str]:
        app = web.Application(client_max_size=MAX_REQUEST_BYTES)
        app.router.add_route("*", "/{path:.*}", self._ask)
        runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.1)
        await runner.setup()
        try:
            await web.TCPSite(runner, "127.0.0.1", 0, backlog=4096).start()
            yield f"http://127.0.0.1:{runner.addresses[0][1]}"
        finally:
            await runner.cleanup()

    def connected(self) -> None:
        """The server knows a request by its id, so sending it again cannot make it take effect twice."""
        self._connected = True
        for request in self._requests.values():
            if not request.answer.done():
                self._send(request.message)

    def disconnected(self) -> None:
        self._connected = False
        for request in self._requests.values():
            if not request.answer.done():
                request.stall()

    def handle(self, message: dict[str, Any]) -> None:
        if message["type"] == "gateway":
            self._send({"type": "received", "id": message["id"]})
        request = self._requests.get(message["id"])
        if request is None or request.answer.done():
            return
        if message["type"] == "piece":
            request.pieces.append(message["body"])
        else:
            request.answer.set_result(message["answer"])

    async def _ask(self, asked: web.Request) -> web.Response:
        headers = {name: asked.headers[name] for name in _PASSED_ON if name in asked.headers}
        # The server ends a connection that carries a malformed message, and any program here can reach this port.
        if not _well_formed(asked, headers):
            return web.json_response({"detail": "The gateway cannot take this request's path or headers."}, status=400)
        message = {"type": "gateway", "id": secrets.token_hex(16), "method": asked.method, "path": asked.raw_path}
        message |= {"body": base64.b64encode(await asked.read()).decode()}
        token = headers.get("Authorization", "").partition(" ")[2].encode()
        request = _Request(
            message | {"headers": headers}, [c for c in self._calls.values() if token and token in c.body]
        )
        answer = await self._answer_to(request)
        if answer is None:
            request.stall()
            return web.json_response({"detail": "The relay lost the gateway's answer."}, status=502)
        request.got_through()
        body = base64.b64decode("".join(request.pieces))
        return web.Response(status=answer["status"], headers=answer["headers"], body=body)

    async def _answer_to(self, request: _Request) -> dict[str, Any] | None:
        self._requests[request.message["id"]] = request
        try:
            if self._connected:
                self._send(request.message)
            else:
                request.stall()
            return await request.answer
        finally:
            del self._requests[request.message["id"]]


def _well_formed(asked: web.Request, headers: dict[str, str]) -> bool:
    plain = all(text.isascii() and text.isprintable() for text in (asked.raw_path, *headers.values()))
    short = all(len(value) <= 2000 for value in headers.values())
    return plain and short and asked.raw_path.startswith("/") and asked.method in ("GET", "POST", "PUT", "DELETE")


class Relay:
    """The WebSocket to the server. It connects again when it drops, and calls in flight carry on."""

    def __init__(
        self, server: Transport, name: str, image: str, agent: LocalAgent, shared: bool, kind: str = "agent"
    ) -> None:
        self.endpoint: Future[int] = Future()
        # Why the server ended it for good.
        self.error: ApiError | None = None
        self.shared = shared
        self._server = server
        self._agent = agent
        self._hello = {"kind": kind, "name": name, "image": image, "shared": shared, "key": secrets.token_hex(16)}
        self._calls: dict[str, RelayedCall] = {}
        self._gateway = GatewayProxy(self._send, self._calls)
        # The messages to send on the present connection. Any that it loses are sent again on the next.
        self._outbox: asyncio.Queue[dict[str, Any]] | None = None
        self._leaving = False

    async def run(self, stop: asyncio.Event) -> None:
        # A connection of its own for each call: one that the agent closed meanwhile would look like a crash.
        connector = aiohttp.TCPConnector(limit=0, force_close=True)
        session = aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar())
        async with session as self._session, self._gateway.listening() as gateway_url:
            self._hello["gateway_url"] = gateway_url
            connected = asyncio.create_task(self._stay_connected())
            connected.add_done_callback(lambda _: stop.set())
            await stop.wait()
            if self._outbox and not connected.done():
                self._leaving = True
                self._send({"type": "goodbye"})
                await asyncio.wait([connected], timeout=2)
            connected.cancel()
            self._drop(list(self._calls))
            with suppress(asyncio.CancelledError):
                await connected

    async def _stay_connected(self) -> None:
        failures = 0
        while True:
            cause = "it closed the connection"
            try:
                await self._connect()
            except (aiohttp.ClientError, OSError) as error:
                # Not the error's own text, which can quote our token.
                cause = f"status {error.status}" if isinstance(error, aiohttp.ClientResponseError) else "no connection"
            if self._leaving:
                return
            if self._outbox:
                print("The connection to the server dropped; connecting again.", file=sys.stderr)
                self._outbox, failures = None, 0
                self._gateway.disconnected()
            failures += 1
            if failures == FIRST_TRIES and not self.endpoint.done():
                advice = "Every proxy on the way must let WebSockets through."
                raise ApiError(f"Cannot open a WebSocket to {self._server.where} ({cause}). {advice}")
            await asyncio.sleep(min(0.1 * 2 ** min(failures, 10), LONGEST_BACKOFF) * random.uniform(0.5, 1))

    async def _connect(self) -> None:
        url, headers = f"{self._server.url}/api/v1/relay", self._server.authorization
        # Only this connection uses the proxy: the session's other calls go to the agent on this machine.
        proxy = self._server.proxy.geturl() if self._server.proxy else None
        async with asyncio.timeout(HEARTBEAT_SECONDS):
            socket = await self._session.ws_connect(
                url, headers=headers, proxy=proxy, heartbeat=HEARTBEAT_SECONDS, max_msg_size=0
            )
        outbox: asyncio.Queue[dict[str, Any]] = asyncio.Queue()
        outbox.put_nowait({**self._hello, "holding": list(self._calls)})
        writing = asyncio.create_task(_write(socket, outbox))
        try:
            async for frame in socket:
                if frame.type is aiohttp.WSMsgType.TEXT:
                    self._handle(json.loads(frame.data), outbox)
        finally:
            writing.cancel()
            await socket.close()

    def _handle(self, message: dict[str, Any], outbox: asyncio.Queue[dict[str, Any]]) -> None:
        match message["type"]:
            case "welcome":
                self._outbox = outbox
                if not self.endpoint.done():
                    self.endpoint.set_result(message["endpoint"])
                for call in self._calls.values():
                    call.send_reply()
                self._gateway.connected()
            case "call":
                self._calls[message["id"]] = RelayedCall(message, self._agent, self._session, self._send)
            case "drop":
                self._drop(message["ids"])
            case "piece" | "gateway":
                self._gateway.handle(message)
            # A 409 means that an older attempt of ours arrived late and took this one's place, so we connect again.
            case "refused" if message["status"] != 409:
                raise ApiError(f"The server refused the relay: {message['detail']}", message["status"])

    def _drop(self, ids: list[str]) -> None:
        for call_id in ids:
            self._calls.pop(call_id).cancel()

    def _send(self, message: dict[str, Any]) -> None:
        if self._outbox:
            self._outbox.put_nowait(message)


async def _write(socket: aiohttp.ClientWebSocketResponse[bool], outbox: asyncio.Queue[dict[str, Any]]) -> None:
    with suppress(aiohttp.ClientError, OSError):  # The reader notices too.
        while True:
            await socket.send_json(await outbox.get())


@contextmanager
def relaying(relay: Relay) -> Iterator[int]:
    """The relay's endpoint id. It works in a thread of its own for as long as the block lasts."""
    loop, stop = asyncio.new_event_loop(), asyncio.Event()

    def work() -> None:
        try:
            loop.run_until_complete(relay.run(stop))
        except Exception as error:
            relay.error = error if isinstance(error, ApiError) else ApiError(f"The relay failed: {error!r}")
            if not relay.endpoint.done():
                relay.endpoint.set_exception(relay.error)

    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    try:
        yield relay.endpoint.result()
    finally:
        loop.call_soon_threadsafe(stop.set)
        thread.join()
        loop.close()
