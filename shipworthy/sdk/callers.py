"""What the HTTP request that this code is serving says about its caller.

Code that hands the SDK the request's headers needs nothing else. For code that does not, the SDK looks for them itself:
a tool that cannot tell a test from production would run for real under test.

Anyone can send these headers. So they only ever stop a tool, and the server decides whether a run is left out.
"""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from types import FrameType
from typing import Any, NamedTuple

MODE_HEADER, SIGNATURE_HEADER = "shipworthy-mode", "shipworthy-signature"
_REQUEST_VARIABLES = ("environ", "env", "scope", "request")


class CallHeaders(NamedTuple):
    """The headers that the platform adds to its calls. Other requests have neither."""

    mode: str | None = None
    signature: str | None = None

    @classmethod
    def among(cls, headers: Iterable[tuple[Any, Any]]) -> CallHeaders:
        found = {_text(name).lower(): value for name, value in headers}
        return cls(*(_text(found[name]) if name in found else None for name in (MODE_HEADER, SIGNATURE_HEADER)))


def _text(value: Any) -> str:
    return value.decode("latin-1") if isinstance(value, bytes) else str(value)


known_headers: ContextVar[CallHeaders | None] = ContextVar("shipworthy_headers", default=None)
# Whether this process is the SDK's own host, which takes only calls that carry the platform's secret.
hosted = False


def serving_is_required() -> bool:
    """Whether the user has turned off the search for headers. A tool that was not given them is then refused."""
    return not hosted and os.environ.get("SHIPWORTHY_REQUIRE_SERVING", "").lower() in ("1", "true", "yes", "on")


@contextmanager
def with_headers(headers: CallHeaders | None) -> Iterator[None]:
    token = known_headers.set(known_headers.get() if headers is None else headers)
    try:
        yield
    finally:
        known_headers.reset(token)


def call_headers() -> CallHeaders:
    if (known := known_headers.get()) is not None:
        return known
    return CallHeaders() if hosted or serving_is_required() else _search_stack()


def _search_stack() -> CallHeaders:
    """Searches the stack's variables in which WSGI, ASGI, Django, aiohttp and http.server keep the request."""
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        code = frame.f_code
        for name in ("self",) if code.co_name == "handle_one_request" else _REQUEST_VARIABLES:
            if name in code.co_varnames or name in code.co_cellvars:
                with suppress(Exception):  # Anything at all can be called `request`.
                    if (found := _headers_in(name, frame.f_locals[name])).mode:
                        return found
        frame = frame.f_back
    return CallHeaders()


def _headers_in(variable: str, value: Any) -> CallHeaders:
    if variable == "scope":
        return CallHeaders.among(value.get("headers", ()))
    if variable in ("environ", "env"):
        found = value.get("HTTP_SHIPWORTHY_MODE"), value.get("HTTP_SHIPWORTHY_SIGNATURE")
    else:
        found = value.headers.get(MODE_HEADER), value.headers.get(SIGNATURE_HEADER)
    return CallHeaders(*(each if isinstance(each, str) else None for each in found))


def follow_requests() -> None:
    """Has Starlette remember each request's headers: its endpoints run on stacks that do not lead to the request."""
    if not (hosted or serving_is_required()):
        _wrap_starlette()


@functools.cache
def _wrap_starlette() -> None:
    try:
        from starlette.applications import Starlette
    except ImportError:
        return
    serve = Starlette.__call__

    @functools.wraps(serve)
    async def remembering(app: Any, scope: Any, receive: Any, send: Any) -> None:
        headers, outer = _headers_in("scope", scope), known_headers.get()
        if not headers.mode and outer and outer.mode:
            # A test may be calling a second app within this process. A context that merely lingers has no such stack.
            headers = _search_stack()
        with with_headers(headers):
            await serve(app, scope, receive, send)

    Starlette.__call__ = remembering  # type: ignore[method-assign,assignment]
