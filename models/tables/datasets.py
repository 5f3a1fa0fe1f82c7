"""Datasets and files. Every edit raises a dataset's revision, and a version is a name for one revision.

Files are kept in Postgres so that every worker and API process can reach them.
"""

from typing import Any

from sqlalchemy import BigInteger, Index, LargeBinary, UniqueConstraint, text
from sqlmodel import Field, SQLModel

from models.tables.base import Named, Owned, Record, counter, json_field, reference


class Dataset(Named, table=True):
    __tablename__ = "datasets"
    __table_args__ = (UniqueConstraint("environment_id", "name"),)

    item_schema: Any = json_field()
    revision: int = counter()
    items: int = counter()
    last_item_id: int = counter()
    # False for a dataset that another feature keeps for itself; the dataset routes never show it.
    listed: bool = True
    # The eval file that made it, if one did.
    origin: str | None = None


class DatasetVersion(Record, table=True):
    __tablename__ = "dataset_versions"
    __table_args__ = (UniqueConstraint("dataset_id", "number"), UniqueConstraint("dataset_id", "revision"))

    dataset_id: int = reference("datasets")
    number: int
    revision: int = counter()
    items: int = counter()


class Item(SQLModel, table=True):
    """An item as it read from revision `added_in` up to, but not in, `removed_in`. An edit keeps the `id`."""

    __tablename__ = "items"
    __table_args__ = (
        Index("ix_items_key", "dataset_id", "key", postgresql_where=text("key IS NOT NULL AND removed_in IS NULL")),
    )

    # No foreign key: checking it for each row would slow an import.
    dataset_id: int = Field(primary_key=True, sa_type=BigInteger)
    id: int = Field(primary_key=True, sa_type=BigInteger)
    added_in: int = Field(primary_key=True, sa_type=BigInteger)
    removed_in: int | None = Field(default=None, sa_type=BigInteger)
    # The user's own id for the item, as JSON text.
    key: str | None = json_field()
    origin: str | None = None
    input: Any = json_field()
    expected: Any = json_field()
    meta: Any = json_field()
    extras: dict[str, Any] | None = json_field()


class File(Owned, table=True):
    __tablename__ = "files"
    __table_args__ = (UniqueConstraint("environment_id", "sha256"),)

    sha256: str
    size: int = counter()
    # As it was first uploaded.
    filename: str


class FileChunk(SQLModel, table=True):
    __tablename__ = "file_chunks"

    file_id: int = Field(primary_key=True, foreign_key="files.id", ondelete="CASCADE", sa_type=BigInteger)
    number: int = Field(primary_key=True)
    data: bytes = Field(sa_type=LargeBinary)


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
