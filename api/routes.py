"""What every route gets: exact JSON, common parameters, `Idempotency-Key` and `If-Match`.

FastAPI's own routes accept NaN, and fail on a lone surrogate. A route that edits says what with `@edits`.
"""

import asyncio
import functools
import hashlib
import inspect
import json
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Mapping
from contextlib import asynccontextmanager
from contextvars import ContextVar
from dataclasses import dataclass, is_dataclass
from datetime import datetime
from typing import Annotated, Any, BinaryIO, TypeVar
from urllib.parse import quote

from fastapi import APIRouter, Depends, Header, Path, Query, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel

from api import auth, lists
from api.bodies import BoundedRequest
from api.lazy_route import LazyRoute
from models.schemas.base import MetadataFilters, Page, Paging, Problem, SearchText
from models.tables.base import Named, Owned
from models.tables.datasets import File
from services.core.caller import Caller
from services.core.errors import Invalid, NotFound
from services.core.idempotency import KeyedRequest, Reply
from services.core.preconditions import EDITABLE, Stale, editable_fields, etag_of, require_etag
from services.core.shares import Turns
from services.datasets import files
from services.datasets.importing import imports

PREFIX = "/api/v1"
PathId = Annotated[int, Path(ge=0, lt=2**31)]
BigPathId = Annotated[int, Path(ge=0, lt=2**63)]
QueryId = Annotated[int | None, Query(ge=1, lt=2**31)]
With = Annotated[
    str | None, Query(alias="with", description="The experiment to compare with; by default the baseline.")
]
IdempotencyKey = Annotated[
    str | None,
    Header(alias="Idempotency-Key", min_length=1, max_length=200, description="Sent again, it starts nothing new."),
]
HEADER = "Idempotency-Key"
LONGEST_KEY = 200
KEY_PARAMETER = {
    "name": HEADER,
    "in": "header",
    "description": "Sent again with the same request within 24 hours, it gets the first reply and does nothing.",
    "schema": {"type": "string", "minLength": 1, "maxLength": LONGEST_KEY},
}
Endpoint = TypeVar("Endpoint", bound=Callable[..., Any])
MATCH_PARAMETER = {
    "name": "If-Match",
    "in": "header",
    "description": "The `ETag` that you read. If the thing has changed since, the reply is 412 and says in what.",
    "schema": {"type": "string"},
}
# Reading a file takes a connection and, mostly, a core. Small files have a line of their own, so they need not wait.
LARGE_FILE_BYTES = 2**20
_LARGE_FILES, _SMALL_FILES = Turns(2), Turns(4)
_request: ContextVar[Request] = ContextVar("request")
_FILE = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
RAW_BODY = {"requestBody": {"required": True, "content": _FILE}}


Paged = Annotated[Paging, Depends(lists.paging_of)]
Searched = Annotated[SearchText, Query()]
WithMetadata = Annotated[MetadataFilters, Query(default_factory=list)]


class _AlreadyDone(Exception):
    def __init__(self, reply: Reply) -> None:
        self.reply = reply


async def run_once(
    caller: Caller, request: Request, work: Callable[[], Awaitable[Response]], *, is_upload: bool
) -> Response:
    """Do the work unless the request's key has done it.

    An upload calls `claim` itself, once its file is in. Traces never do: a span is stored once by its own id.
    """
    if HEADER not in request.headers:
        return await work()
    if not 1 <= len(request.headers[HEADER]) <= LONGEST_KEY:
        raise Invalid(f"A key has 1 to {LONGEST_KEY} characters.", HEADER)
    try:
        if not is_upload:
            await claim(caller, request, hashlib.sha256(await request.body()).hexdigest())
        response = await work()
    except _AlreadyDone as done:
        return Response(done.reply.body, done.reply.status, done.reply.headers | {"Idempotent-Replayed": "true"})
    if keyed := getattr(request.state, "keyed", None):
        await keyed.store(Reply(response.status_code, dict(response.headers), bytes(response.body).decode()))
    return response


async def claim(caller: Caller, request: Request, body_digest: str) -> None:
    """Take the request's key for this transaction. If it has been used, the route ends here with the first reply."""
    route, content = f"{request.method} {request.scope['path']}", f"{body_digest} {request.url.query}"
    request.state.keyed = KeyedRequest(caller, route, request.headers[HEADER], content)
    if reply := await request.state.keyed.earlier_reply():
        raise _AlreadyDone(reply)


@dataclass(frozen=True)
class Edited:
    read: Callable[..., Awaitable[Any]]
    locks: type[Owned] | None

    async def current(self, arguments: Mapping[str, Any]) -> Any:
        """It stays as it is read here until the request commits, since every writer takes the same lock."""
        given = {name: arguments[name] for name in inspect.signature(self.read).parameters}
        caller, row, *_ = given.values()
        if self.locks and issubclass(self.locks, Named):
            await caller.find(self.locks, row, locked=True)
        elif self.locks:
            await caller.db.refresh(await caller.get(self.locks, row), with_for_update=True)
        return await self.read(**given)


def edits(read: Callable[..., Awaitable[Any]], *, locks: type[Owned] | None) -> Callable[[Endpoint], Endpoint]:
    """Goes under a route's own decorator. `read`, most often the GET route, gives the view of what is edited.

    It is called with the route's arguments of the same names. The one after `caller` names the row of `locks`,
    which guards that view. Without `locks`, `read` takes the lock itself.
    """

    def mark(endpoint: Endpoint) -> Endpoint:
        vars(endpoint)["edited"] = Edited(read, locks)
        return endpoint

    return mark


