"""What agents remember between calls."""

from datetime import datetime
from typing import Any

from sqlalchemy import Index, UniqueConstraint, text
from sqlmodel import Field

from models.tables.base import Record, json_field, now


class MemoryEntry(Record, table=True):
    __tablename__ = "memory"
    __table_args__ = (
        UniqueConstraint("owner", "key"),
        Index(None, "owner", "id"),
        Index(None, "experiment_id", postgresql_where=text("experiment_id IS NOT NULL")),
    )

    # An agent, or one attempt of an experiment's run.
    owner: str
    experiment_id: str | None = None
    key: str
    value: Any = json_field()
    updated_at: datetime = Field(default_factory=now)
