"""From production runs to dataset items."""

from typing import Any

from sqlalchemy import BigInteger, Index, UniqueConstraint, text
from sqlmodel import Field

from models.tables.base import Record, json_field, reference


class CollectRule(Record, table=True):
    __tablename__ = "collect_rules"

    dataset_id: int = reference("datasets", unique=True)
    agent_id: int = reference("agents", index=True)
    capability: str
    when: str
    to: str


class CollectedRun(Record, table=True):
    """A run that came to a dataset. The row outlives its item and its rejection, so the run never comes again."""

    __tablename__ = "collected_runs"
    __table_args__ = (
        UniqueConstraint("dataset_id", "run_id"),
        Index(None, "dataset_id", "id", postgresql_where=text("status = 'candidate'")),
    )

    dataset_id: int = reference("datasets")
    run_id: str
    # "candidate", "accepted" or "rejected".
    status: str
    item_id: int | None = Field(default=None, sa_type=BigInteger)
    # The item, for as long as it is a candidate.
    content: dict[str, Any] | None = json_field()
