"""From production runs to a dataset's items."""

from api.auth import Admin, Member, Reader
from api.exact import make_router
from api.params import Paged, PathId
from api.preconditions import edits
from models.shapes.base import Page
from models.shapes.collecting import CandidateView, CollectRuleView, ItemEdits, NewCollectRule, RunToAdd
from models.shapes.datasets import ItemView
from models.tables.datasets import Dataset
from services import collecting

router = make_router("Datasets", "/datasets/{dataset}")


@router.post("/runs", status_code=201)
async def add_run_to_dataset(caller: Member, dataset: str, body: RunToAdd) -> ItemView:
    """Copies a completed production run: its input, its output as the expected answer, and its decided holds."""
    return await collecting.add_run(caller, await caller.find(Dataset, dataset, locked=True), body)


@router.get("/collect-rule")
async def get_collect_rule(caller: Reader, dataset: str) -> CollectRuleView:
    return await collecting.get_rule(caller.db, await caller.find(Dataset, dataset))


@router.put("/collect-rule")
@edits(get_collect_rule, locks=Dataset)
async def set_collect_rule(caller: Admin, dataset: str, body: NewCollectRule) -> CollectRuleView:
    """Applies to the runs that end from now on."""
    return await collecting.set_rule(caller, await caller.find(Dataset, dataset, locked=True), body)


@router.delete("/collect-rule", status_code=204)
@edits(get_collect_rule, locks=Dataset)
async def remove_collect_rule(caller: Admin, dataset: str) -> None:
    await collecting.remove_rule(caller.db, await caller.find(Dataset, dataset))


@router.get("/candidates")
async def list_candidates(caller: Reader, dataset: str, paging: Paged) -> Page[CandidateView]:
    """The collected runs that wait to be accepted or rejected, oldest first."""
    return await collecting.list_candidates(caller.db, await caller.find(Dataset, dataset), paging)


@router.post("/candidates/{candidate}/accept")
async def accept_candidate(caller: Member, dataset: str, candidate: PathId, body: ItemEdits | None = None) -> ItemView:
    """Adds it to the draft, with any edits. One that does not fit the item schema stays a candidate."""
    found = await caller.find(Dataset, dataset, locked=True)
    return await collecting.accept(caller.db, found, candidate, body or ItemEdits())


@router.post("/candidates/{candidate}/reject", status_code=204)
async def reject_candidate(caller: Member, dataset: str, candidate: PathId) -> None:
    await collecting.reject(caller.db, await caller.find(Dataset, dataset, locked=True), candidate)
