"""Receiving a request: how large it may be, how long it may take to arrive, and that its sender is known first."""

import asyncio
import time
from collections.abc import AsyncGenerator, Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from fastapi import Request
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from models import jsontext
from services.core.errors import TooLarge, TooSlow

MAX_BODY_BYTES = 32 * 2**20
# All that a route takes which needs no token, and all that any route reads before it knows who is asking.
SMALL_BODY_BYTES = 64 * 2**10
MAX_HEAD_BYTES = 2**20
# A sender may be silent for this long, or fall this far behind the slowest rate.
PATIENCE_SECONDS = 20.0
SLOWEST_BYTES_PER_SECOND = 1000
_MOMENT = 0.05


@dataclass(frozen=True)
class Unreadable:
    """Stands in for a bad body until validation, so that a caller without the right to ask hears that first."""

    message: str


class BoundedRequest(Request):
    """Its body is refused once it is too large or too slow, and is read as exact JSON."""

    most_bytes = MAX_BODY_BYTES

    @property
    def declared_bytes(self) -> int | None:
        """None for a body that comes in chunks."""
        return None if "transfer-encoding" in self.headers else int(self.headers.get("content-length", 0))

    async def read_after(self, admit: Callable[[], Awaitable[None]] | None) -> None:
        """Reads the body of a sender whom `admit` does not refuse. Without `admit`, anyone may send a small one.

        A small body that is already here is just taken, which spares most requests a second look-up of their token.
        """
        if admit is None:
            self.most_bytes = SMALL_BODY_BYTES
        elif self.declared_bytes is None or self.declared_bytes > SMALL_BODY_BYTES:
            await admit()
        else:
            reading = asyncio.ensure_future(self.body())
            try:
                if not (await asyncio.wait([reading], timeout=_MOMENT))[0]:
                    await admit()
                await reading
            finally:
                reading.cancel()
        await self.body()

    async def stream(self) -> AsyncGenerator[bytes, None]:
        parts, patience = super().stream(), PATIENCE_SECONDS
        while True:
            asked_at = time.monotonic()
            try:
                async with asyncio.timeout(patience):
                    part = await anext(parts, None)
            except TimeoutError:
                raise TooSlow("The body stopped arriving, or came too slowly. Send the request again.") from None
            if part is None:
                return
            earned = len(part) / SLOWEST_BYTES_PER_SECOND
            patience = min(PATIENCE_SECONDS, patience - (time.monotonic() - asked_at) + earned)
            yield part

    async def body(self) -> bytes:
        if not hasattr(self, "_body"):
            self._check_size(self.declared_bytes or 0)
            parts, size = [], 0
            async for part in self.stream():
                parts.append(part)
                self._check_size(size := size + len(part))
            self._body = b"".join(parts)
        return self._body

    def _check_size(self, size: int) -> None:
        if size > (most := self.most_bytes):
            limit = f"{most // 2**20} MB" if most >= 2**20 else f"{most // 2**10} kB"
            raise TooLarge(f"The body of this request may be at most {limit}. Send less at once.")

    async def json(self) -> Any:
        try:
            return jsontext.loads(await self.body())
        except ValueError as problem:
            return Unreadable(f"The body is not JSON that we can take: {problem}.")


class ImpatientProtocol(HttpToolsProtocol):
    """Closes a connection that takes too long over a request's head, or over a body that has been refused.

    uvicorn waits for either without end, and keeps a head of any size.
    """

    _deadline: asyncio.TimerHandle | None = None
    _head_bytes: int | None = None

    def _expect_head(self) -> None:
        self._stop_expecting()
        self._deadline = self.loop.call_later(PATIENCE_SECONDS, self.transport.close)

    def _stop_expecting(self) -> None:
        if self._deadline:
            self._deadline.cancel()

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._expect_head()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_expecting()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        if self._head_bytes is not None:
            self._head_bytes += len(data)
            if self._head_bytes > MAX_HEAD_BYTES and not self.transport.is_closing():
                self.send_400_response(f"A request's address and headers may be at most {MAX_HEAD_BYTES // 2**20} MB.")

    def on_message_begin(self) -> None:
        self._head_bytes = 0
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        self._head_bytes = None
        self._stop_expecting()
        super().on_headers_complete()

    def on_response_complete(self) -> None:
        # A request that waits behind this one has had its head read already.
        if not self.pipeline:
            self._expect_head()
        super().on_response_complete()
