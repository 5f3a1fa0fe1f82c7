"""The server's end of a relay: who may open one, whether it is connected, and what passes over it."""

import asyncio
import logging
import secrets
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from models.schemas.agents import NewEndpoint
from models.schemas.gateway import CallReply, GatewayRequest, Hello, Message, Received, RelayAdvice
from models.tables.accounts import Token
from models.tables.agents import Agent, Relay
from models.tables.base import now
from models.tables.evals import Evaluator
from services.accounts import tokens
from services.agents import endpoints
from services.core.caller import Caller
from services.core.database import OUTAGES, Session, sql, transaction, with_db_retry
from services.core.errors import Conflict, Forbidden, NotFound, Unauthenticated
from services.core.secrets import decrypt, encrypt
from services.relay import calls

# If its API process dies, a relay counts as connected for this long.
CONNECTED_SECONDS = 10
# A host that comes back within this time, such as a laptop that slept, has the same endpoint.
REMEMBERED_SECONDS = 7 * 86_400
# The status, the content type and the body in base64.
Answer = dict[str, Any]
WAIT_SECONDS = 15
_OF_REQUEST = "endpoint_id = :endpoint AND id = :id"
log = logging.getLogger(__name__)
# Does nothing once the connection is closed.
Send = Callable[[dict[str, Any]], Awaitable[None]]
AskGateway = Callable[[GatewayRequest], Awaitable[Answer]]
# A file goes in pieces, so that calls and heartbeats get through between them.
PIECE = 2**18
# These outlive their connection, so that the host finds the answer when it is back.
_gateway_requests: set[asyncio.Task[None]] = set()


@dataclass(frozen=True)
class Connection:
    endpoint_id: int
    id: str


def advice(caller: Caller, hostname: str) -> RelayAdvice:
    admin = caller.role == "admin"
    return RelayAdvice(needed=not admin or hostname != socket.gethostname(), may_share=admin)


async def admit(db: Session, token: str) -> Caller:
    caller = await tokens.authenticate(db, token)
    if caller.role not in ("member", "admin"):
        raise Forbidden(f"Hosting an agent needs the role member or admin; yours is {caller.role}.")
    return caller


async def connect(db: Session, token: str, hello: Hello) -> Connection:
    caller = await admit(db, token)
    if hello.shared and caller.role != "admin":
        raise Forbidden("Only an admin's relay may answer production and other people's experiments.", "shared")
    owner = await (
        caller.find(Agent, hello.name, locked=True)
        if hello.kind == "agent"
        else caller.find(Evaluator, hello.name, locked=True)
    )
    token_id = (await db.get_one(Token, caller.token_id)).id
    # With the token in its name, no other token can take a relay over, even knowing its key.
    where = NewEndpoint.model_construct(image=hello.image, url=f"relay:{token_id}:{hello.key}", ttl=REMEMBERED_SECONDS)
    endpoint = await endpoints.announce(caller, owner, where)
    connection = Connection(endpoint.id, secrets.token_hex(16))
    settings = hello.model_dump(include={"shared", "gateway_url"})
    settings.update(connection=connection.id, connected_until=now())
    await db.merge(Relay(endpoint_id=endpoint.id, token_id=token_id, **settings))
    await db.flush()
    await renew(db, connection)
    return connection


async def check(db: Session, connection: Connection) -> None:
    """Refuses a connection that may carry nothing more."""
    query = """
        SELECT connection, revoked_at FROM relays JOIN tokens ON tokens.id = token_id WHERE endpoint_id = :endpoint
    """
    found = (await sql(db, query, endpoint=connection.endpoint_id)).first()
    if found is None:
        raise NotFound("This relay's endpoint was withdrawn.")
    if found.connection != connection.id:
        raise Conflict("This relay has a newer connection.")
    if found.revoked_at is not None:
        raise Unauthenticated("This token was revoked.")


async def renew(db: Session, connection: Connection) -> None:
    query = "UPDATE endpoints SET expires_at = now() + make_interval(secs => :seconds) WHERE id = :endpoint"
    await sql(db, query, endpoint=connection.endpoint_id, seconds=REMEMBERED_SECONDS)
    await _connected_for(db, connection, CONNECTED_SECONDS)


