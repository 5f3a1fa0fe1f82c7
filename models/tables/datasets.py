"""Datasets. Every edit raises the dataset's revision, and a version is a name for one revision."""

from typing import Any

from sqlalchemy import BigInteger, Index, UniqueConstraint, text
from sqlmodel import Field, SQLModel

from models.tables.base import Named, Record, counter, json_field, reference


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
