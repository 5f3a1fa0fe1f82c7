"""Tool calls that wait for a world. The gateway records one, and the worker that has its run brings the answer.

So only workers call a user's code, one run's calls reach its world in the order of the record, and nobody holds a
connection to Postgres meanwhile.
"""

from functools import partial
from typing import Any

from sqlmodel import col, select

from models.tables.runs import ToolCall
from services.core.database import Session, int_array, sql, with_db_retry
from services.core.secrets import decrypt
from services.core.waiting import Watch
from services.gateway import attempts, tools

# A run's id, and the number of an attempt or of a call.
Key = tuple[str, int]
# How often a waiting agent is told if its attempt is over.
LOOK_SECONDS = 2


async def _with_waiting_call(db: Session, keys: list[Key], column: str) -> set[Key]:
    query = f"""
        SELECT id, wanted FROM unnest(CAST(:ids AS text[]), CAST(:numbers AS int[])) AS given (id, wanted)
        WHERE EXISTS (SELECT FROM tool_calls WHERE run_id = id AND {column} = wanted AND waiting OFFSET 0)
    """
    rows = await sql(db, query, ids=[key[0] for key in keys], numbers=int_array(key[1] for key in keys))
    return {(row.id, row.wanted) for row in rows}


async def _idle(db: Session, keys: list[Key]) -> set[Key]:
    return set(keys) - await _with_waiting_call(db, keys, "attempt")


_IDLE = Watch(_idle)
_UNANSWERED = Watch(partial(_with_waiting_call, column="number"))


async def answered(run_id: str, attempt: int, given: dict[str, Any]) -> dict[str, Any]:
    """What `tools.call_tool` gave or, if that is `WAITING`, the world's answer. The call must be committed.

    It waits out an outage of Postgres, since an agent that sent its call again would change the world twice.
    """

    async def look(db: Session) -> dict[str, Any]:
        await _UNANSWERED.wait(db, (run_id, given[tools.WAITING]), LOOK_SECONDS)
        await attempts.current(db, run_id, attempt)
        row = await db.get_one(ToolCall, (run_id, attempt, given[tools.WAITING]))
        return given if row.waiting else tools.answer_of(row)

    while tools.WAITING in given:
        given = await with_db_retry(look)
    return given


async def arriving(db: Session, run_id: str, attempt: int) -> dict[int, dict[str, Any]]:
    """By number, the name and arguments of each call that waits. It waits a while for one."""
    await _IDLE.wait(db, (run_id, attempt), 60)
    query = select(ToolCall).filter_by(run_id=run_id, attempt=attempt, waiting=True).order_by(col(ToolCall.number))
    return {
        row.number: {"name": row.call["name"], "arguments": row.call["arguments"]} | decrypt(row.encrypted_answer)
        for row in await db.exec(query)
    }


async def settle(db: Session, run_id: str, attempt: int, number: int, answer: dict[str, Any]) -> None:
    """Record the world's `{result}` or `{error}`. Raises `attempts.Over`."""
    current = await attempts.current(db, run_id, attempt)
    row = await db.get_one(ToolCall, (run_id, attempt, number))
    row.waiting = False
    await tools.record_answer(current, row, answer, keep_secrets=True)
