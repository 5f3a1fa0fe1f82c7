"""`If-Match` on the routes that edit. A route says what it edits with `@edits`, and `ExactRoute` does the rest."""

import inspect
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from fastapi import Request

from models.tables.base import Named, Owned
from services.errors import Invalid, NotFound
from services.preconditions import EDITABLE, Stale, editable_fields, etag_of, require_etag

Endpoint = TypeVar("Endpoint", bound=Callable[..., Any])

PARAMETER = {
    "name": "If-Match",
    "in": "header",
    "description": "The `ETag` that you read. If the thing has changed since, the reply is 412 and says in what.",
    "schema": {"type": "string"},
}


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
