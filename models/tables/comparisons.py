"""What is worked out once about experiments that have ended, since those never change."""

from typing import Any

from sqlalchemy import BigInteger
from sqlmodel import Field, SQLModel

from models.tables.base import json_field


class StoredIndex(SQLModel, table=True):
    """See `services.experiments.indexes`."""

    __tablename__ = "experiment_indexes"

    experiment_id: str = Field(primary_key=True, foreign_key="experiments.id")
    rollups: list[str] = json_field(list)
    numbers: bytes


class GivenBaseline(SQLModel, table=True):
    """A baseline from a saved report, as an experiment was started with it."""

    __tablename__ = "given_baselines"

    # The experiment's `line`.
    line: int = Field(primary_key=True, sa_type=BigInteger, foreign_key="experiments.number", ondelete="CASCADE")
    content: dict[str, Any] = json_field(dict)


class StoredComparison(SQLModel, table=True):
    __tablename__ = "comparisons"

    experiment_id: str = Field(primary_key=True, foreign_key="experiments.id")
    baseline_id: str = Field(primary_key=True, foreign_key="experiments.id")
    figures: dict[str, Any] = json_field(dict)
