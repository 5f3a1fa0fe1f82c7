"""Whether a monitor has stopped scoring, and why. Alerts and rollouts both ask."""

from datetime import datetime, timedelta
from typing import NamedTuple

from models.tables.base import now
from models.tables.monitors import Monitor
from services.core.database import Session, sql

LATEST = 10
LONGEST_WAIT = timedelta(minutes=10)

_LATEST = """
    SELECT run_id, CASE WHEN broke THEN 'broke' WHEN outcome = 'no_scores' THEN outcome ELSE skipped END AS cause
    FROM monitored_runs WHERE monitor_id = :monitor AND scored_at >= coalesce(:since, timestamptz '-infinity')
        AND started_at >= coalesce(CAST(:since AS timestamptz) - interval '1 hour', timestamptz '-infinity')
        AND backfill_id IS NULL AND outcome <> 'error' AND (CAST(:version AS int) IS NULL OR version = :version)
    ORDER BY started_at DESC, number DESC LIMIT :latest
"""
_OLDEST_DUE = "SELECT min(due_at) FROM monitor_queue WHERE monitor_id = :monitor AND backfill_id IS NULL"
_CAUSES = {
    "broke": "an evaluator broke",
    "no_scores": "its evaluators gave no score",
    "cost_limit": "it reached its daily cost limit",
    "cost_unknown": "it cannot tell what its calls cost",
    "too_late": "they waited too long",
    "erased": "their conversations were deleted",
}


class Stall(NamedTuple):
    # It ends the sentence "The monitor has stopped scoring: ...".
    reason: str
    runs: tuple[str, ...] = ()


async def stall_of(
    db: Session,
    monitor: Monitor | None,
    *,
    since: datetime | None = None,
    version: int | None = None,
    was_stalled: bool = False,
) -> Stall | None:
    """By the runs that it has dealt with `since` then, of one `version` or of all.

    A monitor that gets no runs has not stalled. One that has must score most runs again for the stall to be over.
    """
    if monitor is None:
        return Stall("it was deleted")
    if monitor.paused or not monitor.sample:
        return Stall("it is paused" if monitor.paused else "its sample is 0")
    due = (await sql(db, _OLDEST_DUE, monitor=monitor.id)).scalar()
    if due and max(due, monitor.last_scored_at or due) < now() - LONGEST_WAIT:
        return Stall(f"runs have waited for over {LONGEST_WAIT.seconds // 60} minutes")
    latest = (await sql(db, _LATEST, monitor=monitor.id, since=since, version=version, latest=LATEST)).all()
    unscored = [row for row in latest if row.cause]
    if len(unscored) < (LATEST // 2 if was_stalled else LATEST):
        return None
    whose = "" if version is None else f" of v{version}"
    reason = f"the last {LATEST} runs{whose} lack a score, because {_CAUSES[unscored[0].cause]}"
    return Stall(reason, tuple(row.run_id for row in unscored))