def etag_header(reply: Any) -> dict[str, str] | None:
    return {"ETag": f'"{etag_of(editable_fields(reply))}"'} if type(reply) in EDITABLE else None


async def check(request: Request, edited: Edited | None, arguments: Mapping[str, Any]) -> None:
    """`If-None-Match: *` is for a writer whose read found nothing."""
    wanted = request.headers.get("If-Match")
    if wanted is None and request.headers.get("If-None-Match") != "*":
        return
    if edited is None:
        raise Invalid("This route edits nothing that has an ETag, so it takes no precondition.", "If-Match")
    try:
        view = await edited.current(arguments)
    except NotFound as gone:
        if wanted is None:
            return
        if request.method != "PUT":
            raise
        raise Stale(f"This was removed since you read it. {gone}", etag=None, changes=[]) from None
    if wanted != "*":
        # A proxy that compresses replies marks their ETags as weak.
        require_etag(view, [etag.strip().removeprefix("W/").strip('"') for etag in (wanted or "").split(",")])


def _plain(value: Any) -> Any:
    if isinstance(value, BaseModel):
        computed = value.__pydantic_computed_fields__
        return value.__dict__ | {name: getattr(value, name) for name in computed} if computed else value.__dict__
    if isinstance(value, datetime):
        return value.isoformat()
    if is_dataclass(value):
        return vars(value)
    raise TypeError(f"{type(value).__name__} is not JSON")


encode: Callable[[Any], str] = json.JSONEncoder(separators=(",", ":"), allow_nan=False, default=_plain).encode


def _whole_page(first: Page[Any], endpoint: Callable[..., Any], arguments: dict[str, Any]) -> Response:
    def read(paging: Paging) -> Awaitable[Page[Any]]:
        return endpoint(**arguments | {"paging": paging})  # type: ignore[no-any-return]

    db = (arguments.get("caller") or arguments["attempt"]).db
    return StreamingResponse(
        lists.streamed(first, arguments["paging"], db, read, encode), media_type="application/json"
    )


class ExactRoute(LazyRoute):
    def __init__(self, path: str, endpoint: Callable[..., Any], **options: Any) -> None:
        status = options.get("status_code") or 200
        parameters = inspect.signature(endpoint).parameters
        extra = options.get("openapi_extra") or {}
        writes, is_upload = "GET" not in options["methods"], "requestBody" in extra
        self.edited: Edited | None = getattr(endpoint, "edited", None)
        # A route that takes the key itself stores it on the experiment or run that it starts, where it never expires.
        takes_key = any(parameter.annotation is IdempotencyKey for parameter in parameters.values())
        self._admit = auth.admission(parameter.annotation for parameter in parameters.values())
        # An upload reads its own body, once its caller is known.
        self._reads_body = writes and not is_upload
        self.stores_reply = writes and "caller" in parameters and not takes_key

        async def answer(arguments: dict[str, Any]) -> Response:
            if writes:
                await check(_request.get(), self.edited, arguments)
            reply = await endpoint(**arguments)
            if isinstance(reply, Response):
                return reply
            if isinstance(reply, Page) and "paging" in arguments and lists.rest_of(arguments["paging"], reply):
                return _whole_page(reply, endpoint, arguments)
            content = None if reply is None else encode(reply)
            return Response(content, status, etag_header(reply), "application/json")

        @functools.wraps(endpoint)
        async def encoded(**arguments: Any) -> Response:
            if not self.stores_reply:
                return await answer(arguments)
            work = functools.partial(answer, arguments)
            return await run_once(arguments["caller"], _request.get(), work, is_upload=is_upload)

        headers = [KEY_PARAMETER] * self.stores_reply + [MATCH_PARAMETER] * bool(self.edited)
        if headers:
            options["openapi_extra"] = extra | {"parameters": headers}
        super().__init__(path, encoded, **options)

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def exact(request: Request) -> Response:
            _request.set(bounded := BoundedRequest(request.scope, request.receive))
            if self._reads_body:
                await bounded.read_after(self._admit and functools.partial(self._admit, bounded))
            return await handle(bounded)

        return exact


def make_router(tag: str, prefix: str = "") -> APIRouter:
    refusals: dict[int | str, dict[str, Any]] = {"4XX": {"model": Problem, "description": "Refused"}}
    return APIRouter(prefix=PREFIX + prefix, tags=[tag], responses=refusals, route_class=ExactRoute)


@asynccontextmanager
async def received(caller: Caller, request: Request) -> AsyncIterator[BinaryIO]:
    if request.headers.get("content-type", "").startswith("multipart/"):
        raise Invalid("Send the file itself as the body, not as a form (with curl, use --data-binary).")
    await caller.db.commit()  # Neither a slow upload nor one that waits for its turn may hold a connection.
    async with (
        imports.spooled(request.stream(), int(request.headers.get("content-length", 0))) as file,
        (_LARGE_FILES if file.tell() > LARGE_FILE_BYTES else _SMALL_FILES).take(),
    ):
        if HEADER in request.headers:
            await claim(caller, request, await asyncio.to_thread(_digest, file))
        yield file


def _digest(file: Any) -> str:
    file.seek(0)
    return hashlib.file_digest(file, "sha256").hexdigest()


def download(file: File) -> StreamingResponse:
    """Always as bytes to save: a browser must never run an upload as a page or a script of ours."""
    headers = {
        "Content-Length": str(file.size),
        "Content-Disposition": f"attachment; filename*=UTF-8''{quote(file.filename, safe='')}",
        "X-Content-Type-Options": "nosniff",
        "Content-Security-Policy": "sandbox; default-src 'none'",
    }
    return StreamingResponse(files.read_chunks(file), media_type="application/octet-stream", headers=headers)
