"""Production runs. Metrics, lists, webhooks and the collect rule read only these tables, which no experiment writes."""

from datetime import datetime
from typing import Any

from sqlalchemy import BigInteger, Column, Identity, Index, text
from sqlalchemy.dialects.postgresql import TSVECTOR
from sqlmodel import Field, SQLModel

from models.enums import Grain, RunSource, RunStatus
from models.tables.base import Owned, counter, json_field, now, one_of

UNFINISHED = ("running", "waiting")


class ProductionRun(SQLModel, table=True):
    """One call of an agent in production. Written in bulk, so without foreign keys."""

    __tablename__ = "production_runs"
    __table_args__ = (
        Index(None, "environment_id", "number"),
        Index(None, "environment_id", "started_at", "number"),
        Index(None, "agent_id", "started_at", "number"),
        # Runs arrive nearly in this order, so it costs their writers next to nothing.
        Index(None, "started_at", postgresql_using="brin"),
        Index(None, "status", "environment_id", "started_at", postgresql_where=text("status <> 'completed'")),
        Index(None, "user", "environment_id", "started_at", postgresql_where=text('"user" IS NOT NULL')),
        Index(None, "session", "agent_id", "started_at", postgresql_where=text("session IS NOT NULL")),
    )

    id: str = Field(primary_key=True)
    number: int = Field(default=None, sa_column=Column(BigInteger, Identity(), nullable=False))
    created_at: datetime = Field(default_factory=now)
    environment_id: int = Field(sa_type=BigInteger)
    agent_id: int = Field(sa_type=BigInteger)
    version: int | None = None
    capability: str
    source: RunSource = one_of(RunSource)
    # The sender's own name for it: an idempotency key, a reported id or a trace id.
    key: str | None = None
    session: str | None = None
    # The end user whom it served.
    user: str | None = None
    # Its session's conversation was deleted after it ended. It is a turn of no conversation again.
    conversation_deleted: bool = Field(default=False, sa_column_kwargs={"server_default": "false"})
    # Who invoked it, as a token or an account.
    token_id: int | None = Field(default=None, sa_type=BigInteger)
    account_id: int | None = Field(default=None, sa_type=BigInteger)

    status: RunStatus = one_of(RunStatus)
    started_at: datetime = Field(default_factory=now)
    finished_at: datetime | None = None
    # Seconds of the agent's work, without the wait for a person.
    duration: float | None = None
    time_to_first_token: float | None = None
    # By model, with the cost at the prices of the day.
    usage: list[dict[str, Any]] = json_field(list)
    error_code: str | None = None

    input: Any = json_field()
    output: Any = json_field()
    # An invoked run's input and output as they came, encrypted, where the columns above redact secret fields.
    encrypted: str | None = None
    error: str | None = json_field()
    traceback: str | None = json_field()
    meta: Any = json_field()
    # The holds that people have decided.
    holds: list[dict[str, Any]] = json_field(list)


class EarlyFeedback(Owned, table=True):
    """An end user's feedback on a run that has not arrived. It becomes a score when the run does."""

    __tablename__ = "early_feedback"
    __table_args__ = (Index(None, "environment_id", "key"),)

    # The sender's own name for the run.
    key: str
    content: dict[str, Any] = json_field(dict)


class RunTerms(SQLModel, table=True):
    """The words of a production run; see `services.production.search`. A run has this row or an `UnindexedRun`."""

    __tablename__ = "run_terms"
    __table_args__ = (Index(None, "terms", postgresql_using="gin"),)

    number: int = Field(sa_column=Column(BigInteger, primary_key=True, autoincrement=False))
    started_at: datetime
    terms: str = Field(sa_type=TSVECTOR)


class UnindexedRun(SQLModel, table=True):
    __tablename__ = "unindexed_runs"

    number: int = Field(sa_column=Column(BigInteger, primary_key=True, autoincrement=False))
    environment_id: int = Field(sa_type=BigInteger)
    started_at: datetime


class MetricCell(SQLModel, table=True):
    """Sums over the finished runs of one hour or day that took about equally long."""

    __tablename__ = "metric_cells"

    environment_id: int = Field(primary_key=True, sa_type=BigInteger)
    grain: Grain = one_of(Grain, primary_key=True)
    start: datetime = Field(primary_key=True)
    agent_id: int = Field(primary_key=True, sa_type=BigInteger)
    # Empty for whole runs; else only what they used of this model.
    model: str = Field(primary_key=True)
    # See `services.production.metrics.band_of`.
    band: int = Field(primary_key=True)
    runs: int = counter()
    errors: int = counter()
    priced: int = counter()
    input_tokens: int = counter()
    output_tokens: int = counter()
    seconds: float = 0
    cost: float = 0


class Invocation(SQLModel, table=True):
    """The state of a production run that we make ourselves, until it ends. Each step locks this row first."""

    __tablename__ = "invocations"

    run_id: str = Field(primary_key=True)
    version_id: int = Field(sa_type=BigInteger)
    # The gateway token belongs to one attempt.
    attempt: int = 0
    # A request may be with the agent now. It is committed before the request is sent.
    calling: bool = False
    # When that was last set.
    called_at: datetime | None = None
    # Whether a request that was cut off may be sent again.
    repeatable: bool = False
    checked_at: datetime = Field(default_factory=now)
