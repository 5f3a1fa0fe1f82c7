"""What workers share: who is up, who holds which slots, and when a rate limit next allows a call."""

from datetime import datetime

from sqlmodel import Field, SQLModel


class WorkerBeat(SQLModel, table=True):
    __tablename__ = "workers"

    id: str = Field(primary_key=True)
    role: str
    expires_at: datetime


class Lease(SQLModel, table=True):
    """One worker's share of an experiment's concurrency."""

    __tablename__ = "leases"

    experiment_id: str = Field(primary_key=True)
    holder: str = Field(primary_key=True)
    slots: int
    wanted: int
    waiting: str | None = None
    expires_at: datetime


class RateLimit(SQLModel, table=True):
    __tablename__ = "rate_limits"

    key: str = Field(primary_key=True)
    next_at: datetime
