"""Erasing what is kept beside a run of either kind: its tool calls, holds, checkpoints, spans and scores' words."""

from collections.abc import Sequence

from services.core.database import Session, sql
from services.runs import scores

_SPANS = """
    DELETE FROM trace_spans span USING traces
    WHERE traces.run_id = ANY(:ids) AND span.environment_id = traces.environment_id AND span.trace_id = traces.id
"""


async def erase_records(db: Session, run_ids: Sequence[str], note: str) -> None:
    """`note` says why, in place of each score's reason. The run's own row is for the caller to erase."""
    await sql(db, _SPANS, ids=list(run_ids))
    for table in ("tool_calls", "holds", "checkpoints"):
        await sql(db, f"DELETE FROM {table} WHERE run_id = ANY(:ids)", ids=list(run_ids))
    await scores.erase(db, run_ids, note)
