"""Cases from documents: a dataset's source documents, the generations that read them, and the proposed cases."""

from typing import Annotated

from fastapi import Query, Request

from api.auth import Member, Reader
from api.routes import RAW_BODY, Paged, PathId, make_router, received
from models.enums import ProposedCaseStatus
from models.schemas.base import Label, Page
from models.schemas.documents import (
    AcceptedCases,
    CaseEdits,
    CaseIds,
    GenerationEstimate,
    GenerationView,
    NewGeneration,
    ProposedCaseView,
    SourceDocumentView,
)
from models.tables.datasets import Dataset
from models.tables.documents import Generation
from services.documents import generations, proposals, sources

datasets_router = make_router("Cases from documents", "/datasets/{dataset}")


@datasets_router.post("/source-documents", status_code=201, openapi_extra=RAW_BODY)
async def add_source_document(
    caller: Member, dataset: str, request: Request, filename: Annotated[Label, Query()] = "file"
) -> SourceDocumentView:
    """Reads a PDF, Word, Markdown, HTML or text file, and keeps its text. It replaces the one of the same name."""
    await caller.find(Dataset, dataset)
    async with received(caller, request) as file:
        return await sources.add(caller, dataset, filename, file)


@datasets_router.get("/source-documents")
async def list_source_documents(caller: Reader, dataset: str, paging: Paged) -> Page[SourceDocumentView]:
    return await sources.list_documents(caller.db, await caller.find(Dataset, dataset), paging)


@datasets_router.delete("/source-documents/{document}", status_code=204)
async def remove_source_document(caller: Member, dataset: str, document: PathId) -> None:
    """Erases its text. Proposed cases and items keep the passages that they quote."""
    await sources.remove(caller.db, await caller.find(Dataset, dataset, locked=True), document)


@datasets_router.post("/generations/estimate")
async def estimate_generation(caller: Member, dataset: str, body: NewGeneration | None = None) -> GenerationEstimate:
    """What it would cost to have a model write cases. Starts nothing."""
    return await generations.estimate(caller, await caller.find(Dataset, dataset), body or NewGeneration())


@datasets_router.post("/generations", status_code=201)
async def start_generation(caller: Member, dataset: str, body: NewGeneration | None = None) -> GenerationView:
    """Has a registered model propose cases from the source documents. The dataset itself does not change."""
    found = await caller.find(Dataset, dataset, locked=True)
    return await generations.view(caller.db, await generations.start(caller, found, body or NewGeneration()))


@datasets_router.get("/generations")
async def list_generations(caller: Reader, dataset: str, paging: Paged) -> Page[GenerationView]:
    """Newest first."""
    return await generations.list_generations(caller.db, await caller.find(Dataset, dataset), paging)


router = make_router("Cases from documents", "/generations/{generation}")


@router.get("")
async def get_generation(
    caller: Reader, generation: PathId, wait: Annotated[float, Query(ge=0, le=3600)] = 0
) -> GenerationView:
    """`wait` waits for its end."""
    return await generations.view(caller.db, await generations.wait_for(caller, generation, wait))


@router.post("/cancel")
async def cancel_generation(caller: Member, generation: PathId) -> GenerationView:
    """No more calls are made. What was proposed so far stays."""
    found = await caller.get(Generation, generation)
    await generations.end(caller.db, found.id, "cancelled", "It was cancelled.")
    return await generations.view(caller.db, found)


@router.delete("", status_code=204)
async def delete_generation(caller: Member, generation: PathId) -> None:
    """Stops it, and erases its cases. The items that were accepted from it stay."""
    await caller.db.delete(await caller.get(Generation, generation))


@router.get("/cases")
async def list_proposed_cases(
    caller: Reader, generation: PathId, paging: Paged, status: ProposedCaseStatus | None = None
) -> Page[ProposedCaseView]:
    return await proposals.list_cases(caller.db, await caller.get(Generation, generation), status, paging)


@router.post("/accept")
async def accept_proposed_cases(caller: Member, generation: PathId, body: CaseIds | None = None) -> AcceptedCases:
    """Adds them to the dataset's draft, marked as model-written: all of them, or none."""
    return await proposals.accept(caller, generation, body.ids if body else None)


@router.post("/cases/{case}/accept")
async def accept_proposed_case(
    caller: Member, generation: PathId, case: PathId, body: CaseEdits | None = None
) -> AcceptedCases:
    """Adds one to the draft, with any edits."""
    return await proposals.accept_edited(caller, generation, case, body or CaseEdits())


@router.post("/discard")
async def discard_proposed_cases(caller: Member, generation: PathId, body: CaseIds | None = None) -> GenerationView:
    """They can no longer be accepted."""
    return await generations.view(caller.db, await proposals.discard(caller, generation, body.ids if body else None))
