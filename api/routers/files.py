"""Files, and documents as a dataset's items."""

from typing import Annotated

from fastapi import Query, Request
from fastapi.responses import StreamingResponse

from api.auth import Admin, Member, Reader
from api.exact import make_router
from api.gateway_auth import CurrentAttempt
from api.params import Paged
from api.transfers import RAW_BODY, download, received
from models.shapes.base import Label, Page
from models.shapes.datasets import ItemView
from models.shapes.files import FileView
from models.tables.datasets import Dataset
from models.tables.files import File
from services import files
from services.caller import page_of

router = make_router("Files")

QueryLabel = Annotated[Label, Query()]


@router.post("/files", status_code=201, openapi_extra=RAW_BODY)
async def upload_file(caller: Member, request: Request, filename: QueryLabel = "file") -> FileView:
    """The same content always gets the same id, and is stored once."""
    async with received(caller, request) as content:
        return files.view(await files.store(caller, filename, content))


@router.get("/files")
async def list_files(caller: Reader, paging: Paged) -> Page[FileView]:
    return await page_of(caller, File, paging, files.view)


@router.get("/files/{file}")
async def get_file(caller: Reader, file: str) -> FileView:
    return files.view(await files.find_file(caller.db, caller.environment_id, file))


@router.get("/files/{file}/content", response_class=StreamingResponse)
async def download_file(caller: Reader, file: str) -> StreamingResponse:
    return download(await files.find_file(caller.db, caller.environment_id, file))


@router.get("/gateway/files/{file}", response_class=StreamingResponse)
async def fetch_file(attempt: CurrentAttempt, file: str) -> StreamingResponse:
    """For an agent, with the gateway's token."""
    return download(await files.find_file(attempt.db, attempt.environment_id, file))


@router.delete("/files/{file}", status_code=204)
async def remove_file(caller: Admin, file: str) -> None:
    """Items keep its id, and find it again if the same content is uploaded."""
    await caller.db.delete(await files.find_file(caller.db, caller.environment_id, file))


@router.post("/datasets/{dataset}/documents", status_code=201, openapi_extra=RAW_BODY)
async def add_document(
    caller: Member, dataset: str, request: Request, filename: QueryLabel = "file", field: QueryLabel = "file_id"
) -> ItemView:
    """Stores a file, and adds an item whose input holds its id under `field`."""
    await caller.find(Dataset, dataset)
    async with received(caller, request) as content:
        return await files.add_document(caller, dataset, field, filename, content)
