"""An uploaded file: previewing its first items, and putting them all into a dataset's draft."""

import asyncio
import tempfile
from collections.abc import AsyncIterable, AsyncIterator, Iterable, Iterator
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import BinaryIO

from models import jsontext
from models.schemas.datasets import FilePreview, ImportResult, ItemContent, PreviewRow
from models.tables.datasets import Dataset
from services.core.database import Session, sql
from services.datasets import items
from services.datasets.importing import problems
from services.datasets.importing.problems import MEGABYTE
from services.datasets.importing.reader import Reading

MAX_ROWS = 1_000
_MAX_BYTES = 16 * MEGABYTE
PREVIEW_ROWS = 20
_BATCH_BYTES = 4 * MEGABYTE


@asynccontextmanager
async def spooled(body: AsyncIterable[bytes], stated_size: int) -> AsyncIterator[BinaryIO]:
    """A file that states too large a size is refused before any of it is received."""
    problems.check_file_size(stated_size)
    with tempfile.TemporaryFile() as file:
        async for chunk in body:
            problems.check_file_size(file.tell() + len(chunk))
            await asyncio.to_thread(file.write, chunk)
        yield file


def preview_file(reading: Reading, limit: int = MAX_ROWS) -> FilePreview:
    """Reads to the end, so that the total is right and a bad line further down shows now."""
    rows = preview_rows(item for item in reading if reading.total <= limit and reading.size <= _MAX_BYTES)
    return FilePreview(**dict(reading.report()), total=reading.total, rows=rows)


def preview_rows(items: Iterable[ItemContent]) -> list[PreviewRow]:
    return [
        PreviewRow(
            line=item.line,
            id=item.key,
            input=item.input,
            expected=item.expected,
            metadata=item.metadata,
            extras=item.extras,
        )
        for item in items
    ]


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
