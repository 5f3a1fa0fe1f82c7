"""What a generation proposed: reading its cases, accepting them into the dataset, and discarding them."""

from collections.abc import Sequence
from dataclasses import replace

from sqlmodel import col, select

from models.enums import ProposedCaseStatus
from models.schemas.base import Page, Paging
from models.schemas.datasets import ItemContent
from models.schemas.documents import AcceptedCases, CaseEdits, ProposedCaseView
from models.tables.datasets import Dataset
from models.tables.documents import Generation, ProposedCase
from services.core.caller import Caller, read_page
from services.core.database import Session
from services.core.errors import Conflict, Invalid, NotFound
from services.datasets import items
from services.documents import generations


async def list_cases(
    db: Session, generation: Generation, status: ProposedCaseStatus | None, paging: Paging
) -> Page[ProposedCaseView]:
    query = select(ProposedCase).filter_by(generation_id=generation.id, **({"status": status} if status else {}))
    rows, cursor = await read_page(db, query, ProposedCase.id, paging)
    return Page(items=[ProposedCaseView.model_validate(row) for row in rows], next=cursor)


async def find_case(db: Session, generation: Generation, case_id: int) -> ProposedCase:
    if case := await db.get(ProposedCase, (generation.id, case_id)):
        return case
    raise NotFound(f"Generation {generation.id} has no case {case_id}.")


async def _locked(caller: Caller, generation_id: int) -> tuple[Dataset, Generation]:
    """The dataset is locked first, as it is when it is deleted."""
    dataset_id = (await caller.get(Generation, generation_id)).dataset_id
    dataset = await caller.db.get_one(Dataset, dataset_id, with_for_update={"key_share": True}, populate_existing=True)
    if (generation := await generations.locked(caller.db, generation_id)) is None:
        raise NotFound(f"There is no generation with id {generation_id}.")
    return dataset, generation


async def _picked(
    db: Session, generation: Generation, ids: Sequence[int] | None, becoming: ProposedCaseStatus
) -> list[ProposedCase]:
    """Those of `ids` that are still proposed, or else all that are. One that is there already is left out."""
    query = select(ProposedCase).filter_by(generation_id=generation.id).order_by(col(ProposedCase.id))
    if ids is None:
        if generation.status == "running":
            raise Conflict(f"Generation {generation.id} is still writing. Wait for it, cancel it, or name the cases.")
        return list(await db.exec(query.filter_by(status="proposed")))
    found = {case.id: case for case in await db.exec(query.where(col(ProposedCase.id).in_(ids)))}
    for case_id in ids:
        if case_id not in found:
            raise Invalid(f"Generation {generation.id} has no case {case_id}, so nothing was {becoming}.", "ids")
        if (status := found[case_id].status) not in ("proposed", becoming):
            state = "is still being checked" if status == "checking" else f"was {status}"
            raise Conflict(f"Case {case_id} {state}, so nothing was {becoming}.")
    return [case for case in found.values() if case.status == "proposed"]


def _item(generation: Generation, case: ProposedCase, *, edited: bool) -> ItemContent:
    source = case.model_dump(include={"document", "page", "heading", "passage"}, exclude_none=True)
    metadata = {"written_by": "model", "model": generation.model, "answerable": case.answerable}
    metadata |= (dict(sorted(source.items())) if case.answerable else {}) | ({"edited": True} if edited else {})
    return replace(generations.item_of(case.question, case.answer, generation), metadata=metadata)


async def _add(
    db: Session, dataset: Dataset, generation: Generation, cases: Sequence[ProposedCase], *, edited: bool = False
) -> AcceptedCases:
    ids = await items.add_items(db, dataset, [_item(generation, case, edited=edited) for case in cases])
    for case, item_id in zip(cases, ids, strict=True):
        case.status, case.item_id = "accepted", item_id
    return AcceptedCases(added=len(ids), item_ids=list(ids))


async def accept(caller: Caller, generation_id: int, ids: Sequence[int] | None) -> AcceptedCases:
    """Adds all of them to the draft, or none."""
    dataset, generation = await _locked(caller, generation_id)
    return await _add(caller.db, dataset, generation, await _picked(caller.db, generation, ids, "accepted"))


async def accept_edited(caller: Caller, generation_id: int, case_id: int, edits: CaseEdits) -> AcceptedCases:
    dataset, generation = await _locked(caller, generation_id)
    case = await find_case(caller.db, generation, case_id)
    changes = {name: text for name, text in edits.model_dump(exclude_none=True).items() if text != getattr(case, name)}
    if changes and case.status == "accepted":
        raise Conflict(f"Case {case_id} is already item {case.item_id} of {dataset.name!r}. Edit that item.")
    picked = await _picked(caller.db, generation, [case_id], "accepted")
    case.sqlmodel_update(changes)
    return await _add(caller.db, dataset, generation, picked, edited=bool(changes))


async def discard(caller: Caller, generation_id: int, ids: Sequence[int] | None) -> Generation:
    _, generation = await _locked(caller, generation_id)
    for case in await _picked(caller.db, generation, ids, "discarded"):
        case.status = "discarded"
    return generation
