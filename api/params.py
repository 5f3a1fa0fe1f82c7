"""Path, query and header parameters that many routes share."""

from typing import Annotated

from fastapi import Depends, Header, Path, Query

from models.shapes.base import Paging


async def _paging(
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
    cursor: Annotated[str | None, Query(pattern=r"^[0-9]{1,18}$")] = None,
) -> Paging:
    return Paging(limit, None if cursor is None else int(cursor))


Paged = Annotated[Paging, Depends(_paging)]
PathId = Annotated[int, Path(ge=0, lt=2**31)]
QueryId = Annotated[int | None, Query(ge=1, lt=2**31)]
With = Annotated[
    str | None, Query(alias="with", description="The experiment to compare with; by default the baseline.")
]
IdempotencyKey = Annotated[
    str | None,
    Header(alias="Idempotency-Key", min_length=1, max_length=200, description="Sent again, it starts nothing new."),
]
