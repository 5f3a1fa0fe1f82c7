"""Putting a file's items into a dataset's draft."""

import asyncio
from collections.abc import Iterator
from dataclasses import replace

from models import jsontext
from models.shapes.datasets import ItemContent
from models.shapes.imports import ImportResult, PreviewRow
from models.tables.datasets import Dataset
from services import items
from services.database import Session, sql
from services.importing.limits import MEGABYTE
from services.importing.previews import preview_rows
from services.importing.reading import Reading

PREVIEW_ROWS = 20
_BATCH_BYTES = 4 * MEGABYTE


async def import_items(db: Session, dataset: Dataset, reading: Reading, *, preview: bool = False) -> ImportResult:
    """Add the file's rows, or update those whose id the draft has. The dataset's row must be locked.

    A preview does the same and then undoes it, so it meets every refusal that the import would.
    """
    added = updated = 0
    shown: list[PreviewRow] = []
    had_items = dataset.items > 0
    batches = _batches(reading)
    async with db.begin_nested() as savepoint:
        while batch := await asyncio.to_thread(next, batches, None):
            known = await _ids_by_key(db, dataset, batch) if had_items else {}
            edits = {known[item.key]: item for item in batch if item.key in known}
            updated += await _update(db, dataset, edits, reading.unmentioned)
            added += len(await items.add_items(db, dataset, [item for item in batch if item.key not in known]))
            if preview and not shown:
                shown = preview_rows(batch[:PREVIEW_ROWS])
        if preview:
            await savepoint.rollback()
    await db.refresh(dataset)
    return ImportResult(
        **dict(reading.report()),
        imported=reading.total,
        added=added,
        updated=updated,
        unchanged=reading.total - added - updated,
        preview=preview,
        rows=shown,
    )


def _batches(reading: Reading) -> Iterator[list[ItemContent]]:
    batch: list[ItemContent] = []
    start = 0
    for item in reading:
        batch.append(item)
        if len(batch) == items.CHUNK or reading.size - start > _BATCH_BYTES:
            yield batch
            batch, start = [], reading.size
    if batch:
        yield batch


async def _ids_by_key(db: Session, dataset: Dataset, batch: list[ItemContent]) -> dict[str | None, int]:
    keys = [jsontext.dumps(item.key) for item in batch if item.key is not None]
    if not keys:
        return {}
    query = "SELECT key, id FROM items WHERE dataset_id = :dataset AND key = ANY(:keys) AND removed_in IS NULL"
    return {jsontext.stored(row.key): row.id for row in await sql(db, query, dataset=dataset.id, keys=keys)}


async def _update(db: Session, dataset: Dataset, edits: dict[int, ItemContent], unmentioned: set[str]) -> int:
    if not edits:
        return 0
    if unmentioned:
        current = await items.items_by_id(db, dataset, edits)
        edits = {at: _keeping(unmentioned, current[at].content(), item) for at, item in edits.items()}
    return await items.replace_items(db, dataset, edits)


def _keeping(fields: set[str], old: ItemContent, new: ItemContent) -> ItemContent:
    """A sheet with no column for a field must not erase it."""
    values = {name: getattr(old, name) for name in fields & {"expected", "metadata"}}
    kept = {name: value for name, value in old.extras.items() if name in fields or name in new.extras}
    return replace(new, **values, extras=kept | new.extras)
