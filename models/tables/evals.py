"""Evaluators, the evals that tie them to an agent and a dataset, applied eval files, and schedules."""

from datetime import datetime
from typing import Any, ClassVar, NotRequired

from sqlalchemy import UniqueConstraint
from sqlmodel import Field, SQLModel
from typing_extensions import TypedDict

from models.tables.base import FileEntry, Named, Owned, json_field, now, reference
from scoring.evaluators.base import PinnedEvaluator


class Evaluator(FileEntry, table=True):
    """Experiments and scores know it by its `first_name`, so that results pair across a rename."""

    __tablename__ = "evaluators"
    __table_args__ = (UniqueConstraint("environment_id", "name"),)

    kind: str
    version: int = 1
    config: dict[str, Any] = json_field(dict)


class EvaluatorVersion(SQLModel, table=True):
    __tablename__ = "evaluator_versions"

    evaluator_id: int = reference("evaluators", primary_key=True)
    version: int = Field(primary_key=True)
    kind: str
    config: dict[str, Any] = json_field(dict)
    # Null for one that was recovered from an experiment.
    created_by: str | None = None
    created_at: datetime = Field(default_factory=now)

    @classmethod
    def of(cls, evaluator: Evaluator, by: str) -> "EvaluatorVersion":
        now_reads = evaluator.model_dump(include={"version", "kind", "config"})
        return cls(evaluator_id=evaluator.id, created_by=by, **now_reads)


class Eval(FileEntry, table=True):
    """One that its file no longer has counts as deleted. It is back, with its history, when the file has it again."""

    __tablename__ = "evals"
    __table_args__ = (UniqueConstraint("environment_id", "name"),)

    keeps_names: ClassVar[bool] = False

    title: str | None = None
    agent_id: int = reference("agents")
    capability: str
    dataset_id: int = reference("datasets")
    evaluators: list[str] = json_field(list)
    mapping: dict[str, Any] | None = json_field()
    repeats: int = 1
    live_tools: bool = False
    world: dict[str, Any] | None = json_field()
    user: dict[str, Any] | None = json_field()
    require: dict[str, Any] | None = json_field()
    goal: str | None = json_field()


class SnapshotEval(TypedDict):
    """One eval of an applied file."""

    name: str
    # The stored eval. On a branch it is the main branch's, if that has one.
    eval_id: int | None
    capability: str
    evaluators: list[PinnedEvaluator]
    mapping: dict[str, Any] | None
    repeats: int
    live_tools: bool
    world: NotRequired[dict[str, Any] | None]
    require: NotRequired[dict[str, Any] | None]
    goal: NotRequired[str | None]
    user: NotRequired[dict[str, Any] | None]
    dataset_id: int
    dataset: str
    revision: int
    # Set where only the items of the file are to run.
    origin: str | None
    notes: list[str]


class Snapshot(Owned, table=True):
    """An eval file as it was applied. Experiments start from this, so a later apply cannot change what they test."""

    __tablename__ = "snapshots"
    __table_args__ = (UniqueConstraint("environment_id", "digest"),)

    digest: str
    # Null for one that was last applied before this was kept.
    origin: str | None = None
    applied_at: datetime = Field(default_factory=now)
    # It was not applied for some time, so it has lost its keys and starts nothing. Applying the file opens it again.
    closed: bool = False
    # Null on the main branch.
    branch: str | None = None
    version_id: int = reference("agent_versions")
    # The columns of the file's models, with their keys encrypted.
    models: list[dict[str, Any]] = json_field(list)
    evals: list[SnapshotEval] = json_field(list)
    # Its conversation tests, and the dataset and revision that hold them. A branch's snapshot has a dataset of its own.
    test_ids: list[int] = json_field(list)
    test_dataset_id: int | None = reference("datasets", default=None)
    test_revision: int = 0

    def close(self) -> None:
        self.closed, self.models = True, [model | {"encrypted_credentials": None} for model in self.models]


class Schedule(Named, table=True):
    __tablename__ = "schedules"
    __table_args__ = (UniqueConstraint("environment_id", "name"),)

    agent_id: int = reference("agents")
    # Null runs the agent's conversation tests.
    eval_id: int | None = reference("evals", default=None)
    cron: str
    time_zone: str
    paused: bool = False
    options: dict[str, Any] = json_field(dict)
    created_by: str
    # Why its last tick started nothing.
    problem: str | None = json_field()
