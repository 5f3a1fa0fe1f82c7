"""An uploaded file: a plan of what it would do to a dataset's draft, and carrying that out."""

import asyncio
import tempfile
from collections.abc import AsyncIterable, AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, field, replace
from typing import BinaryIO

from models import jsontext
from models.schemas.datasets import ItemContent
from models.schemas.imports import FilePreview, ImportOptions, ImportResult, PreviewRow, Replacement
from models.tables.datasets import Dataset
from models.tables.imports import DatasetImport
from scoring.json_schema import Schema
from services.core.caller import save
from services.core.database import Session, sql
from services.core.errors import DomainError
from services.datasets import items
from services.datasets.importing import problems, questions
from services.datasets.importing.problems import MEGABYTE
from services.datasets.importing.reader import Reading
from services.datasets.items import StoredItem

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


@contextmanager
def _with_report(reading: Reading) -> Iterator[None]:
    """A preview's refusal has what was found so far, since another sheet, header or mapping may be the cure."""
    try:
        yield
    except DomainError as error:
        error.more["file"] = reading.report()
        raise


def preview_file(reading: Reading, limit: int = MAX_ROWS) -> FilePreview:
    """Reads to the end, so that the total is right and a bad line further down shows now."""
    with _with_report(reading):
        rows = [_row(item) for item in reading if reading.total <= limit and reading.size <= _MAX_BYTES]
    return FilePreview(**dict(reading.report()), total=reading.total, rows=rows)


def _row(item: ItemContent) -> PreviewRow:
    values = {"input": item.input, "expected": item.expected, "metadata": item.metadata, "extras": item.extras}
    return PreviewRow(line=item.line, id=item.key, **values)


@dataclass(slots=True)
class Changes:
    """What one batch of rows does to the draft."""

    added: list[ItemContent] = field(default_factory=list)
    updated: dict[int, ItemContent] = field(default_factory=dict)

    async def store(self, db: Session, dataset: Dataset, origin: str | None = None) -> None:
        if self.updated:
            await items.replace_items(db, dataset, self.updated)
        await items.add_items(db, dataset, self.added, origin)


class Plan:
    """Works out what a file changes, a batch at a time, and writes nothing. A preview and an import both follow it."""

    def __init__(self, db: Session, dataset: Dataset, reading: Reading, options: ImportOptions) -> None:
        self._db, self._dataset, self._reading, self._options = db, dataset, reading, options
        self._added = self._updated = self._duplicates = 0
        # The rows that have the id and the input of an item. With none, the file's ids may only happen to match.
        self._same_inputs = 0
        self._rows: list[PreviewRow] = []
        self._replacements: list[Replacement] = []
        # The cases so far. None where nobody asked for duplicates, since finding them reads the whole draft.
        self._seen: set[int] | None = set() if options.preview or options.skip_duplicates else None

    async def changes(self) -> AsyncIterator[Changes]:
        had_items = self._dataset.items > 0
        if self._seen is not None:
            async for chunk in items.item_chunks(self._db, self._dataset.id, self._dataset.revision):
                self._seen.update(hash((item.input, item.expected)) for item in chunk)
        batches = batches_of(self._reading)
        while batch := await asyncio.to_thread(next, batches, None):
            known = await _items_by_key(self._db, self._dataset, batch) if had_items else {}
            yield await asyncio.to_thread(self._sort, batch, known)

    def _sort(self, batch: list[ItemContent], known: dict[str | None, StoredItem]) -> Changes:
        changes = Changes()
        for item in batch:
            if item.key in known:
                self._update(changes, known[item.key], item)
            elif not (self._seen is not None and self._is_repeated(item, self._seen) and self._options.skip_duplicates):
                changes.added.append(item)
        self._added += len(changes.added)
        self._updated += len(changes.updated)
        if self._options.preview:
            self._rows += map(_row, batch[: PREVIEW_ROWS - len(self._rows)])
        return changes

    def _update(self, changes: Changes, old: StoredItem, item: ItemContent) -> None:
        if self._reading.unmentioned:
            item = _keeping(self._reading.unmentioned, old.content(), item)
        self._same_inputs += old.input == jsontext.to_store(item.input)
        if items.differs(old, item):
            changes.updated[old.id] = item
            if self._options.preview and len(self._replacements) < PREVIEW_ROWS:
                self._replacements.append(Replacement(before=_row(old.content()), after=_row(item)))

    def _is_repeated(self, item: ItemContent, seen: set[int]) -> bool:
        case = hash((jsontext.to_store(item.input), jsontext.to_store(item.expected)))
        is_repeated = case in seen
        seen.add(case)
        self._duplicates += is_repeated
        return is_repeated

    def result(self) -> ImportResult:
        """Once all of `changes` has been read."""
        report = self._reading.report()
        if self._updated and not (self._same_inputs or self._options.replace):
            report.questions.append(questions.about_replacing(self._updated))
        imported = self._reading.total - (self._duplicates if self._options.skip_duplicates else 0)
        return ImportResult(
            **dict(report),
            id=None,
            imported=imported,
            added=self._added,
            updated=self._updated,
            unchanged=imported - self._added - self._updated,
            duplicates=None if self._seen is None else self._duplicates,
            preview=self._options.preview,
            rows=self._rows,
            replacements=self._replacements,
        )


