"""Rollouts: a candidate that serves a share of production until the evidence decides."""

from datetime import datetime
from typing import Any

from sqlalchemy import BigInteger, Column, Identity, Index, text
from sqlmodel import Field, SQLModel

from models.enums import RolloutStatus
from models.tables.base import json_field, now, one_of, reference


class Rollout(SQLModel, table=True):
    """Whoever starts or ends one locks its agent's row first."""

    __tablename__ = "rollouts"
    __table_args__ = (
        Index(None, "agent_id", unique=True, postgresql_where=text("status = 'running'")),
        Index(None, "environment_id", "number"),
    )

    # Also the id of its workflow, and the salt of its split.
    id: str = Field(primary_key=True)
    number: int = Field(default=None, sa_column=Column(BigInteger, Identity(), nullable=False))
    created_at: datetime = Field(default_factory=now)
    created_by: str
    environment_id: int = reference("environments")
    agent_id: int = reference("agents")

    # The numbers of the candidate, and of the live version that it is compared with.
    version: int
    live: int
    share: float
    # Each share that it had before, oldest first, as the number of the last run under it and the share.
    earlier_shares: list[list[float]] = json_field(list)
    monitor: str
    max_drop: float
    promote: bool
    # Hashes of what the evidence rests on, as it was at the start: the `monitor`, and the `versions`.
    basis: dict[str, str] = json_field(dict)
    # Production runs up to this number were stored before it began.
    after_run: int = Field(sa_type=BigInteger)

    status: RolloutStatus = one_of(RolloutStatus, default="running")
    message: str = json_field(str)
    # A `RolloutEvidence`, as of `checked_at`.
    evidence: dict[str, Any] = json_field(dict)
    checked_at: datetime | None = None
    finished_at: datetime | None = None
