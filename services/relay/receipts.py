"""A gateway request that is sent again after a reconnection gets its first answer, and does nothing more."""

import asyncio
from collections.abc import Awaitable, Callable, Collection
from typing import Any

from services.database import Session, patiently, sql, transaction
from services.secrets import seal, unseal

# The status, the content type and the body in base64.
Answer = dict[str, Any]
WAIT_SECONDS = 15
_OF_REQUEST = "endpoint_id = :endpoint AND id = :id"


async def once(endpoint_id: int, request_id: str, act: Callable[[], Awaitable[Answer]]) -> Answer | None:
    """None if the request was begun by a process that died before it noted the answer."""
    which = {"endpoint": endpoint_id, "id": request_id}
    async with transaction() as db:
        query = "INSERT INTO relay_receipts (endpoint_id, id) VALUES (:endpoint, :id) ON CONFLICT DO NOTHING"
        first = (await sql(db, f"{query} RETURNING id", **which)).first()
    if first:
        answer = await act()
        note = f"UPDATE relay_receipts SET sealed_answer = :answer WHERE {_OF_REQUEST}"
        await patiently(lambda db: sql(db, note, answer=seal(answer), **which))
        return answer
    for _ in range(WAIT_SECONDS * 10):
        async with transaction() as db:
            sealed = (await sql(db, f"SELECT sealed_answer FROM relay_receipts WHERE {_OF_REQUEST}", **which)).scalar()
        if sealed:
            return unseal(sealed)
        await asyncio.sleep(0.1)
    return None


async def forget(db: Session, endpoint_id: int, ids: Collection[str]) -> None:
    if ids:
        query = "DELETE FROM relay_receipts WHERE endpoint_id = :endpoint AND id = ANY(:ids)"
        await sql(db, query, endpoint=endpoint_id, ids=list(ids))
