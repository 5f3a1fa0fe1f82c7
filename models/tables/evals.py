"""Evaluators, the evals that tie them to an agent and a dataset, applied eval files, and schedules."""

from datetime import datetime
from typing import Any, NotRequired

from sqlalchemy import ColumnElement, Index, UniqueConstraint, text, true
from sqlmodel import Field, col
from typing_extensions import TypedDict

from models.tables.base import Named, Owned, json_field, now, reference
from scoring.evaluators.base import PinnedEvaluator


class Evaluator(Named, table=True):
    __tablename__ = "evaluators"
    __table_args__ = (UniqueConstraint("environment_id", "name"),)

    kind: str
    version: int = 1
    config: dict[str, Any] = json_field(dict)
    origin: str | None = None


class Eval(Named, table=True):
    __tablename__ = "evals"
    __table_args__ = (Index(None, "environment_id", "name", unique=True, postgresql_where=text("listed")),)

    title: str | None = None
    agent_id: int = reference("agents")
    capability: str
    dataset_id: int = reference("datasets")
    evaluators: list[str] = json_field(list)
    mapping: dict[str, Any] | None = json_field()
    repeats: int = 1
    live_tools: bool = False
    require: dict[str, Any] | None = json_field()
    # False once its file no longer has it, which frees its name.
    listed: bool = True
    origin: str | None = None

    @classmethod
    def is_listed(cls) -> ColumnElement[bool]:
        return col(cls.listed) == true()

    @property
    def shown_name(self) -> str:
        """What its experiments and schedules call it. No listed eval's name can hold a bracket."""
        return self.name if self.listed else f"{self.name} (removed {self.id})"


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
    require: NotRequired[dict[str, Any] | None]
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
