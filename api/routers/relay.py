"""The WebSocket over which a host that we cannot reach takes its agent's calls."""

import asyncio
import base64
import json
from collections.abc import AsyncIterator
from contextlib import suppress
from functools import partial
from typing import Annotated, Any
from urllib.parse import unquote

import httpx2
from fastapi import Query, WebSocket, WebSocketDisconnect
from fastapi.security.utils import get_authorization_scheme_param
from pydantic import ValidationError
from starlette.types import ASGIApp

from api.auth import Reader
from api.routes import make_router
from models.schemas.gateway import MESSAGE, GatewayRequest, Hello, Message, RelayAdvice
from services.core.database import OUTAGES, transaction
from services.core.errors import DomainError, Invalid
from services.gateway import attempts
from services.relay import connections
from services.relay.connections import Line

router = make_router("Agents", "/relay")

HELLO_SECONDS = 30
_ANSWER_HEADERS = ("content-type", "content-disposition", "retry-after")


@router.get("")
async def relay_advice(caller: Reader, hostname: Annotated[str, Query(max_length=300)] = "") -> RelayAdvice:
    """Whether an agent on the machine of that name should connect outward, with a WebSocket to this same path."""
    return connections.advice(caller, hostname)


@router.websocket("")
async def relay(socket: WebSocket) -> None:
    await socket.accept()
    send = partial(_send, socket)
    try:
        with suppress(WebSocketDisconnect, TimeoutError, *OUTAGES):  # A host that is still there connects again.
            await _serve(socket)
    except ValidationError as problem:
        first = problem.errors(include_input=False)[0]
        refusal = Invalid(f"{first['msg']}.", ".".join(map(str, first["loc"])))
        await send({"type": "refused", "status": refusal.status, "detail": str(refusal)})
    except DomainError as refusal:
        await send({"type": "refused", "status": refusal.status, "detail": str(refusal)})
    with suppress(WebSocketDisconnect, RuntimeError):
        await socket.close()


async def _serve(socket: WebSocket) -> None:
    # Only a token, never a cookie: any page in a browser may open a WebSocket to us.
    _, token = get_authorization_scheme_param(socket.headers.get("Authorization"))
    async with transaction() as db:
        await connections.admit(db, token)
    async with asyncio.timeout(HELLO_SECONDS):
        hello = Hello.model_validate_json(await _receive(socket))
    async with transaction() as db:
        connection = await connections.connect(db, token, hello)
    await Line(connection, hello, partial(_send, socket), partial(_ask_gateway, socket.app)).serve(_messages(socket))


async def _receive(socket: WebSocket) -> str | bytes:
    event = await socket.receive()
    if event["type"] == "websocket.disconnect":
        raise WebSocketDisconnect
    return event.get("text") or event.get("bytes") or ""


async def _messages(socket: WebSocket) -> AsyncIterator[Message]:
    while True:
        yield MESSAGE.validate_json(await _receive(socket))


async def _send(socket: WebSocket, message: dict[str, Any]) -> None:
    with suppress(WebSocketDisconnect, RuntimeError):  # It is closed, which the reader notices too.
        await socket.send_text(json.dumps(message))


async def _ask_gateway(app: ASGIApp, request: GatewayRequest) -> connections.Answer:
    """Through this process's own routes, so a relayed request is checked exactly as a direct one is."""
    url = httpx2.URL(f"http://relay{attempts.PATH}{request.path}")
    if not unquote(url.path).startswith(f"{attempts.PATH}/"):
        return {"status": 404, "headers": {}, "body": ""}
    asked = httpx2.Request(request.method, url, headers=request.headers, content=base64.b64decode(request.body))
    response = await httpx2.ASGITransport(app).handle_async_request(asked)
    headers = {name: response.headers[name] for name in _ANSWER_HEADERS if name in response.headers}
    return {
        "status": response.status_code,
        "headers": headers,
        "body": base64.b64encode(await response.aread()).decode(),
    }
