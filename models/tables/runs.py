"""What a run can have, whether it is an experiment's or production's: tool calls, holds, memory and a trace."""

from datetime import datetime
from typing import Any

from sqlalchemy import BigInteger, Index, UniqueConstraint, text
from sqlmodel import Field, SQLModel

from models.tables.base import Owned, Record, json_field, now, reference


class ToolCall(SQLModel, table=True):
    """The gateway's record of one call."""

    __tablename__ = "tool_calls"

    run_id: str = Field(primary_key=True)
    attempt: int = Field(primary_key=True)
    number: int = Field(primary_key=True)
    created_at: datetime = Field(default_factory=now, index=True)
    call: dict[str, Any] = json_field(dict)
    # The entry of the script or recording that answered it.
    entry: int | None = None
    # It was made for real, so it counts in the run's later attempts too.
    lasting: bool = False
    # A later attempt that makes it again is given this answer.
    resumable: bool = False
    # That answer as it came, kept only if it has secret fields.
    sealed_answer: str | None = None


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


class Trace(SQLModel, table=True):
    """A trace becomes a run once no span of it has come for `patience` seconds."""

    __tablename__ = "traces"
    __table_args__ = (Index(None, "due_at", postgresql_where=text("due_at IS NOT NULL")),)

    environment_id: int = Field(primary_key=True, sa_type=BigInteger)
    id: str = Field(primary_key=True)
    patience: int
    due_at: datetime | None = None
    created_at: datetime = Field(default_factory=now, index=True)


class TraceSpan(SQLModel, table=True):
    __tablename__ = "trace_spans"

    environment_id: int = Field(primary_key=True, sa_type=BigInteger)
    trace_id: str = Field(primary_key=True)
    id: str = Field(primary_key=True)
    content: dict[str, Any] = json_field(dict)
