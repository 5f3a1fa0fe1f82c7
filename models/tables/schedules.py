"""Schedules. This row is the truth; Temporal only keeps the time."""

from typing import Any

from sqlalchemy import UniqueConstraint

from models.tables.base import Named, json_field, reference


class Schedule(Named, table=True):
    __tablename__ = "schedules"
    __table_args__ = (UniqueConstraint("environment_id", "name"),)

    agent_id: int = reference("agents")
    # Null runs the agent's conversation tests.
    eval_id: int | None = reference("evals", default=None)
    cron: str
    time_zone: str
    paused: bool = False
    options: dict[str, Any] = json_field(dict)
    created_by: str
    # Why its last turn started nothing.
    problem: str | None = json_field()
