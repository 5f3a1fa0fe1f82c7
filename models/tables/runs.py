"""What a run can have, whether it is an experiment's or production's: scores, tool calls, holds, memory and a trace."""

from datetime import datetime
from typing import Any

from sqlalchemy import BigInteger, Column, Identity, Index, UniqueConstraint, func, text
from sqlmodel import Field, SQLModel

from models.enums import HoldDecision, HoldStatus, ScoreSource
from models.tables.base import Owned, Record, check, json_field, now, one_of, reference


class StoredScore(SQLModel, table=True):
    """One score of one run. Written in bulk, so without foreign keys; see `services.runs.scores`."""

    __tablename__ = "scores"
    __table_args__ = (
        Index(None, "experiment_id", "evaluator"),
        Index(None, "environment_id", "source", "id", postgresql_where=text("id IS NOT NULL")),
        Index(None, "case_key", postgresql_where=text("case_key IS NOT NULL")),
        Index(None, "queue_id", postgresql_where=text("queue_id IS NOT NULL")),
        check(
            "ck_scores_giver",
            """
            CASE source WHEN 'evaluator' THEN evaluator IS NOT NULL
                AND num_nonnulls(account_id, token_id, end_user, given_by, id) = 0
            WHEN 'person' THEN num_nonnulls(account_id, token_id, given_by) > 0
                AND num_nonnulls(evaluator, end_user) = 0
            ELSE num_nonnulls(evaluator, account_id, token_id) = 0 END
            """,
        ),
    )

    run_id: str = Field(primary_key=True)
    # Orders a run's scores. It comes from one sequence, so writers need not agree on the next.
    number: int = Field(default=None, sa_column=Column(BigInteger, Identity(), primary_key=True))
    # Null for a production run.
    experiment_id: str | None = None
    created_at: datetime = Field(sa_column_kwargs={"server_default": func.now()})

    # Who gave it: an evaluator, a person (as an account or a token), or an end user, who may be anonymous.
    source: ScoreSource = one_of(ScoreSource)
    evaluator: str | None = None
    evaluator_version: int | None = None
    account_id: int | None = Field(default=None, sa_type=BigInteger)
    token_id: int | None = Field(default=None, sa_type=BigInteger)
    end_user: str | None = None

    # As in `scoring.scores.Score`.
    name: str = json_field(str)
    passed: bool | None = None
    value: float | None = None
    label: str | None = json_field()
    reason: str = json_field(str)
    broke: bool = False
    # The run that a pairwise score compares this one with.
    other_run_id: str | None = None

    # Only for a person's label and an end user's feedback. The id is from the sequence `score_ids`.
    id: int | None = Field(default=None, sa_type=BigInteger)
    environment_id: int | None = Field(default=None, sa_type=BigInteger)
    # Only for a label: the person's name, and the labelling queue in which they gave it.
    given_by: str | None = None
    queue_id: int | None = Field(default=None, sa_type=BigInteger)
    # Its run came up at random; the person did not pick it.
    sampled: bool = Field(default=False, sa_column_kwargs={"server_default": "false"})
    # It settles a dispute, and so outranks the other labels.
    settles: bool = Field(default=False, sa_column_kwargs={"server_default": "false"})
    # A hash of all that a judge was shown for its score of this name. The label holds for every run that shares it.
    case_key: str | None = None
    # The answer that the run should have given.
    expected: Any = json_field()

    @property
    def person(self) -> str:
        return person_key(self.account_id, self.token_id, self.given_by)


def person_key(account_id: int | None, token_id: int | None, name: str | None) -> str:
    """Tells people apart. A label from the first release may know only its maker's name."""
    return f"account {account_id}" if account_id else f"token {token_id}" if token_id else f"name {name}"


class ToolCall(SQLModel, table=True):
    """The gateway's record of one call of a tool."""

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
    # It waits for the run's world to answer.
    waiting: bool = Field(default=False, sa_column_kwargs={"server_default": "false"})
    # The answer as it came or, while it waits, the arguments. Kept only if they have secret fields.
    encrypted_answer: str | None = None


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
    status: HoldStatus = one_of(HoldStatus, default="pending")
    decision: HoldDecision | None = one_of(HoldDecision, default=None)
    edited: Any = json_field()
    note: str | None = json_field()
    decided_by: str | None = None
    decided_at: datetime | None = None
    # The item as the agent gets it back, kept only if it has secret fields.
    encrypted_item: str | None = None
    # An approval lets one tool call through.
    used: bool = False


class Checkpoint(SQLModel, table=True):
    """Where a run with real tools has got to. It is encrypted, since it holds tool answers as they came."""

    __tablename__ = "checkpoints"

    run_id: str = Field(primary_key=True)
    name: str = Field(primary_key=True)
    experiment_id: str | None = None
    created_at: datetime = Field(default_factory=now)
    encrypted: str | None = None


class MemoryEntry(Record, table=True):
    """One key of an agent's memory in production or, in an experiment, of one attempt's own."""

    __tablename__ = "memory"
    __table_args__ = (
        UniqueConstraint("agent_id", "key"),
        UniqueConstraint("run_id", "attempt", "key"),
        Index(None, "agent_id", "id"),
        Index(None, "experiment_id", postgresql_where=text("experiment_id IS NOT NULL")),
        check(
            "ck_memory_owner",
            "num_nonnulls(experiment_id, run_id, attempt) = CASE WHEN agent_id IS NULL THEN 3 ELSE 0 END",
        ),
    )

    agent_id: int | None = Field(default=None, sa_type=BigInteger)
    experiment_id: str | None = None
    run_id: str | None = None
    attempt: int | None = None
    key: str
    value: Any = json_field()
    updated_at: datetime = Field(default_factory=now)


class Trace(SQLModel, table=True):
    """The spans that share a trace id. One from production becomes a run once none has come for `quiet_seconds`."""

    __tablename__ = "traces"
    __table_args__ = (
        Index(None, "due_at", postgresql_where=text("due_at IS NOT NULL")),
        Index(None, "run_id", postgresql_where=text("run_id IS NOT NULL")),
        check("ck_traces_run", "(run_id IS NULL) = (attempt IS NULL)"),
    )

    environment_id: int = Field(primary_key=True, sa_type=BigInteger)
    id: str = Field(primary_key=True)
    # The run, of either kind, that it is the trace of. Attempt 0 counts for every attempt; see `services.runs.traces`.
    run_id: str | None = None
    attempt: int | None = None
    # Set if it holds this judge's calls, and not the agent's.
    evaluator: str | None = None
    quiet_seconds: int
    due_at: datetime | None = None
    created_at: datetime = Field(default_factory=now, index=True)


class TraceSpan(SQLModel, table=True):
    __tablename__ = "trace_spans"

    environment_id: int = Field(primary_key=True, sa_type=BigInteger)
    trace_id: str = Field(primary_key=True)
    id: str = Field(primary_key=True)
    content: dict[str, Any] = json_field(dict)
