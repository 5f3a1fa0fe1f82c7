"""One relayed call: made once, with its reply kept until the server says that it has it."""

import asyncio
import base64
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import aiohttp

from shipworthy.clock import Clock, Stopwatch
from shipworthy.hosting.placeholders import filled

Send = Callable[[dict[str, Any]], None]

# The server takes no more; one byte past it is enough for it to say so.
MAX_REPLY_BYTES = 10 * 2**20
SHORTEST_SECRET = 4
# The only headers that the server may set. They keep the call from passing for production traffic.
MARKS = ("traceparent", "tracestate", "Shipworthy-Mode", "Shipworthy-Signature")


@dataclass(frozen=True)
class LocalAgent:
    """The only address that a relay calls. It and its headers never leave this machine."""

    url: str
    headers: dict[str, str] = field(repr=False)
    # Of its process, if we host it.
    clock: Clock | None = None


class RelayedCall:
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
                reply = await self._post()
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

    async def _post(self) -> dict[str, Any]:
        marks = {name: value for name, value in self._message["marks"].items() if name in MARKS}
        url, own_headers = filled(self._agent.url, self._agent.headers, self._message.get("values", {}))
        self._agent = LocalAgent(url, own_headers)
        headers = {"Content-Type": "application/json", **marks, **self._agent.headers}
        headers["Idempotency-Key"] = self._message["key"]
        unlimited = aiohttp.ClientTimeout()
        async with self._session.post(
            self._agent.url, data=self.body, headers=headers, allow_redirects=False, timeout=unlimited
        ) as response:
            try:
                body = await response.content.readexactly(MAX_REPLY_BYTES + 1)
            except asyncio.IncompleteReadError as shorter:
                body = shorter.partial
        return {
            "outcome": "answered",
            "status": response.status,
            "retry_after": response.headers.get("Retry-After", "").encode("ascii", "ignore").decode(),
            "body": base64.b64encode(body if response.status < 300 else self._without_keys(body)).decode(),
        }

    def _without_keys(self, body: bytes) -> bytes:
        """The server hides the keys that it sends from an error's text, but it does not know these."""
        for value in self._agent.headers.values():
            if (words := value.split()) and len(words[-1]) >= SHORTEST_SECRET:
                body = body.replace(words[-1].encode(), b"[hidden]")
        return body
