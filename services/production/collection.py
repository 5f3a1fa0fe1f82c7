"""Turning runs into a dataset's items: by hand, or by the dataset's collect rule."""

from collections.abc import Collection, Sequence
from dataclasses import asdict, replace
from typing import Any

from sqlmodel import and_, col, delete, select

from models.enums import ScoreSource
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
from services.production.runs import calls_of, redacted_content
from services.runs import scores
from services.runs.tool_calls import as_script_entry

_SCORED_BY: dict[str, ScoreSource] = {"low_score": "evaluator", "bad_feedback": "end_user"}


async def why_not(db: Session, run: ProductionRun) -> str | None:
    """Why a person cannot add this run to a dataset."""
    if run.status in UNFINISHED:
        return f"Only a run that has ended can be added; this one's status is {run.status}."
    if run.conversation_deleted:
        return "Its conversation was deleted, which erased its content."
    if run.session is not None and await held_out.session_is_held_out(db, run.agent_id, run.session):
        return "A held-out test was saved from its session, and a builder could read the item."
    return None


async def contents_of(db: Session, runs: Sequence[ProductionRun]) -> list[ItemContent]:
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
    return [as_script_entry(call) for call in calls if call.get("source") == "live" and not call["read_only"]]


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
    [content] = await contents_of(db, [run])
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


async def items_from(db: Session, dataset: Dataset, run_ids: Sequence[str]) -> dict[str, int]:
    """By run id, the items of the draft that were made from these runs."""
    query = select(CollectedRun).filter_by(dataset_id=dataset.id).where(col(CollectedRun.run_id).in_(run_ids))
    made = {row.run_id: row.item_id for row in await db.exec(query) if row.item_id}
    in_draft = await items.items_by_id(db, dataset, list(made.values()))
    return {run_id: item_id for run_id, item_id in made.items() if item_id in in_draft}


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
    """Apply every rule to runs that have just ended. They may have scores already, such as feedback that came first."""
    ended = list(filter(_may_be_collected, runs))
    for rule in await _rules(db, {run.agent_id for run in ended}):
        low = await _scored_low(db, rule, [run.id for run in ended]) if rule.when in _SCORED_BY else set()
        if wanted := [run for run in ended if _is_for(rule, run) and (run.id in low or _was_decided(rule, run))]:
            await _collect(db, rule, wanted)


async def collect_scored(db: Session, source: ScoreSource, agent_ids: Collection[int], run_ids: Sequence[str]) -> None:
    """Apply the rules that go by this source's scores to runs of these agents that it has just scored."""
    for rule in await _rules(db, agent_ids):
        if _SCORED_BY.get(rule.when) == source and (low := await _scored_low(db, rule, run_ids)):
            query = select(ProductionRun).where(col(ProductionRun.id).in_(low)).order_by(col(ProductionRun.number))
            if wanted := [run for run in await db.exec(query) if _may_be_collected(run) and _is_for(rule, run)]:
                await _collect(db, rule, wanted)


async def _rules(db: Session, agent_ids: Collection[int]) -> Sequence[CollectRule]:
    query = select(CollectRule).where(col(CollectRule.agent_id).in_(agent_ids)).order_by(col(CollectRule.dataset_id))
    return (await db.exec(query)).all() if agent_ids else []


def _may_be_collected(run: ProductionRun) -> bool:
    """One turn of a session needs a person to add it: a held-out test may yet be saved from that session."""
    return run.status in ("completed", "failed") and run.session is None


def _is_for(rule: CollectRule, run: ProductionRun) -> bool:
    return (run.agent_id, run.capability) == (rule.agent_id, rule.capability)


def _was_decided(rule: CollectRule, run: ProductionRun) -> bool:
    decisions = {hold["decision"] for hold in run.holds} if run.status == "completed" else set()
    return (rule.when == "decided" and bool(decisions)) or (rule.when == "edited" and "edit" in decisions)


async def _scored_low(db: Session, rule: CollectRule, run_ids: Sequence[str]) -> set[str]:
    return await scores.runs_scored_low(db, run_ids, _SCORED_BY[rule.when], rule.score, rule.below)


async def _collect(db: Session, rule: CollectRule, runs: Sequence[ProductionRun]) -> None:
    dataset = await db.get_one(Dataset, rule.dataset_id, with_for_update={"key_share": True}, populate_existing=True)
    seen = select(CollectedRun.run_id).where(CollectedRun.dataset_id == dataset.id)
    before = set(await db.exec(seen.where(col(CollectedRun.run_id).in_([run.id for run in runs]))))
    new, schema = [run for run in runs if run.id not in before], versions.compiled(dataset.item_schema)
    for_draft: dict[str, ItemContent] = {}
    for run, whole in zip(new, await contents_of(db, new), strict=True):
        # An answer that was found wanting must not become the one to expect.
        content = replace(whole, expected=None) if rule.when in _SCORED_BY else whole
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
