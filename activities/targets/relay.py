"""A worker's calls to relays. Those that begin or end together share a transaction."""

import asyncio
import base64
import secrets
from functools import cache, partial

from models.schemas.gateway import CallReply
from services.core.database import Session, with_db_retry
from services.relay import calls
from services.relay.calls import Call

# However little patience a target has, a host gets this long to notice a dead connection and make a new one.
LEAST_GRACE = 30


async def call_relay(
    endpoint_id: int,
    body: bytes,
    key: str,
    marks: dict[str, str],
    timeout: float,
    patience: float,
    values: dict[str, dict[str, str]],
) -> CallReply:
    """The host applies `timeout` and times the call, so a slow or broken connection is not held against the agent."""
    grace = max(patience, LEAST_GRACE)
    request = {"body": base64.b64encode(body).decode(), "key": key, "marks": marks, "timeout": timeout}
    if values:
        request["values"] = values
    return await _switchboard().call(Call(secrets.token_hex(16), endpoint_id, request, grace, timeout + 2 * grace))


class _Switchboard:
    def __init__(self) -> None:
        self._waiting: dict[str, asyncio.Future[CallReply]] = {}
        self._new: dict[str, Call] = {}
        self._over: list[str] = []
        self._wake = asyncio.Event()
        self._task: asyncio.Task[None] | None = None

    async def call(self, call: Call) -> CallReply:
        reply = self._waiting[call.id] = asyncio.Future[CallReply]()
        self._new[call.id] = call
        self._stir()
        try:
            return await reply
        finally:
            del self._waiting[call.id]
            if self._new.pop(call.id, None) is None:
                self._over.append(call.id)
                self._stir()

    def _stir(self) -> None:
        self._wake.set()
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._work())

    async def _work(self) -> None:
        with calls.subscribed(calls.REPLIES, self._wake):
            while self._waiting or self._over:
                await calls.wait(self._wake)
                await self._round()

    async def _round(self) -> None:
        new, over, waiting = list(self._new.values()), self._over, dict(self._waiting)
        self._new, self._over = {}, []
        try:
            replies = await with_db_retry(partial(_exchange, new=new, over=over, waiting=list(waiting)))
        except Exception as error:  # It belongs to the callers, who would otherwise wait for ever.
            for future in waiting.values():
                if not future.done():
                    future.set_exception(error)
            return
        for call_id, reply in replies.items():
            if not waiting[call_id].done():
                waiting[call_id].set_result(reply)


async def _exchange(db: Session, new: list[Call], over: list[str], waiting: list[str]) -> dict[str, CallReply]:
    await calls.discard(db, over)
    await calls.post(db, new)
    return await calls.ended(db, waiting) if waiting else {}


@cache
def _switchboard() -> _Switchboard:
    return _Switchboard()
