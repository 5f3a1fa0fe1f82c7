"""Importing a file into a dataset: a preview, the import, and undoing it."""

import asyncio
from typing import Annotated, Any

from fastapi import Query, Request

from api.auth import Member, Reader
from api.routes import RAW_BODY, Paged, PathId, make_router, received
from models.schemas.base import Page
from models.schemas.imports import FileOptions, FilePreview, ImportOptions, ImportResult, ImportView, UndoneImport
from models.tables.datasets import Dataset
from services.datasets.importing import imports, undo
from services.datasets.importing.columns import parse_columns
from services.datasets.importing.reader import read_items

router = make_router("Datasets")


@router.post("/datasets/{dataset}/import", openapi_extra=RAW_BODY)
async def import_file(
    caller: Member, dataset: str, request: Request, options: Annotated[ImportOptions, Query()]
) -> ImportResult:
    """Adds all of a file's rows to the draft, or none. A row whose id the draft already has updates that item."""
    how = _how_to_read(options)
    await caller.find(Dataset, dataset)
    async with received(caller, request) as file:
        found = await caller.find(Dataset, dataset, locked=not options.preview)
        reading = read_items(file, options.filename, schema=found.item_schema, guess=options.strict, **how)
        work = imports.preview_import if options.preview else imports.import_items
        return await work(caller.db, found, reading, options)


@router.get("/datasets/{dataset}/imports")
async def list_imports(caller: Reader, dataset: str, paging: Paged) -> Page[ImportView]:
    """The imports that changed the draft, newest first."""
    return await undo.list_imports(caller.db, await caller.find(Dataset, dataset), paging)


@router.post("/datasets/{dataset}/imports/{import_id}/undo")
async def undo_import(caller: Member, dataset: str, import_id: PathId) -> UndoneImport:
    """Removes from the draft what it added, and restores what it updated. Items edited since then stay."""
    return await undo.undo_import(caller.db, await caller.find(Dataset, dataset, locked=True), import_id)


@router.post("/imports/preview", openapi_extra=RAW_BODY)
async def preview_file(caller: Member, request: Request, options: Annotated[FileOptions, Query()]) -> FilePreview:
    """Up to 1,000 of a file's rows as items, with the total. It needs no dataset and stores nothing."""
    how = _how_to_read(options)
    async with received(caller, request) as file:
        return await asyncio.to_thread(imports.preview_file, read_items(file, options.filename, guess=True, **how))


def _how_to_read(options: FileOptions) -> dict[str, Any]:
    return {"columns": parse_columns(options.columns), **options.for_reader()}
