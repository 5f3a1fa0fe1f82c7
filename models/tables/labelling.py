"""Labelling queues. The labels that people give in them are rows of `scores`."""

from datetime import datetime
from typing import Any

from sqlalchemy import BigInteger, UniqueConstraint
from sqlmodel import Field, SQLModel

from models.tables.base import Named, counter, json_field, reference


class LabelQueue(Named, table=True):
    """Runs that are drawn at random, from an experiment or from an agent's production runs."""

    __tablename__ = "label_queues"
    __table_args__ = (UniqueConstraint("environment_id", "name"),)

    created_by: str
    instructions: str = json_field(str)
    # Criteria, as a judge has them.
    rubric: list[dict[str, Any]] = json_field(list)
    labels_per_run: int

    agent_id: int = reference("agents")
    experiment_id: str | None = Field(default=None, foreign_key="experiments.id", index=True)
    # Only runs that this monitor has scored. No foreign key: the queue outlives it.
    monitor_id: int | None = Field(default=None, sa_type=BigInteger)
    # The `number` of the newest production run at the first draw. No later one is ever drawn.
    last_number: int = counter()
    filter: dict[str, Any] = json_field(dict)
    seed: int = counter()
    # How many runs it has, and how many there were to draw from.
    runs: int = 0
    drawn_from: int = counter()

    @property
    def is_random_sample(self) -> bool:
        """Whether every run of the experiment, or of the period and version, had the same chance."""
        return self.filter.keys() <= {"since", "until", "version"}


class DrawnRun(SQLModel, table=True):
    __tablename__ = "drawn_runs"

    queue_id: int = reference("label_queues", primary_key=True, ondelete="CASCADE")
    # Its place in the order of the draw, from 1.
    position: int = Field(primary_key=True)
    run_id: str


class LabelClaim(SQLModel, table=True):
    """A person was handed a run, so that others get other runs meanwhile; or has skipped it."""

    __tablename__ = "label_claims"

    queue_id: int = reference("label_queues", primary_key=True, ondelete="CASCADE")
    position: int = Field(primary_key=True)
    # See `StoredScore.person`.
    person: str = Field(primary_key=True)
    # Null if they skipped it.
    expires_at: datetime | None = None