async def preview_import(db: Session, dataset: Dataset, reading: Reading, options: ImportOptions) -> ImportResult:
    """Checks each item as storing it would, so it refuses every row that the import would."""
    plan = Plan(db, dataset, reading, options)
    schema = None if dataset.item_schema is None else Schema(dataset.item_schema)
    with _with_report(reading):
        async for changes in plan.changes():
            await asyncio.to_thread(_check, changes, schema)
    return plan.result()


def _check(changes: Changes, schema: Schema | None) -> None:
    for item in (*changes.updated.values(), *changes.added):
        items.checked(item, schema)


async def import_items(db: Session, dataset: Dataset, reading: Reading, options: ImportOptions) -> ImportResult:
    """Add the file's rows, or update those whose id the draft has. The dataset's row must be locked."""
    plan, revision = Plan(db, dataset, reading, options), dataset.revision
    async for changes in plan.changes():
        await changes.store(db, dataset)
    result = plan.result()
    questions.refuse_open(result, strict=options.strict)
    if dataset.revision != revision:
        record = DatasetImport(
            dataset_id=dataset.id,
            filename="".join(filter(str.isprintable, options.filename)),
            revision_before=revision,
            revision_after=dataset.revision,
            added=result.added,
            updated=result.updated,
        )
        result.id = (await save(db, record)).id
    return result


def batches_of(reading: Reading) -> Iterator[list[ItemContent]]:
    batch: list[ItemContent] = []
    start = 0
    for item in reading:
        batch.append(item)
        if len(batch) == items.CHUNK or reading.size - start > _BATCH_BYTES:
            yield batch
            batch, start = [], reading.size
    if batch:
        yield batch


async def _items_by_key(db: Session, dataset: Dataset, batch: list[ItemContent]) -> dict[str | None, StoredItem]:
    keys = [jsontext.dumps(item.key) for item in batch if item.key is not None]
    if not keys:
        return {}
    query = "SELECT id FROM items WHERE dataset_id = :dataset AND key = ANY(:keys) AND removed_in IS NULL"
    ids = list((await sql(db, query, dataset=dataset.id, keys=keys)).scalars())
    return {jsontext.stored(item.key): item for item in (await items.items_by_id(db, dataset, ids)).values()}


def _keeping(fields: set[str], old: ItemContent, new: ItemContent) -> ItemContent:
    """A sheet with no column for a field must not erase it."""
    values = {name: getattr(old, name) for name in fields & {"expected", "metadata"}}
    kept = {name: value for name, value in old.extras.items() if name in fields or name in new.extras}
    return replace(new, **values, extras=kept | new.extras)
