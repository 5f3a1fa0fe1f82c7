"""Datasets, their items and files, and collecting production runs into them."""

from typing import Annotated

from fastapi import Query, Request
from fastapi.responses import StreamingResponse

from api.auth import Admin, CurrentAttempt, Member, Reader
from api.catalog import Archived, add_catalog_routes
from api.routes import RAW_BODY, Paged, PathId, QueryId, Searched, WithMetadata, download, edits, make_router, received
from models.schemas.base import Label, Page
from models.schemas.datasets import (
    AddedItems,
    DatasetChange,
    DatasetVersionView,
    DatasetView,
    FileView,
    ItemChange,
    ItemIds,
    ItemView,
    NewDataset,
    NewItems,
    ProposedSchema,
    SchemaFit,
)
from models.schemas.production import CandidateView, CollectRuleView, ItemEdits, ItemSource, NewCollectRule, RunToAdd
from models.tables.datasets import Dataset, File
from services.core.caller import page_of
from services.core.errors import NotFound
from services.datasets import datasets, files, item_schemas, items
from services.experiments import expected_answers
from services.production import collection
from services.runs.ids import in_experiment

QueryLabel = Annotated[Label, Query()]

router = make_router("Datasets", "/datasets")


@router.post("", status_code=201)
async def create_dataset(caller: Member, body: NewDataset) -> DatasetView:
    return await datasets.view(caller.db, await datasets.create_dataset(caller, body))


@router.get("")
async def list_datasets(caller: Reader, paging: Paged, archived: Archived = False) -> Page[DatasetView]:
    return await datasets.list_datasets(caller, paging, archived=archived)


@router.get("/{dataset}")
async def get_dataset(caller: Reader, dataset: str) -> DatasetView:
    return await datasets.view(caller.db, await caller.find(Dataset, dataset))


add_catalog_routes(router, "/{dataset}", Dataset, get_dataset)


@router.patch("/{dataset}")
@edits(get_dataset, locks=Dataset)
async def change_dataset(caller: Member, dataset: str, body: DatasetChange) -> DatasetView:
    """An item schema is saved even if some items do not fit it; `GET /datasets/{dataset}/fit` lists those."""
    found = await caller.find(Dataset, dataset, locked=True)
    if "item_schema" in body.model_fields_set:
        item_schemas.set_schema(found, body.item_schema)
    return await datasets.view(caller.db, found)


@router.post("/{dataset}/items", status_code=201)
async def add_items(caller: Member, dataset: str, body: NewItems) -> AddedItems:
    """Adds all of them to the draft, or none."""
    found = await caller.find(Dataset, dataset, locked=True)
    return AddedItems(ids=list(await items.add_items(caller.db, found, [item.content() for item in body.items])))


@router.get("/{dataset}/items")
async def list_items(
    caller: Reader, dataset: str, paging: Paged, metadata: WithMetadata, version: QueryId = None, q: Searched = None
) -> Page[ItemView]:
    """The draft's items, or a published version's. `q` searches their ids, inputs, expected answers and metadata."""
    return await datasets.list_items(caller.db, await caller.find(Dataset, dataset), version, paging, q, metadata)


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


@router.post("/{dataset}/remove-items")
async def remove_items(caller: Member, dataset: str, body: ItemIds) -> DatasetView:
    """Removes all of them from the draft, or none. Published versions keep them."""
    found = await caller.find(Dataset, dataset, locked=True)
    await items.remove_listed(caller.db, found, body.ids)
    return await datasets.view(caller.db, found)


@router.get("/{dataset}/fit")
async def check_item_schema(caller: Reader, dataset: str, cursor: QueryId = None) -> SchemaFit:
    """Which items of the draft do not fit the item schema, and why."""
    return await item_schemas.check_fit(caller.db, await caller.find(Dataset, dataset), cursor or 0)


@router.get("/{dataset}/proposed-schema")
async def propose_item_schema(caller: Reader, dataset: str) -> ProposedSchema:
    """An item schema that all items of the draft fit. Nothing is saved."""
    return ProposedSchema(item_schema=await item_schemas.propose(caller.db, await caller.find(Dataset, dataset)))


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


files_router = make_router("Files")


@files_router.post("/files", status_code=201, openapi_extra=RAW_BODY)
async def upload_file(caller: Member, request: Request, filename: QueryLabel = "file") -> FileView:
    """The same content always gets the same id, and is stored once."""
    async with received(caller, request) as content:
        return files.view(await files.store(caller, filename, content))


