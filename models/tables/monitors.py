"""Monitors, the runs that wait for them, and what they made of each.

The tables that are written in bulk have no foreign keys. In them, `key` is a run's id or, for a monitor of sessions,
the session.
"""

from datetime import date, datetime
from typing import Any

from sqlalchemy import BigInteger, Index, UniqueConstraint, text
from sqlalchemy.dialects.postgresql import JSONB
from sqlmodel import Field, SQLModel

from models.enums import BackfillStatus, MonitoredOutcome, MonitorUnit, SkipReason
from models.tables.base import Named, Owned, counter, json_field, one_of, reference


class Monitor(Named, table=True):
    """Its name is unique within its agent."""

    __tablename__ = "monitors"
    __table_args__ = (UniqueConstraint("agent_id", "name"),)

    agent_id: int = reference("agents")
    evaluators: list[str] = json_field(list)
    sample: float
    # A `MonitorFilter`, without the fields that are not set.
    filter: dict[str, Any] = json_field(dict)
    daily_cost_limit: float | None = None
    unit: MonitorUnit = one_of(MonitorUnit, default="run")
    idle_seconds: int
    paused: bool = False
    # The eval file that made it, if one did.
    origin: str | None = None
    created_by: str
    # When a live run last got a score from it. Runs that it skipped or broke on, and past runs, do not count.
    last_scored_at: datetime | None = None


class QueuedRun(SQLModel, table=True):
    """A sampled run or session that waits. It leaves in the transaction that stores its scores."""

    __tablename__ = "monitor_queue"
    __table_args__ = (Index(None, "monitor_id", "due_at"),)

    monitor_id: int = Field(primary_key=True, sa_type=BigInteger)
    key: str = Field(primary_key=True)
    due_at: datetime
    backfill_id: int | None = Field(default=None, sa_type=BigInteger)


class MonitoredRun(SQLModel, table=True):
    """A sampled run that a monitor is done with. A session is represented by its last run."""

    __tablename__ = "monitored_runs"
    __table_args__ = (Index(None, "monitor_id", "started_at", "number"),)

    monitor_id: int = Field(primary_key=True, sa_type=BigInteger)
    key: str = Field(primary_key=True)
    # These six are the production run's.
    run_id: str
    number: int = Field(sa_type=BigInteger)
    started_at: datetime
    version: int | None = None
    session: str | None = None
    user: str | None = None

    scored_at: datetime
    backfill_id: int | None = Field(default=None, sa_type=BigInteger)
    outcome: MonitoredOutcome = one_of(MonitoredOutcome)
    skipped: SkipReason | None = one_of(SkipReason, default=None)
    # Whether an evaluator broke on it.
    broke: bool
    # The version of each evaluator.
    evaluators: dict[str, int] = json_field(dict)
    # Its scores in short, by name: `evaluator`, and those of `passed`, `value` and `broke` that are set.
    results: dict[str, dict[str, Any]] = Field(default_factory=dict, sa_type=JSONB)


class MonitorCell(SQLModel, table=True):
    """Sums over the monitored runs of one hour and one version. See `services.monitors.cells`."""

    __tablename__ = "monitor_cells"

    monitor_id: int = Field(primary_key=True, sa_type=BigInteger)
    start: datetime = Field(primary_key=True)
    # 0 for runs that name none.
    version: int = Field(primary_key=True)
    evaluator: str = Field(primary_key=True)
    evaluator_version: int = Field(primary_key=True)
    score: str = Field(primary_key=True)
    state: str = Field(primary_key=True)
    runs: int = counter()
    # How many of them have a value, and the sums and the ends of those values.
    valued: int = counter()
    total: float = 0
    squares: float = 0
    least: float | None = None
    most: float | None = None


class MonitorSpending(SQLModel, table=True):
    """What a monitor's model calls on live runs cost in one day, in UTC."""

    __tablename__ = "monitor_spending"

    monitor_id: int = reference("monitors", primary_key=True, ondelete="CASCADE")
    day: date = Field(primary_key=True)
    cost: float = 0
    # The runs for which models were called: those whose cost is known, and the others.
    priced: int = counter()
    unpriced: int = counter()


class Backfill(Owned, table=True):
    """A request to score past runs. It feeds them to the monitor's queue a few at a time, the newest first."""

    __tablename__ = "backfills"
    __table_args__ = (Index(None, "monitor_id", unique=True, postgresql_where=text("status = 'running'")),)

    monitor_id: int = reference("monitors", ondelete="CASCADE")
    since: datetime
    until: datetime
    sample: float
    max_cost: float | None = None
    created_by: str
    status: BackfillStatus = one_of(BackfillStatus, default="running")
    stop_reason: SkipReason | None = one_of(SkipReason, default=None)
    finished_at: datetime | None = None

    # How many runs it has to look at, how many it has, and how many of those the filter let through.
    runs: int = counter()
    done: int = counter()
    matched: int = counter()
    # As in `MonitorSpending`.
    cost: float = 0
    priced: int = counter()
    unpriced: int = counter()
    # The start and the number of the last run that it put in the queue.
    reached_at: datetime
    reached_number: int = counter()
