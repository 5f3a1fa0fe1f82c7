"""Datasets: a draft that is edited in place, and published versions that never change."""

from collections.abc import AsyncIterator, Sequence

from sqlmodel import col, select

from models.schemas.base import Page, Paging
from models.schemas.datasets import DatasetVersionView, DatasetView, ItemView, NewDataset
from models.tables.datasets import Dataset, DatasetVersion
from scoring.json_schema import Schema
from scoring.search import Query
from services.core.caller import Caller, read_page, save
from services.core.database import Session, lock, transaction
from services.core.errors import Invalid, NotFound, checking
from services.datasets import items
from services.datasets.items import StoredItem


async def create_dataset(caller: Caller, request: NewDataset, origin: str | None = None) -> Dataset:
    if request.item_schema is not None:
        with checking("item_schema"):
            Schema(request.item_schema)
    return await caller.create(Dataset, request.name, item_schema=request.item_schema, origin=origin)


async def _latest_version(db: Session, dataset_id: int) -> DatasetVersion | None:
    query = select(DatasetVersion).where(DatasetVersion.dataset_id == dataset_id)
    return (await db.exec(query.order_by(col(DatasetVersion.number).desc()).limit(1))).first()


async def view(db: Session, dataset: Dataset) -> DatasetView:
    latest = await _latest_version(db, dataset.id)
    changed = dataset.revision != (latest.revision if latest else 0)
    return DatasetView(**dataset.model_dump(), version=latest.number if latest else None, changed=changed)


async def list_datasets(caller: Caller, paging: Paging, *, archived: bool = False) -> Page[DatasetView]:
    rows, cursor = await read_page(caller.db, caller.own(Dataset).filter_by(archived=archived), Dataset.id, paging)
    return Page(items=[await view(caller.db, dataset) for dataset in rows], next=cursor)


async def publish_revision(db: Session, dataset_id: int, revision: int) -> DatasetVersion:
    """The version that names this revision, made now if there is none."""
    await lock(db, f"publish {dataset_id}")
    query = select(DatasetVersion).where(DatasetVersion.dataset_id == dataset_id, DatasetVersion.revision == revision)
    if published := (await db.exec(query)).first():
        return published
    latest = await _latest_version(db, dataset_id)
    number, count = latest.number + 1 if latest else 1, await items.count_items(db, dataset_id, revision)
    return await save(db, DatasetVersion(dataset_id=dataset_id, number=number, revision=revision, items=count))


async def publish(db: Session, dataset: Dataset) -> DatasetVersionView:
    if not dataset.items:
        raise Invalid(f"The draft of {dataset.name!r} has no items to publish. Add or import some first.")
    return _version_view(await publish_revision(db, dataset.id, dataset.revision))


def _version_view(version: DatasetVersion) -> DatasetVersionView:
    return DatasetVersionView(version=version.number, items=version.items, created_at=version.created_at)


async def list_versions(db: Session, dataset: Dataset, paging: Paging) -> Page[DatasetVersionView]:
    query = select(DatasetVersion).where(DatasetVersion.dataset_id == dataset.id)
    rows, cursor = await read_page(db, query, DatasetVersion.number, paging)
    return Page(items=[_version_view(version) for version in rows], next=cursor)


async def revision_of(db: Session, dataset: Dataset, version: int | None) -> int:
    """The revision of a published version, or of the draft."""
    if version is None:
        return dataset.revision
    query = select(DatasetVersion).where(DatasetVersion.dataset_id == dataset.id, DatasetVersion.number == version)
    found = (await db.exec(query)).first()
    if found is None:
        raise NotFound(f"The dataset {dataset.name!r} has no version {version}.")
    return found.revision


async def list_items(
    db: Session,
    dataset: Dataset,
    version: int | None,
    paging: Paging,
    text: str | None = None,
    metadata: Sequence[str] = (),
) -> Page[ItemView]:
    """With `text` or `metadata`, only the items that match; see `scoring.search`."""
    revision, wanted = await revision_of(db, dataset, version), Query(text, metadata)
    page = (paging.cursor or 0, paging.limit, paging.most_bytes)
    if wanted:
        rows, more = await items.search_items(db, dataset.id, revision, wanted, *page)
    else:
        rows, more = await items.read_items(db, dataset.id, revision, *page)
    return Page(items=[row.view() for row in rows], next=str(rows[-1].id) if more else None)


async def export_lines(dataset_id: int, revision: int) -> AsyncIterator[str]:
    """JSONL, a chunk at a time. A revision never changes, so a slow reader need not hold a connection."""
    after = 0
    while True:
        async with transaction() as db:
            chunk, _ = await items.read_items(db, dataset_id, revision, after)
        if not chunk:
            return
        yield "".join(map(_export_line, chunk))
        after = chunk[-1].id


def _export_line(item: StoredItem) -> str:
    null = "null"
    fields = [f'"input":{item.input or null}', f'"expected":{item.expected or null}', f'"metadata":{item.meta or null}']
    if item.key:
        fields.append(f'"id":{item.key}')
    if item.extras:
        fields.append(item.extras[1:-1])
    return "{" + ",".join(fields) + "}\n"