@files_router.get("/files")
async def list_files(caller: Reader, paging: Paged) -> Page[FileView]:
    return await page_of(caller, File, paging, files.view)


@files_router.get("/files/{file}")
async def get_file(caller: Reader, file: str) -> FileView:
    return files.view(await files.find_file(caller.db, caller.environment_id, file))


@files_router.get("/files/{file}/content", response_class=StreamingResponse)
async def download_file(caller: Reader, file: str) -> StreamingResponse:
    return download(await files.find_file(caller.db, caller.environment_id, file))


@files_router.get("/gateway/files/{file}", response_class=StreamingResponse)
async def fetch_file(attempt: CurrentAttempt, file: str) -> StreamingResponse:
    """For an agent, with the gateway's token."""
    return download(await files.find_file(attempt.db, attempt.environment_id, file))


@files_router.delete("/files/{file}", status_code=204)
async def remove_file(caller: Admin, file: str) -> None:
    """Items keep its id, and find it again if the same content is uploaded."""
    await caller.db.delete(await files.find_file(caller.db, caller.environment_id, file))


@files_router.post("/datasets/{dataset}/documents", status_code=201, openapi_extra=RAW_BODY)
async def add_document(
    caller: Member, dataset: str, request: Request, filename: QueryLabel = "file", field: QueryLabel = "file_id"
) -> ItemView:
    """Stores a file, and adds an item whose input holds its id under `field`."""
    await caller.find(Dataset, dataset)
    async with received(caller, request) as content:
        return await files.add_document(caller, dataset, field, filename, content)


collection_router = make_router("Datasets", "/datasets/{dataset}")


@collection_router.post("/runs", status_code=201)
async def add_run_to_dataset(caller: Member, dataset: str, body: RunToAdd) -> ItemView:
    """Copies an ended run, production's or an eval's: its input, and its output as the expected answer."""
    found = await caller.find(Dataset, dataset, locked=True)
    if place := in_experiment(body.run):
        return await collection.add_content(
            caller.db, found, body, await expected_answers.item_from_run(caller, *place)
        )
    return await collection.add_run(caller, found, body)


@collection_router.get("/items/{item}/source")
async def get_item_source(caller: Reader, dataset: str, item: PathId) -> ItemSource:
    """The run that an item was made from. Answers 404 if there is none."""
    if source := await collection.source_of_item(caller.db, await caller.find(Dataset, dataset), item):
        return source
    raise NotFound(f"Item {item} was not made from a run.")


@collection_router.get("/collect-rule")
async def get_collect_rule(caller: Reader, dataset: str) -> CollectRuleView:
    return await collection.get_rule(caller.db, await caller.find(Dataset, dataset))


@collection_router.put("/collect-rule")
@edits(get_collect_rule, locks=Dataset)
async def set_collect_rule(caller: Admin, dataset: str, body: NewCollectRule) -> CollectRuleView:
    """Applies to the runs that end from now on."""
    return await collection.set_rule(caller, await caller.find(Dataset, dataset, locked=True), body)


@collection_router.delete("/collect-rule", status_code=204)
@edits(get_collect_rule, locks=Dataset)
async def remove_collect_rule(caller: Admin, dataset: str) -> None:
    await collection.remove_rule(caller.db, await caller.find(Dataset, dataset))


@collection_router.get("/candidates")
async def list_candidates(caller: Reader, dataset: str, paging: Paged) -> Page[CandidateView]:
    """The collected runs that wait to be accepted or rejected, oldest first."""
    return await collection.list_candidates(caller.db, await caller.find(Dataset, dataset), paging)


@collection_router.post("/candidates/{candidate}/accept")
async def accept_candidate(caller: Member, dataset: str, candidate: PathId, body: ItemEdits | None = None) -> ItemView:
    """Adds it to the draft, with any edits. One that does not fit the item schema stays a candidate."""
    found = await caller.find(Dataset, dataset, locked=True)
    return await collection.accept(caller.db, found, candidate, body or ItemEdits())


@collection_router.post("/candidates/{candidate}/reject", status_code=204)
async def reject_candidate(caller: Member, dataset: str, candidate: PathId) -> None:
    await collection.reject(caller.db, await caller.find(Dataset, dataset, locked=True), candidate)
