"""Routes that read and write JSON exactly. FastAPI's own accept NaN, and fail on a lone surrogate."""

import functools
import json
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.routing import APIRoute
from pydantic import BaseModel

from models import jsontext

MAX_BODY_BYTES = 32 * 2**20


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

        @functools.wraps(endpoint)
        async def encoded(**arguments: Any) -> Response:
            reply = await endpoint(**arguments)
            if isinstance(reply, Response):
                return reply
            return Response(None if reply is None else encode(reply), status, media_type="application/json")

        super().__init__(path, encoded, **options)

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def exact(request: Request) -> Response:
            return await handle(_ExactRequest(request.scope, request.receive))

        return exact


def make_router(tag: str, prefix: str = "") -> APIRouter:
    return APIRouter(prefix=prefix, tags=[tag], route_class=ExactRoute)
