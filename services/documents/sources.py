"""A dataset's source documents: the text that cases are written from."""

import asyncio
from collections.abc import Sequence
from typing import BinaryIO

from sqlalchemy.orm import defer
from sqlmodel import col, func, select
from sqlmodel.sql.expression import SelectOfScalar

from models.schemas.base import Page, Paging
from models.schemas.documents import MOST_DOCUMENTS, SourceDocumentView
from models.tables.base import now
from models.tables.datasets import Dataset
from models.tables.documents import Generation, SourceDocument
from scoring.documents.excerpts import Excerpt, Section, excerpts_of
from services.core.caller import Caller, read_page, save
from services.core.database import Session
from services.core.errors import Conflict, Invalid, NotFound
from services.documents import reader

MOST_CHARACTERS_AT_ONCE = 20_000_000


def _without_text(dataset_id: int) -> SelectOfScalar[SourceDocument]:
    return select(SourceDocument).filter_by(dataset_id=dataset_id).options(defer(SourceDocument.sections))  # type: ignore[arg-type]


async def add(caller: Caller, dataset_name: str, name: str, file: BinaryIO) -> SourceDocumentView:
    """It takes the place of the document of the same name."""
    db, sections = caller.db, await asyncio.to_thread(reader.read, file, name)
    dataset = await caller.find(Dataset, dataset_name, locked=True)
    earlier = (await db.exec(select(SourceDocument).filter_by(dataset_id=dataset.id, name=name))).first()
    if earlier and list(map(Section._make, earlier.sections)) == sections:
        earlier.used_at = now()
        return SourceDocumentView.model_validate(earlier)
    if earlier:
        await remove(db, dataset, earlier.id)
    if (await db.exec(select(func.count()).where(SourceDocument.dataset_id == dataset.id))).one() >= MOST_DOCUMENTS:
        raise Conflict(f"A dataset has at most {MOST_DOCUMENTS:,} source documents. Remove some first.")
    document = SourceDocument(
        dataset_id=dataset.id,
        name=name,
        sections=sections,
        characters=sum(len(section.text) for section in sections),
        pages=sections[-1].page,
        pages_without_text=sum(not section.text for section in sections),
    )
    return SourceDocumentView.model_validate(await save(db, document))


async def list_documents(db: Session, dataset: Dataset, paging: Paging) -> Page[SourceDocumentView]:
    # The text is not read, so its size does not shorten a page.
    rows, cursor = await read_page(
        db, _without_text(dataset.id), SourceDocument.id, Paging(paging.limit, paging.cursor)
    )
    return Page(items=[SourceDocumentView.model_validate(row) for row in rows], next=cursor)


async def running_generation(db: Session, dataset: Dataset) -> Generation | None:
    return (await db.exec(select(Generation).filter_by(dataset_id=dataset.id, status="running"))).first()


async def remove(db: Session, dataset: Dataset, document_id: int) -> None:
    """It needs the dataset's row locked, as the start of a generation does."""
    document = (await db.exec(_without_text(dataset.id).filter_by(id=document_id))).first()
    if document is None:
        raise NotFound(f"The dataset {dataset.name!r} has no source document {document_id}.")
    if (running := await running_generation(db, dataset)) and document.id in running.documents:
        raise Conflict(f"Generation {running.id} is reading {document.name}. Wait for it, or cancel it.")
    await db.delete(document)
    await db.flush()


async def chosen(db: Session, dataset: Dataset, ids: Sequence[int] | None) -> list[int]:
    """The ids of the documents that a request names, or of all."""
    query = select(SourceDocument.id, SourceDocument.characters).filter_by(dataset_id=dataset.id)
    sizes = dict((await db.exec(query)).all())
    wanted = sorted(set(ids or sizes))
    if not wanted:
        raise Invalid(f"The dataset {dataset.name!r} has no source documents. Add some first.", "documents")
    if missing := [each for each in wanted if each not in sizes]:
        raise Invalid(f"The dataset {dataset.name!r} has no source document {missing[0]}.", "documents")
    if sum(sizes[each] for each in wanted) > MOST_CHARACTERS_AT_ONCE:
        raise Invalid(f"The documents have more than {MOST_CHARACTERS_AT_ONCE:,} characters. Name fewer.", "documents")
    return wanted


async def excerpts(db: Session, ids: Sequence[int]) -> dict[int, list[Excerpt]]:
    """By the document's id."""
    query = select(SourceDocument.id, SourceDocument.name, SourceDocument.sections)
    rows = (await db.exec(query.where(col(SourceDocument.id).in_(ids)).order_by(col(SourceDocument.id)))).all()
    return await asyncio.to_thread(
        lambda: {each: excerpts_of(name, map(Section._make, sections)) for each, name, sections in rows}
    )
