"""Whether the platform sent the HTTP request that this code is serving, in an endpoint that never told the SDK."""

from __future__ import annotations

import functools
import sys
from collections.abc import Iterator
from contextlib import suppress
from contextvars import ContextVar
from types import FrameType
from typing import Any

MODE_HEADER = "shipworthy-mode"

_asgi_scope: ContextVar[Any] = ContextVar("shipworthy_asgi_scope", default=None)


def platform_mode() -> str | None:
    """`production` or an experiment's mode if the platform made the call, and None if it did not or none can tell."""
    for request in _requests():
        with suppress(Exception):  # Anything at all can be called `request`.
            if mode := _mode_of(request):
                return mode
    return None


def _requests() -> Iterator[tuple[str, Any]]:
    """The callers' variables in which WSGI, ASGI, Django, aiohttp and http.server keep the request."""
    yield "scope", _asgi_scope.get()
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        code = frame.f_code
        for name in ("self",) if code.co_name == "handle_one_request" else ("environ", "scope", "request"):
            if name in code.co_varnames or name in code.co_cellvars:
                yield name, frame.f_locals.get(name)
        frame = frame.f_back


def _mode_of(request: tuple[str, Any]) -> str | None:
    name, value = request
    if name == "environ":
        mode = value.get("HTTP_SHIPWORTHY_MODE")
    elif name == "scope":
        mode = dict(value["headers"]).get(MODE_HEADER.encode(), b"").decode()
    else:
        mode = value.headers.get(MODE_HEADER)
    return mode if isinstance(mode, str) else None


@functools.cache
def follow_requests() -> None:
    """FastAPI and Starlette run a sync endpoint in another thread, where only a context variable reaches it."""
    try:
        from starlette.applications import Starlette
    except ImportError:
        return
    serve = Starlette.__call__

    @functools.wraps(serve)
    async def remembering(app: Any, scope: Any, receive: Any, send: Any) -> None:
        token = _asgi_scope.set(scope)
        try:
            await serve(app, scope, receive, send)
        finally:
            _asgi_scope.reset(token)

    Starlette.__call__ = remembering  # type: ignore[method-assign,assignment]
