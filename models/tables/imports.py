"""The record of an import, from which it can be undone."""

from datetime import datetime

from models.tables.base import Record, counter, reference


class DatasetImport(Record, table=True):
    """It made all of its dataset's revisions after `revision_before`, up to and with `revision_after`."""

    __tablename__ = "dataset_imports"

    dataset_id: int = reference("datasets", index=True, ondelete="CASCADE")
    filename: str
    revision_before: int = counter()
    revision_after: int = counter()
    added: int = counter()
    updated: int = counter()
    undone_at: datetime | None = None