async def disconnect(db: Session, connection: Connection) -> None:
    await _connected_for(db, connection, 0)
    await calls.send(db, calls.REPLIES)


async def remove(db: Session, connection: Connection) -> None:
    """Delete the endpoint of a host that will not be back."""
    await sql(db, "DELETE FROM endpoints WHERE id = :endpoint", endpoint=connection.endpoint_id)


async def _connected_for(db: Session, connection: Connection, seconds: float) -> None:
    query = """
        UPDATE relays SET connected_until = now() + make_interval(secs => :seconds)
        WHERE endpoint_id = :endpoint AND connection = :id
    """
    await sql(db, query, endpoint=connection.endpoint_id, id=connection.id, seconds=seconds)


async def sweep(db: Session) -> None:
    """Removes what a dead worker, a vanished host or a branch left behind."""
    await sql(db, "DELETE FROM relay_calls WHERE deadline < now() - interval '10 minutes'")
    await sql(db, "DELETE FROM endpoints WHERE expires_at < now()")


async def once(endpoint_id: int, request_id: str, act: Callable[[], Awaitable[Answer]]) -> Answer | None:
    """None if the request was begun by a process that died before it noted the answer."""
    which = {"endpoint": endpoint_id, "id": request_id}
    async with transaction() as db:
        query = "INSERT INTO relay_receipts (endpoint_id, id) VALUES (:endpoint, :id) ON CONFLICT DO NOTHING"
        first = (await sql(db, f"{query} RETURNING id", **which)).first()
    if first:
        answer = await act()
        note = f"UPDATE relay_receipts SET encrypted_answer = :answer WHERE {_OF_REQUEST}"
        await with_db_retry(lambda db: sql(db, note, answer=encrypt(answer), **which))
        return answer
    for _ in range(WAIT_SECONDS * 10):
        async with transaction() as db:
            encrypted = (
                await sql(db, f"SELECT encrypted_answer FROM relay_receipts WHERE {_OF_REQUEST}", **which)
            ).scalar()
        if encrypted:
            return decrypt(encrypted)
        await asyncio.sleep(0.1)
    return None


async def forget(db: Session, endpoint_id: int, ids: Collection[str]) -> None:
    if ids:
        query = "DELETE FROM relay_receipts WHERE endpoint_id = :endpoint AND id = ANY(:ids)"
        await sql(db, query, endpoint=endpoint_id, ids=list(ids))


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
        """Until the connection ends. Raises a domain error if it is we who end it."""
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
                await remove(db, self._connection)
            await disconnect(db, self._connection)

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
            await asyncio.sleep(CONNECTED_SECONDS / 5)
            await with_db_retry(lambda db: renew(db, self._connection))

    async def _deliver(self) -> None:
        with calls.subscribed(calls.calls_for(self._endpoint_id), self._wake):
            while True:
                replies, received = self._replies[:], self._received[:]
                still_open, new = await with_db_retry(partial(self._exchange, replies=replies, received=received))
                del self._replies[: len(replies)], self._received[: len(received)]
                if over := self._held - still_open:
                    await self._send({"type": "drop", "ids": list(over)})
                self._held = (self._held & still_open) | new.keys()
                for call_id, request in new.items():
                    await self._send({"type": "call", "id": call_id, **request})
                await calls.wait(self._wake)

    async def _exchange(
        self, db: Session, replies: list[CallReply], received: list[str]
    ) -> tuple[set[str], dict[str, dict[str, Any]]]:
        await check(db, self._connection)
        await calls.answer(db, self._endpoint_id, replies)
        await forget(db, self._endpoint_id, received)
        still_open = await calls.open_ids(db, self._endpoint_id)
        return still_open, await calls.take(db, still_open - self._held)

    async def _gateway(self, request: GatewayRequest) -> None:
        ask = partial(self._ask_gateway, request)
        try:
            answer = await (once(self._endpoint_id, request.id, ask) if request.method != "GET" else ask())
        except Exception as error:  # Whatever went wrong, an agent is waiting to hear of it.
            log.warning("A relayed gateway request failed: %s", type(error).__name__)
            answer = None
        body = answer.pop("body") if answer else ""
        for start in range(0, len(body), PIECE):
            await self._send({"type": "piece", "id": request.id, "body": body[start : start + PIECE]})
        await self._send({"type": "gateway", "id": request.id, "answer": answer})
