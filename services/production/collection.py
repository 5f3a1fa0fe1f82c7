"""Turning runs into a dataset's items: by hand, or by the dataset's collect rule."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

from sqlmodel import and_, col, delete, select

from models.schemas.base import Page, Paging
from models.schemas.datasets import ItemContent, ItemView
from models.schemas.production import CandidateView, CollectRuleView, ItemEdits, ItemSource, NewCollectRule, RunToAdd
from models.tables.agents import Agent
from models.tables.datasets import CollectedRun, CollectRule, Dataset, Item
from models.tables.production import UNFINISHED, ProductionRun
from scoring.json_schema import Schema
from services.agents import versions
from services.core import held_out
from services.core.caller import Caller, read_page
from services.core.database import Session
from services.core.errors import Conflict, Invalid, NotFound
from services.datasets import items
from services.production import runs
from services.production.runs import answer_of, calls_of, redacted_content


async def why_not(db: Session, run: ProductionRun) -> str | None:
    """Why a person cannot add this run to a dataset."""
    if run.status in UNFINISHED:
        return f"Only a run that has ended can be added; this one's status is {run.status}."
    if run.conversation_deleted:
        return "Its conversation was deleted, which erased its content."
    if run.session is not None and await held_out.session_is_held_out(db, run.agent_id, run.session):
        return "A held-out test was saved from its session, and a builder could read the item."
    return None


async def _contents(db: Session, runs: Sequence[ProductionRun]) -> list[ItemContent]:
    calls, contents = await calls_of(db, (run.id for run in runs)), []
    for run in runs:
        extras = {"recorded_holds": run.holds, "tools": _script(calls.get(run.id, []))}
        given = {name: value for name, value in extras.items() if value}
        content = redacted_content(run)
        answer = content["output"] if run.status == "completed" else None
        contents.append(ItemContent(content["input"], answer, {"run": run.id}, extras=given))
    return contents


def _script(calls: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """The answers of the gateway's tools that an experiment would refuse to run."""
    script = []
    for call in calls:
        if call.get("source") == "live" and not call["read_only"]:
            asked = call.get("asked", call["arguments"])
            script.append({"name": call["name"], "when": asked if isinstance(asked, dict) else None, **answer_of(call)})
    return script


def _edited(content: ItemContent, edits: ItemEdits) -> ItemContent:
    given = edits.model_fields_set & ItemEdits.model_fields.keys()
    return replace(content, **{name: getattr(edits, name) for name in given})


async def add_run(caller: Caller, dataset: Dataset, request: RunToAdd) -> ItemView:
    """The dataset's row must be locked, here and wherever a candidate is decided."""
    db, run = caller.db, await runs.find_run(caller, request.run, field="run")
    if reason := await why_not(db, run):
        raise Invalid(reason, "run")
    if run.source == "trace" and run.input is None and "input" not in request.model_fields_set:
        raise Invalid("Its trace holds no input: give one here, or have the instrumentation record content.", "input")
    [content] = await _contents(db, [run])
    return await add_content(db, dataset, request, content)


async def add_content(db: Session, dataset: Dataset, request: RunToAdd, content: ItemContent) -> ItemView:
    """Add what a run of either kind held, with the request's edits, and remember the run."""
    earlier = (await db.exec(select(CollectedRun).filter_by(dataset_id=dataset.id, run_id=request.run))).first()
    if earlier and earlier.item_id and await items.items_by_id(db, dataset, [earlier.item_id]):
        raise Conflict(f"The draft already has this run, as item {earlier.item_id}.", "run")
    record = earlier or CollectedRun(dataset_id=dataset.id, run_id=request.run, status="accepted")
    return await _take_in(db, dataset, record, _edited(content, request))


async def items_of_run(caller: Caller, run_id: str) -> list[ItemSource]:
    query = caller.own(Dataset).join(CollectedRun).where(CollectedRun.run_id == run_id).order_by(col(Dataset.id))
    in_draft = and_(Item.dataset_id == Dataset.id, Item.id == CollectedRun.item_id, col(Item.removed_in).is_(None))
    pairs = query.join(Item, in_draft).with_only_columns(col(Dataset.name), col(Item.id))
    found = await (await caller.db.connection()).execute(pairs)
    return [ItemSource(dataset=name, item=item_id, run=run_id) for name, item_id in found]


async def source_of_item(db: Session, dataset: Dataset, item_id: int) -> ItemSource | None:
    run_id = (await db.exec(select(CollectedRun.run_id).filter_by(dataset_id=dataset.id, item_id=item_id))).first()
    return ItemSource(dataset=dataset.name, item=item_id, run=run_id) if run_id else None


async def _take_in(db: Session, dataset: Dataset, record: CollectedRun, content: ItemContent) -> ItemView:
    [item_id] = await items.add_items(db, dataset, [content])
    record.status, record.item_id, record.content = "accepted", item_id, None
    db.add(record)
    return (await items.find_item(db, dataset, item_id)).view()


