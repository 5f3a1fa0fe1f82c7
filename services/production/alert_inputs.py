"""Handing runs to the alerts that watch them, in the transaction that ends or scores each."""

from collections.abc import Sequence

from sqlmodel import col, select

from models.tables.alerts import Alert
from models.tables.production import ProductionRun
from services.core.database import Session, copy_rows

_INPUTS = "alert_inputs (alert_id, key, scored)"
# The lock keeps an alert from being deleted before its inputs are written.
_WATCHING = select(Alert.id, Alert.agent_id, Alert.watch).with_for_update(read=True, key_share=True)


async def add_ended(db: Session, runs: Sequence[ProductionRun]) -> None:
    alerts = (await db.exec(_WATCHING.where(col(Alert.agent_id).in_({run.agent_id for run in runs})))).all()
    if watching := [(alert, agent) for alert, agent, watch in alerts if {"errors", "cost", "duration"} & set(watch)]:
        rows = ((alert, run.id, False) for alert, agent in watching for run in runs if run.agent_id == agent)
        await copy_rows(db, _INPUTS, rows)


async def add_scored(db: Session, agent_id: int, monitor: str, keys: Sequence[str]) -> None:
    alerts = (await db.exec(_WATCHING.filter_by(agent_id=agent_id, monitor=monitor))).all()
    if watching := [alert for alert, _, watch in alerts if "scores" in watch]:
        await copy_rows(db, _INPUTS, ((alert, key, True) for alert in watching for key in keys))
