"""The server's end of one connection.

The host says which calls it holds. We send it each open call that it lacks, and tell it to drop each that is no
longer open. That one rule delivers, confirms a reply, cancels, and picks up after a reconnection, and under it no
host is ever sent a call twice.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any

from models.shapes.relays import CallReply, GatewayRequest, Hello, Message, Received
from services.database import OUTAGES, Session, patiently, transaction
from services.errors import Unauthenticated
from services.relay import calls, hosts, receipts, signals
from services.relay.hosts import Connection

log = logging.getLogger(__name__)

# Does nothing once the connection is closed.
Send = Callable[[dict[str, Any]], Awaitable[None]]
AskGateway = Callable[[GatewayRequest], Awaitable[receipts.Answer]]

# A file goes in pieces, so that calls and heartbeats get through between them.
PIECE = 2**18
# These outlive their connection, so that the host finds the answer when it is back.
_gateway_requests: set[asyncio.Task[None]] = set()


class Line:
    def __init__(self, connection: Connection, hello: Hello, send: Send, ask_gateway: AskGateway) -> None:
        self._connection = connection
        self._endpoint_id = connection.endpoint_id
        self._send = send
        self._ask_gateway = ask_gateway
        self._held = set(hello.holding)
        self._replies: list[CallReply] = []
        self._received: list[str] = []
        self._wake = asyncio.Event()
        self._leaving = False

    async def serve(self, messages: AsyncIterator[Message]) -> None:
        """Until the connection ends. Raises a refusal if it is we who end it."""
        await self._send({"type": "welcome", "endpoint": self._endpoint_id})
        tasks = [asyncio.create_task(work) for work in (self._read(messages), self._deliver(), self._renew())]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            done.pop().result()
        except Unauthenticated:
            self._leaving = True
            raise
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
            with suppress(*OUTAGES):  # Unrenewed, it soon counts as disconnected anyway.
                await self._close()

    async def _close(self) -> None:
        async with transaction() as db:
            await calls.answer(db, self._endpoint_id, self._replies)
            if self._leaving:
                await hosts.remove(db, self._connection)
            await hosts.disconnect(db, self._connection)

    async def _read(self, messages: AsyncIterator[Message]) -> None:
        async for message in messages:
            if isinstance(message, CallReply):
                self._replies.append(message)
                self._wake.set()
            elif isinstance(message, GatewayRequest):
                task = asyncio.create_task(self._gateway(message))
                _gateway_requests.add(task)
                task.add_done_callback(_gateway_requests.discard)
            elif isinstance(message, Received):
                self._received.append(message.id)
            else:
                self._leaving = True
                return

    async def _renew(self) -> None:
        while True:
            await asyncio.sleep(hosts.CONNECTED_SECONDS / 5)
            await patiently(lambda db: hosts.renew(db, self._connection))

    async def _deliver(self) -> None:
        with signals.subscribed(signals.calls_for(self._endpoint_id), self._wake):
            while True:
                replies, received = self._replies[:], self._received[:]
                still_open, new = await patiently(partial(self._exchange, replies=replies, received=received))
                del self._replies[: len(replies)], self._received[: len(received)]
                if over := self._held - still_open:
                    await self._send({"type": "drop", "ids": list(over)})
                self._held = (self._held & still_open) | new.keys()
                for call_id, request in new.items():
                    await self._send({"type": "call", "id": call_id, **request})
                await signals.wait(self._wake)

    async def _exchange(
        self, db: Session, replies: list[CallReply], received: list[str]
    ) -> tuple[set[str], dict[str, dict[str, Any]]]:
        await hosts.check(db, self._connection)
        await calls.answer(db, self._endpoint_id, replies)
        await receipts.forget(db, self._endpoint_id, received)
        still_open = await calls.open_ids(db, self._endpoint_id)
        return still_open, await calls.take(db, still_open - self._held)

    async def _gateway(self, request: GatewayRequest) -> None:
        ask = partial(self._ask_gateway, request)
        try:
            answer = await (receipts.once(self._endpoint_id, request.id, ask) if request.method != "GET" else ask())
        except Exception as error:  # Whatever went wrong, an agent is waiting to hear of it.
            log.warning("A relayed gateway request failed: %s", type(error).__name__)
            answer = None
        body = answer.pop("body") if answer else ""
        for start in range(0, len(body), PIECE):
            await self._send({"type": "piece", "id": request.id, "body": body[start : start + PIECE]})
        await self._send({"type": "gateway", "id": request.id, "answer": answer})
