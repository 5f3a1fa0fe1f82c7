"""Importing a file into a dataset."""

import asyncio
from typing import Annotated, Any

from fastapi import Query, Request

from api.auth import Member
from api.exact import make_router
from api.transfers import RAW_BODY, received
from models.shapes.imports import FileOptions, FilePreview, ImportOptions, ImportResult
from models.tables.datasets import Dataset
from services.importing import previews, storing
from services.importing.mapping import parse_columns
from services.importing.reading import read_items

router = make_router("Datasets")


@router.post("/datasets/{dataset}/import", openapi_extra=RAW_BODY)
async def import_file(
    caller: Member, dataset: str, request: Request, options: Annotated[ImportOptions, Query()]
) -> ImportResult:
    """Adds all of a file's rows to the draft, or none. A row whose id the draft already has updates that item."""
    how = _how_to_read(options)
    await caller.find(Dataset, dataset)
    async with received(caller, request) as file:
        found = await caller.find(Dataset, dataset, locked=True)
        reading = read_items(file, options.filename, schema=found.item_schema, **how)
        return await storing.import_items(caller.db, found, reading, preview=options.preview)


@router.post("/imports/preview", openapi_extra=RAW_BODY)
async def preview_file(caller: Member, request: Request, options: Annotated[FileOptions, Query()]) -> FilePreview:
    """Up to 1,000 of a file's rows as items, with the total. It needs no dataset and stores nothing."""
    how = _how_to_read(options)
    async with received(caller, request) as file:
        return await asyncio.to_thread(previews.preview_file, read_items(file, options.filename, guess=True, **how))


def _how_to_read(options: FileOptions) -> dict[str, Any]:
    return {"columns": parse_columns(options.columns), "sheet": options.sheet, "header": options.header}
