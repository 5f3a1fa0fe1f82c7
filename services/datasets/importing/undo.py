"""A dataset's past imports, and taking one back."""

from sqlmodel import col, select

from models.schemas.base import Page, Paging
from models.schemas.imports import ImportView, UndoneImport
from models.tables.base import now
from models.tables.datasets import Dataset
from models.tables.imports import DatasetImport
from services.core.caller import read_page
from services.core.database import Session, sql
from services.core.errors import Conflict, NotFound
from services.datasets import items

_WRITTEN = "SELECT id FROM items WHERE dataset_id = :dataset AND added_in > :before AND added_in <= :after ORDER BY id"


async def list_imports(db: Session, dataset: Dataset, paging: Paging) -> Page[ImportView]:
    query = select(DatasetImport).filter_by(dataset_id=dataset.id)
    rows, cursor = await read_page(db, query, DatasetImport.id, paging, newest_first=True)
    return Page(items=[ImportView.model_validate(row) for row in rows], next=cursor)


async def last_import(db: Session, dataset: Dataset) -> DatasetImport | None:
    """The newest that has not been undone."""
    query = select(DatasetImport).filter_by(dataset_id=dataset.id, undone_at=None)
    return (await db.exec(query.order_by(col(DatasetImport.id).desc()).limit(1))).first()


async def undo_import(db: Session, dataset: Dataset, import_id: int) -> UndoneImport:
    """Only items that still read as the import left them change. The dataset's row must be locked."""
    record = (await db.exec(select(DatasetImport).filter_by(dataset_id=dataset.id, id=import_id))).first()
    if record is None:
        raise NotFound(f"The dataset {dataset.name!r} has no import {import_id}.")
    if record.undone_at is not None:
        raise Conflict("That import has already been undone. To have its rows again, import the file again.")
    written = await sql(db, _WRITTEN, dataset=dataset.id, before=record.revision_before, after=record.revision_after)
    ids = list(written.scalars())
    removed = restored = 0
    for start in range(0, len(ids), items.CHUNK):
        untouched = await _untouched(db, dataset, record, ids[start : start + items.CHUNK])
        before = await items.items_at(db, dataset.id, record.revision_before, untouched)
        await items.replace_items(db, dataset, {item.id: item.content() for item in before})
        await items.remove_items(db, dataset, untouched - {item.id for item in before})
        restored, removed = restored + len(before), removed + len(untouched) - len(before)
    record.undone_at = now()
    return UndoneImport(removed=removed, restored=restored, kept=len(ids) - removed - restored)


async def _untouched(db: Session, dataset: Dataset, record: DatasetImport, ids: list[int]) -> set[int]:
    """By content, since undoing a later import gives an item its old content in a new row."""
    current = await items.items_by_id(db, dataset, ids)
    imported = await items.items_at(db, dataset.id, record.revision_after, current)
    return {item.id for item in imported if item._replace(added_in=0) == current[item.id]._replace(added_in=0)}
