"""The gateway, offered on this machine's loopback and carried over the relay's connection."""

import asyncio
import base64
import secrets
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any

from aiohttp import web

from shipworthy.hosting.relay_calls import RelayedCall, Send

MAX_REQUEST_BYTES = 32 * 2**20
_PASSED_ON = ("Authorization", "Content-Type")


@dataclass
class _Request:
    message: dict[str, Any]
    # Those that carry its token.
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