async def set_rule(caller: Caller, dataset: Dataset, request: NewCollectRule) -> CollectRuleView:
    agent = await caller.find(Agent, request.agent, field="agent")
    # An agent that only reports its runs has no version to hold the name against.
    if agent.live is not None:
        versions.capability_of(await versions.find_version(caller.db, agent, agent.live), request.capability)
    await remove_rule(caller.db, dataset)
    caller.db.add(CollectRule(dataset_id=dataset.id, agent_id=agent.id, **request.model_dump(exclude={"agent"})))
    return CollectRuleView.model_validate(request)


async def get_rule(db: Session, dataset: Dataset) -> CollectRuleView:
    rule = (await db.exec(select(CollectRule).where(CollectRule.dataset_id == dataset.id))).first()
    if rule is None:
        raise NotFound(f"The dataset {dataset.name!r} has no collect rule.")
    return CollectRuleView(**rule.model_dump(), agent=(await db.get_one(Agent, rule.agent_id)).name)


async def remove_rule(db: Session, dataset: Dataset) -> None:
    await db.exec(delete(CollectRule).where(col(CollectRule.dataset_id) == dataset.id))


async def collect(db: Session, runs: Sequence[ProductionRun]) -> None:
    """Apply every rule to runs that have just ended. A failure, or one turn of a session, needs a person to add it."""
    decided = [run for run in runs if run.holds and run.status == "completed" and run.session is None]
    if not decided:
        return
    query = select(CollectRule).where(col(CollectRule.agent_id).in_({run.agent_id for run in decided}))
    for rule in (await db.exec(query.order_by(col(CollectRule.dataset_id)))).all():
        if wanted := [run for run in decided if _wants(rule, run)]:
            await _collect(db, rule, wanted)


def _wants(rule: CollectRule, run: ProductionRun) -> bool:
    if (run.agent_id, run.capability) != (rule.agent_id, rule.capability):
        return False
    return rule.when == "decided" or any(hold["decision"] == "edit" for hold in run.holds)


async def _collect(db: Session, rule: CollectRule, runs: Sequence[ProductionRun]) -> None:
    dataset = await db.get_one(Dataset, rule.dataset_id, with_for_update={"key_share": True}, populate_existing=True)
    seen = select(CollectedRun.run_id).where(CollectedRun.dataset_id == dataset.id)
    before = set(await db.exec(seen.where(col(CollectedRun.run_id).in_([run.id for run in runs]))))
    new, schema = [run for run in runs if run.id not in before], versions.compiled(dataset.item_schema)
    for_draft: dict[str, ItemContent] = {}
    for run, content in zip(new, await _contents(db, new), strict=True):
        if rule.to == "draft" and not _problems(schema, content):
            for_draft[run.id] = content
        else:
            db.add(CollectedRun(dataset_id=dataset.id, run_id=run.id, status="candidate", content=asdict(content)))
    for run_id, item_id in zip(for_draft, await items.add_items(db, dataset, list(for_draft.values())), strict=True):
        db.add(CollectedRun(dataset_id=dataset.id, run_id=run_id, status="accepted", item_id=item_id))


def _problems(schema: Schema | None, content: ItemContent) -> list[str]:
    try:
        items.checked(content, schema)
    except Invalid as error:
        return [error.message]
    return []


def _content_of(candidate: CollectedRun) -> ItemContent:
    return ItemContent(**candidate.content or {})


async def list_candidates(db: Session, dataset: Dataset, paging: Paging) -> Page[CandidateView]:
    query = select(CollectedRun).filter_by(dataset_id=dataset.id, status="candidate")
    rows, cursor = await read_page(db, query, CollectedRun.id, paging)
    schema = versions.compiled(dataset.item_schema)
    return Page(items=[_candidate_view(row, schema) for row in rows], next=cursor)


def _candidate_view(row: CollectedRun, schema: Schema | None) -> CandidateView:
    item = _content_of(row)
    content = {"input": item.input, "expected": item.expected, "metadata": item.metadata, **item.extras}
    return CandidateView(
        id=row.id, run=row.run_id, problems=_problems(schema, item), created_at=row.created_at, **content
    )


async def _find_candidate(db: Session, dataset: Dataset, candidate_id: int) -> CollectedRun:
    found = (await db.exec(select(CollectedRun).filter_by(dataset_id=dataset.id, id=candidate_id))).first()
    if found is None:
        raise NotFound(f"The dataset {dataset.name!r} has no candidate {candidate_id}.")
    if found.status != "candidate":
        raise Conflict(f"Candidate {candidate_id} was already {found.status}.")
    return found


async def accept(db: Session, dataset: Dataset, candidate_id: int, edits: ItemEdits) -> ItemView:
    candidate = await _find_candidate(db, dataset, candidate_id)
    return await _take_in(db, dataset, candidate, _edited(_content_of(candidate), edits))


async def reject(db: Session, dataset: Dataset, candidate_id: int) -> None:
    candidate = await _find_candidate(db, dataset, candidate_id)
    candidate.status, candidate.content = "rejected", None
