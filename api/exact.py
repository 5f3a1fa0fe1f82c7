"""Routes that read and write JSON exactly. FastAPI's own accept NaN, and fail on a lone surrogate.

Those that write also honour `Idempotency-Key` and `If-Match`.
"""

import functools
import inspect
import json
from collections.abc import Callable, Coroutine
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.routing import APIRoute
from pydantic import BaseModel

from api import idempotency, preconditions
from api.params import IdempotencyKey
from models import jsontext

MAX_BODY_BYTES = 32 * 2**20
_request: ContextVar[Request] = ContextVar("request")


@dataclass(frozen=True)
class Unreadable:
    """Stands in for a bad body until validation, so that a caller without the right to ask hears that first."""

    status: int
    message: str


def _plain(value: Any) -> Any:
    if isinstance(value, BaseModel):
        return value.__dict__
    if isinstance(value, datetime):
        return value.isoformat()
    raise TypeError(f"{type(value).__name__} is not JSON")


encode: Callable[[Any], str] = json.JSONEncoder(separators=(",", ":"), allow_nan=False, default=_plain).encode


class _ExactRequest(Request):
    async def body(self) -> bytes:
        """Reads no further than just past the limit."""
        if not hasattr(self, "_body"):
            parts, size = [], 0
            async for part in self.stream():
                parts.append(part)
                if (size := size + len(part)) > MAX_BODY_BYTES:
                    break
            self._body = b"".join(parts)
        return self._body

    async def json(self) -> Any:
        body = await self.body()
        if len(body) > MAX_BODY_BYTES:
            return Unreadable(413, f"A JSON body may be at most {MAX_BODY_BYTES // 2**20} MB.")
        try:
            return jsontext.loads(body)
        except ValueError as problem:
            return Unreadable(422, f"The body is not JSON that we can take: {problem}.")


class ExactRoute(APIRoute):
    def __init__(self, path: str, endpoint: Callable[..., Any], **options: Any) -> None:
        status = options.get("status_code") or 200
        parameters = inspect.signature(endpoint).parameters
        extra = options.get("openapi_extra") or {}
        writes, is_upload = "GET" not in options["methods"], "requestBody" in extra
        self.edited: preconditions.Edited | None = getattr(endpoint, "edited", None)
        # A route that takes the key itself stores it on the experiment or run that it starts, where it never expires.
        takes_key = any(parameter.annotation is IdempotencyKey for parameter in parameters.values())
        self.stores_reply = writes and "caller" in parameters and not takes_key

        async def answer(arguments: dict[str, Any]) -> Response:
            if writes:
                await preconditions.check(_request.get(), self.edited, arguments)
            reply = await endpoint(**arguments)
            if isinstance(reply, Response):
                return reply
            content = None if reply is None else encode(reply)
            return Response(content, status, preconditions.etag_header(reply), "application/json")

        @functools.wraps(endpoint)
        async def encoded(**arguments: Any) -> Response:
            if not self.stores_reply:
                return await answer(arguments)
            work = functools.partial(answer, arguments)
            return await idempotency.run_once(arguments["caller"], _request.get(), work, is_upload=is_upload)

        headers = [idempotency.PARAMETER] * self.stores_reply + [preconditions.PARAMETER] * bool(self.edited)
        if headers:
            options["openapi_extra"] = extra | {"parameters": headers}
        super().__init__(path, encoded, **options)

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def exact(request: Request) -> Response:
            _request.set(_ExactRequest(request.scope, request.receive))
            return await handle(_request.get())

        return exact


def make_router(tag: str, prefix: str = "") -> APIRouter:
    return APIRouter(prefix=prefix, tags=[tag], route_class=ExactRoute)
