"""A generation: the cases that a model wrote from documents, to accept or discard."""

from fastapi import Response

from models.enums import ProposedCaseStatus
from models.tables.documents import Generation
from services.documents import generations, proposals
from web.visits import PathId, QueryId, Visit, page_router

router = page_router("/generations")


@router.get("/{generation_id}")
async def generation_page(
    visit: Visit, generation_id: PathId, status: ProposedCaseStatus = "proposed", case: QueryId = None
) -> Response:
    db, generation = visit.caller.db, await visit.caller.get(Generation, generation_id)
    return visit.render(
        "datasets/generation.html",
        generation=await generations.view(db, generation),
        shown=status,
        page=await proposals.list_cases(db, generation, status, visit.paging),
        opened=await proposals.find_case(db, generation, case) if case else None,
    )
