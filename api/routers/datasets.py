"""Datasets and their items."""

from fastapi.responses import StreamingResponse

from api.auth import Member, Reader
from api.exact import make_router
from api.params import Paged, PathId, QueryId
from api.preconditions import edits
from models.shapes.base import Page
from models.shapes.datasets import (
    AddedItems,
    DatasetChange,
    DatasetVersionView,
    DatasetView,
    ItemChange,
    ItemView,
    NewDataset,
    NewItems,
)
from models.tables.datasets import Dataset
from services import datasets, items

router = make_router("Datasets", "/datasets")


@router.post("", status_code=201)
async def create_dataset(caller: Member, body: NewDataset) -> DatasetView:
    return await datasets.view(caller.db, await datasets.create_dataset(caller, body))


@router.get("")
async def list_datasets(caller: Reader, paging: Paged) -> Page[DatasetView]:
    return await datasets.list_datasets(caller, paging)


@router.get("/{dataset}")
async def get_dataset(caller: Reader, dataset: str) -> DatasetView:
    return await datasets.view(caller.db, await caller.find(Dataset, dataset))


@router.patch("/{dataset}")
@edits(get_dataset, locks=Dataset)
async def change_dataset(caller: Member, dataset: str, body: DatasetChange) -> DatasetView:
    found = await caller.find(Dataset, dataset, locked=True)
    if "item_schema" in body.model_fields_set:
        await datasets.set_item_schema(caller.db, found, body.item_schema)
    return await datasets.view(caller.db, found)


@router.post("/{dataset}/items", status_code=201)
async def add_items(caller: Member, dataset: str, body: NewItems) -> AddedItems:
    """Adds all of them to the draft, or none."""
    found = await caller.find(Dataset, dataset, locked=True)
    return AddedItems(ids=list(await items.add_items(caller.db, found, [item.content() for item in body.items])))


@router.get("/{dataset}/items")
async def list_items(caller: Reader, dataset: str, paging: Paged, version: QueryId = None) -> Page[ItemView]:
    """The draft's items, or a published version's."""
    return await datasets.list_items(caller.db, await caller.find(Dataset, dataset), version, paging)


@router.get("/{dataset}/items/{item}")
async def get_item(caller: Reader, dataset: str, item: PathId) -> ItemView:
    return (await items.find_item(caller.db, await caller.find(Dataset, dataset), item)).view()


@router.patch("/{dataset}/items/{item}")
@edits(get_item, locks=Dataset)
async def change_item(caller: Member, dataset: str, item: PathId, body: ItemChange) -> ItemView:
    return await items.change_item(caller.db, await caller.find(Dataset, dataset, locked=True), item, body)


@router.delete("/{dataset}/items/{item}", status_code=204)
@edits(get_item, locks=Dataset)
async def remove_item(caller: Member, dataset: str, item: PathId) -> None:
    """Removes it from the draft. Published versions keep it."""
    found = await caller.find(Dataset, dataset, locked=True)
    await items.remove_items(caller.db, found, [(await items.find_item(caller.db, found, item)).id])


@router.post("/{dataset}/publish")
async def publish(caller: Member, dataset: str) -> DatasetVersionView:
    """Freezes the draft as the next version. An unchanged draft gives the latest version back."""
    return await datasets.publish(caller.db, await caller.find(Dataset, dataset))


@router.get("/{dataset}/versions")
async def list_dataset_versions(caller: Reader, dataset: str, paging: Paged) -> Page[DatasetVersionView]:
    return await datasets.list_versions(caller.db, await caller.find(Dataset, dataset), paging)


@router.get("/{dataset}/export", response_class=StreamingResponse)
async def export(caller: Reader, dataset: str, version: QueryId = None) -> StreamingResponse:
    """The draft or a published version, as JSONL."""
    found = await caller.find(Dataset, dataset)
    lines = datasets.export_lines(found.id, await datasets.revision_of(caller.db, found, version))
    return StreamingResponse(lines, media_type="application/x-ndjson")
