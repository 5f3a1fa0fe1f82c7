"""Checking alerts. One transaction counts a batch of runs, stores the tests' state and queues any message."""

import asyncio
from collections.abc import Iterable, Iterator
from copy import copy
from random import Random

from sqlmodel import select

from models.tables.agents import Agent
from models.tables.alerts import Alert, Incident
from models.tables.base import now
from scoring.drift import Shift, Value
from services.alerts import alerts, figures, incidents
from services.alerts.figures import Figure, Source, Subject
from services.alerts.stalls import stall_of
from services.core.database import Session, sql, transaction
from services.core.errors import isolated
from services.monitors import monitors

BATCH = 5000
# An alert without new runs is still checked this often, in seconds, for a monitor that has stopped.
QUIET_SECONDS = 5

_DUE = """
    SELECT id FROM alerts WHERE checked_at < now() - make_interval(secs => :seconds)
        OR EXISTS (SELECT FROM alert_inputs WHERE alert_id = alerts.id)
"""
_TAKE = """
    DELETE FROM alert_inputs WHERE alert_id = :alert AND number = ANY(ARRAY(
        SELECT number FROM alert_inputs WHERE alert_id = :alert ORDER BY number LIMIT :most
    )) RETURNING number, key, scored
"""


async def check_alerts() -> None:
    """A batch for each alert in turn, so that a busy or a failing one holds up no other."""
    while True:
        async with transaction() as db:
            due = (await sql(db, _DUE, seconds=QUIET_SECONDS)).scalars().all()
        taken = []
        for alert_id in due:
            with isolated(f"check alert {alert_id}"):
                async with transaction() as db:
                    taken.append(await _check(db, alert_id))
        if BATCH not in taken:
            return


async def _check(db: Session, alert_id: int) -> int:
    """Returns how many inputs it took."""
    query = select(Alert).filter_by(id=alert_id).with_for_update(key_share=True, skip_locked=True)
    if (alert := (await db.exec(query)).first()) is None:
        return 0
    agent = await db.get_one(Agent, alert.agent_id)
    source = await Source.of(db, alert, await monitors.lookup(db, agent, alert.monitor) if alert.monitor else None)
    inputs = sorted(await sql(db, _TAKE, alert=alert_id, most=BATCH))
    await _follow_figures(
        source, agent, *([key for _, key, scored in inputs if scored == side] for side in (False, True))
    )
    if "scoring" in alert.watch:
        await _follow_monitor(source, agent)
    alert.checked_at = now()
    return len(inputs)


async def _follow_figures(source: Source, agent: Agent, run_ids: list[str], keys: list[str]) -> None:
    db, alert, known = source.db, source.alert, figures.load(source.alert)
    for subject in [each for each in known if not source.still_gives(each)]:
        del known[subject]
        ending = f"The {subject.title} is no longer scored as it was, so its level is learned afresh."
        await _end(source, subject.kind, subject.name, ending)
    at = now().timestamp()
    values = figures.grouped(known, await source.of_inputs(run_ids, keys), at)
    for subject, shift in await asyncio.to_thread(list, _changes(known, values, at)):
        if shift is None:
            await _end(source, subject.kind, subject.name, f"The {subject.title} is back near its usual level.")
            continue
        before, after = subject.badness(shift.before), subject.badness(shift.after)
        message = (
            f"The {subject.title} {'fell' if subject.higher_is_better else 'rose'} from {subject.text(before)} "
            f"to {subject.text(after)}, over the last {shift.values:,} runs or sessions."
        )
        found = {"kind": subject.kind, "figure": subject.name, "before": before, "after": after}
        await incidents.open_incident(db, agent, message, runs=shift.worst_runs, **found, **_origin(alert))
    figures.store(alert, known)


def _changes(
    known: dict[Subject, Figure], values: Iterable[tuple[Figure, Value]], at: float
) -> Iterator[tuple[Subject, Shift | None]]:
    """Each shift that these values begin, and None for each that they end."""
    random = Random()
    for figure, value in values:
        figure.detector.figures = len(known)
        if figure.detector.add(value, at, random):
            yield figure.subject, copy(figure.detector.shift)


async def _follow_monitor(source: Source, agent: Agent) -> None:
    alert = source.alert
    was_stalled = await _open_one(source, "scoring", None) is not None
    stall = await stall_of(source.db, source.monitor, was_stalled=was_stalled)
    if stall and not was_stalled:
        message = f"The monitor {alert.monitor!r} has stopped scoring: {stall.reason}."
        await incidents.open_incident(
            source.db, agent, message, kind="scoring", runs=list(stall.runs), **_origin(alert)
        )
    elif was_stalled and not stall:
        await _end(source, "scoring", None, f"The monitor {alert.monitor!r} is scoring again.")


def _origin(alert: Alert) -> dict[str, object]:
    return {"alert_id": alert.id, "alert": alert.name, "monitor": alert.monitor}


async def _open_one(source: Source, kind: str, name: str | None) -> Incident | None:
    found = await alerts.open_incidents(source.db, source.alert)
    return next((each for each in found if (each.kind, each.figure) == (kind, name)), None)


async def _end(source: Source, kind: str, name: str | None, ending: str) -> None:
    if incident := await _open_one(source, kind, name):
        await incidents.end_incident(source.db, incident, ending)
