"""Files, known by their content and moved a chunk at a time."""

import asyncio
import hashlib
from collections.abc import AsyncIterator, Iterator
from typing import BinaryIO

from sqlmodel import select

from models.schemas.datasets import FileView, ItemContent, ItemView
from models.tables.datasets import Dataset, File
from services.core.caller import Caller, save
from services.core.database import Session, lock, sql, transaction
from services.core.errors import Invalid, NotFound
from services.datasets import items

PREFIX = "file_"
CHUNK_BYTES = 2**20


def view(file: File) -> FileView:
    return FileView(id=PREFIX + file.sha256, filename=file.filename, size=file.size, created_at=file.created_at)


async def store(caller: Caller, filename: str, content: BinaryIO) -> File:
    """Content that the environment already has is not stored again."""
    size = content.seek(0, 2)
    if not size:
        raise Invalid("The file is empty; send its content as the body (with curl, use --data-binary).")
    sha256 = await asyncio.to_thread(_sha256, content)
    await lock(caller.db, f"file {caller.environment_id} {sha256}")
    if known := (await caller.db.exec(caller.own(File).where(File.sha256 == sha256))).first():
        return known
    file = await save(
        caller.db, File(environment_id=caller.environment_id, sha256=sha256, size=size, filename=filename)
    )
    insert = "INSERT INTO file_chunks (file_id, number, data) VALUES (:file, :number, :data)"
    for number, data in enumerate(_chunks(content)):
        await sql(caller.db, insert, file=file.id, number=number, data=data)
    return file


def _chunks(content: BinaryIO) -> Iterator[bytes]:
    content.seek(0)
    return iter(lambda: content.read(CHUNK_BYTES), b"")


def _sha256(content: BinaryIO) -> str:
    digest = hashlib.sha256()
    for chunk in _chunks(content):
        digest.update(chunk)
    return digest.hexdigest()


async def find_file(db: Session, environment_id: int, file_id: str) -> File:
    query = select(File).filter_by(environment_id=environment_id, sha256=file_id.removeprefix(PREFIX))
    file = (await db.exec(query)).first()
    if file is None:
        raise NotFound(f"There is no file with id {file_id!r}.")
    return file


async def read_chunks(file: File) -> AsyncIterator[bytes]:
    """A file never changes, so a slow reader need not hold a connection."""
    query = "SELECT data FROM file_chunks WHERE file_id = :file AND number = :number"
    for number in range(-(-file.size // CHUNK_BYTES)):
        async with transaction() as db:
            data = (await sql(db, query, file=file.id, number=number)).scalar_one()
        yield data


async def add_document(caller: Caller, dataset_name: str, field: str, filename: str, content: BinaryIO) -> ItemView:
    """The item holds only the file's id, which is all that a judge ever sees of it."""
    file = await store(caller, filename, content)
    dataset = await caller.find(Dataset, dataset_name, locked=True)
    item = ItemContent({field: view(file).id}, metadata={"filename": filename})
    [item_id] = await items.add_items(caller.db, dataset, [item])
    return (await items.find_item(caller.db, dataset, item_id)).view()
