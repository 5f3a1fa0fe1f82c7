"""Datasets and files. Every edit raises a dataset's revision, and a version is a name for one revision.

Files are kept in Postgres so that every worker and API process can reach them.
"""

from typing import Any, ClassVar

from sqlalchemy import BigInteger, ColumnElement, Index, LargeBinary, UniqueConstraint, text
from sqlmodel import Field, SQLModel, col

from models.enums import CollectedStatus, CollectTo, CollectWhen, DatasetPurpose
from models.tables.base import FileEntry, Owned, Record, check, counter, json_field, one_of, reference


class Dataset(FileEntry, table=True):
    """A user's dataset or, by its `purpose`, the items that another feature runs experiments on."""

    __tablename__ = "datasets"
    __table_args__ = (
        Index(None, "environment_id", "name", unique=True, postgresql_where=text("purpose = 'user'")),
        Index(None, "agent_id", unique=True, postgresql_where=text("purpose = 'tests'")),
        Index(None, "environment_id", "origin", "name", unique=True, postgresql_where=text("purpose = 'branch_cases'")),
        check("ck_datasets_agent", "(agent_id IS NOT NULL) = (purpose IN ('tests', 'branch_tests'))"),
    )

    keeps_names: ClassVar[bool] = False

    # Only a user's dataset and a branch's cases have a name.
    name: str = ""
    purpose: DatasetPurpose = one_of(DatasetPurpose, default="user")
    # The agent whose tests it holds.
    agent_id: int | None = reference("agents", default=None)
    item_schema: Any = json_field()
    revision: int = counter()
    items: int = counter()
    last_item_id: int = counter()

    @classmethod
    def is_listed(cls) -> ColumnElement[bool]:
        return (col(cls.purpose) == "user") & ~col(cls.deleted)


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
    when: CollectWhen = one_of(CollectWhen)
    # For a low score or bad feedback: the one score that counts, and the value below which any is low.
    score: str | None = json_field()
    below: float | None = None
    to: CollectTo = one_of(CollectTo)


class CollectedRun(Record, table=True):
    """A run that came to a dataset. The row outlives its item and its rejection, so the run never comes again."""

    __tablename__ = "collected_runs"
    __table_args__ = (
        UniqueConstraint("dataset_id", "run_id"),
        Index(None, "run_id"),
        Index(None, "dataset_id", "item_id"),
        Index(None, "dataset_id", "id", postgresql_where=text("status = 'candidate'")),
    )

    dataset_id: int = reference("datasets")
    run_id: str
    status: CollectedStatus = one_of(CollectedStatus)
    item_id: int | None = Field(default=None, sa_type=BigInteger)
    # The item, for as long as it is a candidate.
    content: dict[str, Any] | None = json_field()
