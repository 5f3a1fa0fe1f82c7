"""Alerts, the runs that wait for them, and incidents."""

from datetime import datetime
from typing import Any

from sqlalchemy import BigInteger, Column, Identity, Index, UniqueConstraint, text
from sqlmodel import Field, SQLModel

from models.enums import IncidentKind
from models.tables.base import Named, Owned, json_field, now, one_of, reference


class Alert(Named, table=True):
    """What to watch in an agent's production. Its name is unique within its agent."""

    __tablename__ = "alerts"
    __table_args__ = (UniqueConstraint("agent_id", "name"),)

    agent_id: int = reference("agents")
    watch: list[str] = json_field(list)
    # By name, so that it goes on with a monitor that was deleted and made again.
    monitor: str | None = None
    scores: list[str] = json_field(list)
    created_by: str
    # See `services.alerts.figures`.
    figures: list[dict[str, Any]] = json_field(list)
    checked_at: datetime = Field(default_factory=now)


class AlertInput(SQLModel, table=True):
    """A run that an alert has yet to count. Written in bulk, so without foreign keys."""

    __tablename__ = "alert_inputs"

    alert_id: int = Field(primary_key=True, sa_type=BigInteger)
    number: int = Field(default=None, sa_column=Column(BigInteger, Identity(), primary_key=True))
    # The id of a run that has ended or, if `scored`, the key of a `MonitoredRun`.
    key: str
    scored: bool


class Incident(Owned, table=True):
    """Something that an alert found, or a canary that was taken out."""

    __tablename__ = "incidents"
    __table_args__ = (
        Index(None, "environment_id", "id"),
        Index(None, "alert_id", postgresql_where=text("ended_at IS NULL")),
    )

    agent_id: int = reference("agents")
    alert_id: int | None = reference("alerts", default=None, ondelete="SET NULL")
    # The alert's name, which outlasts it.
    alert: str | None = None
    rollout: str | None = None
    monitor: str | None = None
    kind: IncidentKind = one_of(IncidentKind)
    # The name of what moved, as in a `FigureView`.
    figure: str | None = json_field()
    before: float | None = None
    after: float | None = None
    runs: list[str] = json_field(list)
    message: str = json_field(str)
    ended_at: datetime | None = None
    ending: str | None = json_field()
