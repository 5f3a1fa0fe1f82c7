"""Schedules. This row is the truth; Temporal only keeps the time."""

from typing import Any

from sqlalchemy import UniqueConstraint

from models.tables.base import Named, json_field, reference


class Schedule(Named, table=True):
    __tablename__ = "schedules"
    __table_args__ = (UniqueConstraint("environment_id", "name"),)

    eval_id: int = reference("evals")
    cron: str
    time_zone: str
    paused: bool = False
    options: dict[str, Any] = json_field(dict)
    created_by: str
    # Why its last turn started nothing.
    problem: str | None = json_field()
