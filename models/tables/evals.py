"""Evaluators, and the evals that tie them to an agent and a dataset."""

from typing import Any

from sqlalchemy import UniqueConstraint

from models.tables.base import Named, json_field, reference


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
