"""The host's end of a relay: it connects outward, and passes each call on to an agent on this machine."""

import asyncio
import json
import random
import secrets
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from typing import Any

import aiohttp

from shipworthy.client.transport import Transport
from shipworthy.errors import ApiError
from shipworthy.hosting.relay_calls import LocalAgent, RelayedCall
from shipworthy.hosting.relay_gateway import GatewayProxy

HEARTBEAT_SECONDS = 10
LONGEST_BACKOFF = 2
FIRST_TRIES = 5


class Relay:
    def __init__(
        self, server: Transport, name: str, image: str, agent: LocalAgent, shared: bool, kind: str = "agent"
    ) -> None:
        self.endpoint: Future[int] = Future()
        # Why the server ended it for good.
        self.refusal: ApiError | None = None
        self.shared = shared
        self._server = server
        self._agent = agent
        self._hello = {"kind": kind, "name": name, "image": image, "shared": shared, "key": secrets.token_hex(16)}
        self._calls: dict[str, RelayedCall] = {}
        self._gateway = GatewayProxy(self._send, self._calls)
        # Of the present connection. Whatever it loses is sent again on the next.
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
                advice = "A proxy in front of it must let WebSockets through."
                raise ApiError(f"Cannot open a WebSocket to {self._server.url} ({cause}). {advice}")
            await asyncio.sleep(min(0.1 * 2 ** min(failures, 10), LONGEST_BACKOFF) * random.uniform(0.5, 1))

    async def _connect(self) -> None:
        url, headers = f"{self._server.url}/api/v1/relay", self._server.authorization
        async with asyncio.timeout(HEARTBEAT_SECONDS):
            socket = await self._session.ws_connect(url, headers=headers, heartbeat=HEARTBEAT_SECONDS, max_msg_size=0)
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
            relay.refusal = error if isinstance(error, ApiError) else ApiError(f"The relay failed: {error!r}")
            if not relay.endpoint.done():
                relay.endpoint.set_exception(relay.refusal)

    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    try:
        yield relay.endpoint.result()
    finally:
        loop.call_soon_threadsafe(stop.set)
        thread.join()
        loop.close()
