"""Questions that runs put to people, and what a paused run needs in order to go on."""

from datetime import datetime
from typing import Any

from sqlalchemy import BigInteger, Index
from sqlmodel import Field, SQLModel

from models.tables.base import Owned, json_field, now, reference


class Hold(Owned, table=True):
    __tablename__ = "holds"
    __table_args__ = (Index(None, "environment_id", "status", "id"),)

    agent_id: int = reference("agents")
    run_id: str = Field(index=True)
    # The workflow that waits for the decision, if one does.
    workflow_id: str | None = None
    # Both are set for a live test's hold.
    experiment_id: str | None = Field(default=None, index=True)
    test_id: int | None = Field(default=None, sa_type=BigInteger)

    key: str = json_field(str)
    question: str = json_field(str)
    item: Any = json_field()
    # "pending", "decided" or "cancelled".
    status: str = "pending"
    decision: str | None = None
    edited: Any = json_field()
    note: str | None = json_field()
    decided_by: str | None = None
    decided_at: datetime | None = None
    # The item as the agent gets it back, kept only if it has secret fields.
    sealed_item: str | None = None
    # An approval lets one tool call through.
    used: bool = False


class Checkpoint(SQLModel, table=True):
    """Where a run with real tools has got to. It is encrypted, since it holds tool answers as they came."""

    __tablename__ = "checkpoints"

    run_id: str = Field(primary_key=True)
    name: str = Field(primary_key=True)
    created_at: datetime = Field(default_factory=now)
    sealed: str | None = None
