"""Evaluators, the evals that tie them to an agent and a dataset, applied eval files, and schedules."""

from datetime import datetime
from typing import Any

from sqlalchemy import UniqueConstraint
from sqlmodel import Field

from models.tables.base import Named, Owned, json_field, now, reference


class Evaluator(Named, table=True):
    __tablename__ = "evaluators"
    __table_args__ = (UniqueConstraint("environment_id", "name"),)

    kind: str
    version: int = 1
    config: dict[str, Any] = json_field(dict)
    origin: str | None = None


class Eval(Named, table=True):
    __tablename__ = "evals"
    __table_args__ = (UniqueConstraint("environment_id", "name"),)

    title: str | None = None
    agent_id: int = reference("agents")
    capability: str
    dataset_id: int = reference("datasets")
    evaluators: list[str] = json_field(list)
    mapping: dict[str, Any] | None = json_field()
    repeats: int = 1
    live_tools: bool = False
    require: dict[str, Any] | None = json_field()
    # False once its file no longer has it.
    listed: bool = True
    origin: str | None = None


class Snapshot(Owned, table=True):
    """Experiments start from this, so that what someone else applies meanwhile cannot change what they test."""

    __tablename__ = "snapshots"
    __table_args__ = (UniqueConstraint("environment_id", "digest"),)

    digest: str
    applied_at: datetime = Field(default_factory=now)
    # It was not applied for some time, so it has lost its keys and starts nothing. Applying the file opens it again.
    closed: bool = False
    # Null on the main branch.
    branch: str | None = None
    version_id: int = reference("agent_versions")
    # The columns of the file's models, with their keys sealed.
    models: list[dict[str, Any]] = json_field(list)
    # Each is a `services.eval_files.apply.EvalPlan`.
    evals: list[dict[str, Any]] = json_field(list)
    # The ids of its conversation tests, and the revision of the agent's tests that holds them.
    test_ids: list[int] = json_field(list)
    test_revision: int = 0
    # By id, for the tests that only this branch has.
    test_names: dict[str, str] = json_field(dict)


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
    # Why its last turn started nothing.
    problem: str | None = json_field()
