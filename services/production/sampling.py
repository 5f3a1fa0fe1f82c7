"""Putting finished runs in the queues of the monitors that sample them. This is all that a run's sender waits for."""

import hashlib
from collections.abc import Sequence
from typing import Any

from models import jsontext
from models.tables.production import ProductionRun
from services.core.database import Session, sql

# The fields of a monitor's filter that are a run's columns. The others look at its content, which workers do later.
COLUMNS = ("capability", "version", "source", "user")

_MONITORS = """
    SELECT id, agent_id, sample, filter, unit, idle_seconds FROM monitors
    WHERE agent_id = ANY(:agents) AND NOT paused ORDER BY id
"""
_ENQUEUE = """
    INSERT INTO monitor_queue (monitor_id, key, due_at)
    SELECT :monitor, key, statement_timestamp() + make_interval(secs => :delay)
    FROM json_array_elements_text(CAST(:keys AS json)) key
"""
# A session's next run puts it off. The keys come in order, so that two writers never wait for each other.
_REQUEUE = f"{_ENQUEUE} ON CONFLICT (monitor_id, key) DO UPDATE SET due_at = excluded.due_at, backfill_id = NULL"


def is_sampled(key: str, share: float) -> bool:
    """By a hash, so that a backfill picks the same runs, and a larger share has all those of a smaller one."""
    if share == 1:
        return True
    return int(hashlib.md5(f"sample {key}".encode(), usedforsecurity=False).hexdigest()[:8], 16) < share * 2**32


def is_sampled_sql(key: str, share: str) -> str:
    """`is_sampled` as a condition on two SQL expressions."""
    place = f"CAST(CAST('x' || left(md5('sample ' || {key}), 8) AS bit(32)) AS bigint)"
    return f"({share} = 1 OR {place} < {share} * 2 ^ 32)"


def has_columns(run: Any, wanted: dict[str, Any]) -> bool:
    return all(getattr(run, name) == wanted[name] for name in COLUMNS if name in wanted)


async def enqueue(db: Session, runs: Sequence[ProductionRun]) -> None:
    if not runs:
        return
    for monitor in (await sql(db, _MONITORS, agents=list({run.agent_id for run in runs}))).all():
        own = [run for run in runs if run.agent_id == monitor.agent_id and run.status != "cancelled"]
        if monitor.unit == "session":
            keys, delay = {run.session for run in own if run.session is not None}, monitor.idle_seconds
        else:
            wanted = jsontext.stored(monitor.filter)
            keys, delay = {run.id for run in own if not wanted or has_columns(run, wanted)}, 0
        if sampled := sorted(key for key in keys if is_sampled(key, monitor.sample)):
            query = _REQUEUE if monitor.unit == "session" else _ENQUEUE
            await sql(db, query, monitor=monitor.id, delay=delay, keys=jsontext.dumps(sampled))
