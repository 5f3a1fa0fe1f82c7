"""Lists: their parameters, and sending a page that is too large to hold."""

from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import replace
from typing import Annotated, Any

from fastapi import Query

from models.schemas.base import Page, Paging, TimedOutPage
from services.core.database import Session
from services.core.sizes import PART_BYTES

SHORT = "End the page early, with a `next`, once it holds about 4 MB. For a reader that parses each reply whole."


async def paging_of(
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
    cursor: Annotated[str | None, Query(pattern=r"^[0-9]{1,18}$")] = None,
    short: Annotated[bool, Query(description=SHORT)] = False,
) -> Paging:
    return Paging(limit, None if cursor is None else int(cursor), PART_BYTES, short)


def rest_of(paging: Paging, part: Page[Any]) -> Paging | None:
    """What is still to be read of a page that was cut short at its `most_bytes`."""
    if paging.short or part.next is None or len(part.items) >= paging.limit or isinstance(part, TimedOutPage):
        return None
    return replace(paging, limit=paging.limit - len(part.items), cursor=int(part.next))


async def streamed(
    part: Page[Any],
    paging: Paging,
    db: Session,
    read: Callable[[Paging], Awaitable[Page[Any]]],
    encode: Callable[[Any], str],
) -> AsyncIterator[str]:
    """The JSON of the whole page, from its first part on. A slow reader holds one part, and no connection."""
    yield '{"items":['
    comma = ""
    while True:
        if part.items:
            yield comma + encode(part.items)[1:-1]
            comma = ","
        if (rest := rest_of(paging, part)) is None:
            break
        async with db:
            paging, part = rest, await read(rest)
    yield f'],"next":{encode(part.next)}}}'
