"""What is worked out once about experiments that have ended, since those never change."""

from typing import Any

from sqlmodel import Field, SQLModel

from models.tables.base import json_field


class StoredIndex(SQLModel, table=True):
    """See `services.experiments.indexes`."""

    __tablename__ = "experiment_indexes"

    experiment_id: str = Field(primary_key=True, foreign_key="experiments.id")
    rollups: list[str] = json_field(list)
    numbers: bytes


class StoredComparison(SQLModel, table=True):
    __tablename__ = "comparisons"

    experiment_id: str = Field(primary_key=True, foreign_key="experiments.id")
    baseline_id: str = Field(primary_key=True, foreign_key="experiments.id")
    figures: dict[str, Any] = json_field(dict)
