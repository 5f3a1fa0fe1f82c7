"""A generation, in which a model writes cases from documents: its price, its start, how it stands, and its end.

Starting one queues all of its calls. `services.documents.writing` makes them.
"""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil
from typing import Any

from sqlmodel import col, delete, func, select, update

from activities import contracts
from models.enums import DropReason, ExperimentStatus, GenerationCallKind
from models.schemas.base import Page, Paging
from models.schemas.datasets import ItemContent
from models.schemas.documents import Dropped, GenerationEstimate, GenerationView, NewGeneration
from models.tables.agents import Model
from models.tables.base import now
from models.tables.datasets import Dataset
from models.tables.documents import Generation, GenerationCall, ProposedCase, SourceDocument
from scoring.documents import prompts
from scoring.documents.excerpts import Excerpt, spread
from scoring.json_schema import Schema
from services.agents import registry
from services.agents.prices import Prices
from services.core import temporal
from services.core.caller import Caller, read_page, save
from services.core.database import Session, after_commit
from services.core.errors import Conflict, Invalid
from services.core.waiting import status_watch
from services.datasets import items
from services.documents import sources
from services.experiments.estimates import price_text
from services.experiments.reports import counted

# How many excerpts the check of an unanswerable question reads, besides the one that it was written from.
SEARCHED_EXCERPTS = 4
# For the estimate. Counted in UTF-8, the size of a token is much the same in any script.
BYTES_PER_TOKEN, FORMAT_TOKENS = 3.5, 100
REPLY_TOKENS: dict[GenerationCallKind, int] = {"answerable": 120, "unanswerable": 30, "check": 60}
DROP_TITLES: dict[DropReason, str] = {
    "not_found": "The passage is not in the document",
    "too_short": "The passage is too short",
    "unsupported": "The answer has a number that the passage lacks",
    "gives_away": "The question gives away its answer",
    "duplicate": "It repeats another question",
    "answerable": "The documents answer it after all",
    "unchecked": "It was not shown to be unanswerable",
    "unreadable": "The model's reply could not be read",
}
_RUNNING = status_watch("generations")


@dataclass(frozen=True)
class _Plan:
    model: Model
    documents: list[int]
    calls: list[GenerationCall]
    estimate: GenerationEstimate


def item_of(question: str, answer: str, asked: Generation | NewGeneration) -> ItemContent:
    """The question is all of the input, so that no agent is handed the answer or the passage."""
    return ItemContent(
        {asked.question_field: question} if asked.question_field else question,
        {asked.answer_field: answer} if asked.answer_field else answer,
    )


def _require_fit(dataset: Dataset, request: NewGeneration) -> None:
    """Before anything is paid for."""
    sample = item_of("What does the warranty cover?", prompts.NO_ANSWER, request)
    if dataset.item_schema is not None and (problems := items.schema_problems(Schema(dataset.item_schema), sample)):
        raise Invalid(
            f"A question and its answer would not fit the dataset's item schema: {'; '.join(problems)} "
            "Name the fields that hold them, with `question_field` and `answer_field`."
        )


async def _plan(caller: Caller, dataset: Dataset, request: NewGeneration) -> _Plan:
    db, model = caller.db, await registry.chosen_model(caller, request.model)
    _require_fit(dataset, request)
    documents = await sources.excerpts(db, await sources.chosen(db, dataset, request.documents))
    # Each generation of a dataset reads other excerpts, and the very ones that its estimate priced.
    seed = (await db.exec(select(func.count()).where(Generation.dataset_id == dataset.id))).one()
    calls = await asyncio.to_thread(_calls, documents, request, seed)
    estimate = await asyncio.to_thread(_estimate, model, documents, calls, request.count)
    if request.max_cost is not None and estimate.cost is None:
        raise Invalid(f"The model {model.name} has no price, so a limit could not be kept.", "max_cost")
    return _Plan(model, list(documents), calls, estimate)


def _calls(documents: dict[int, list[Excerpt]], request: NewGeneration, seed: int) -> list[GenerationCall]:
    """Where the documents are too short, both kinds of question are cut, and the share stays."""
    ids, texts = list(documents), list(documents.values())
    room, share = sum(excerpt.room for own in texts for excerpt in own), request.unanswerable
    count = min(request.count, int(room / max(share, 1 - share)))
    unanswerable = round(count * share)
    wanted: dict[GenerationCallKind, int] = {"answerable": count - unanswerable, "unanswerable": unanswerable}
    placed = []
    for salt, (kind, questions) in enumerate(wanted.items()):
        chosen = spread(texts, questions, 2 * seed + salt)
        for position, ((document, excerpt), each) in enumerate(chosen.items()):
            call = GenerationCall(kind=kind, document_id=ids[document], excerpt=excerpt, count=each)
            placed.append((position / len(chosen), call))
    # The two kinds alternate, so that a generation that stops early has some of each.
    return [call for _, call in sorted(placed, key=lambda pair: pair[0])]


def _estimate(
    model: Model, documents: dict[int, list[Excerpt]], calls: Sequence[GenerationCall], wanted: int
) -> GenerationEstimate:
    def usage(prompt: prompts.Prompt, reply_tokens: int) -> dict[str, Any]:
        sent = sum(len(message["content"].encode()) for message in prompt.messages) / BYTES_PER_TOKEN
        return {"model": model.name, "input_tokens": ceil(sent) + FORMAT_TOKENS, "output_tokens": reply_tokens}

    everything = [excerpt for own in documents.values() for excerpt in own]
    typical = everything[:: max(1, len(everything) // (SEARCHED_EXCERPTS + 1))][: SEARCHED_EXCERPTS + 1]
    unanswerable = sum(call.count for call in calls if call.kind == "unanswerable")
    used = [usage(prompts.checking_prompt("", typical), REPLY_TOKENS["check"])] * unanswerable
    for call in calls:
        excerpt = documents[call.document_id][call.excerpt]
        prompt = prompts.writing_prompt(excerpt, call.count, answerable=call.kind == "answerable")
        used.append(usage(prompt, call.count * REPLY_TOKENS[call.kind]))
    questions, cost = sum(call.count for call in calls), Prices([model]).cost(used)
    message = (
        f"{model.name} would write {counted(questions, 'question')} ({unanswerable:,} unanswerable) from "
        f"{counted(len(documents), 'document')} in {counted(len(used), 'call')}, {price_text(cost)}."
    )
    if questions < wanted:
        message += f" There is too little text for {wanted:,}."
    counts = {"documents": len(documents), "questions": questions, "unanswerable": unanswerable, "calls": len(used)}
    return GenerationEstimate(model=model.name, cost=cost, message=message, **counts)


async def estimate(caller: Caller, dataset: Dataset, request: NewGeneration) -> GenerationEstimate:
    return (await _plan(caller, dataset, request)).estimate


async def start(caller: Caller, dataset: Dataset, request: NewGeneration) -> Generation:
    """It needs the dataset's row locked. A dataset has one at a time, since two would write the same questions."""
    db = caller.db
    if running := await sources.running_generation(db, dataset):
        raise Conflict(
            f"Generation {running.id} is still writing cases for {dataset.name!r}. Wait for it, or cancel it."
        )
    plan = await _plan(caller, dataset, request)
    generation = Generation(
        environment_id=caller.environment_id,
        dataset_id=dataset.id,
        documents=plan.documents,
        started_by=caller.name,
        **plan.estimate.model_dump(include={"model", "questions", "calls"}),
        **request.model_dump(include={"max_cost", "question_field", "answer_field"}),
    )
    await save(db, generation)
    for call in plan.calls:
        call.generation_id = generation.id
    db.add_all(plan.calls)
    await db.exec(update(SourceDocument).where(col(SourceDocument.id).in_(plan.documents)).values(used_at=now()))
    after_commit(db, lambda: try_to_start(generation.id))
    return generation


def workflow_id(generation_id: int) -> str:
    return f"generation-{generation_id}"


async def try_to_start(generation_id: int) -> None:
    await temporal.try_to_start(contracts.GENERATION_WORKFLOW, generation_id, workflow_id(generation_id), again=True)


async def wait_for(caller: Caller, generation_id: int, seconds: float) -> Generation:
    generation = await caller.get(Generation, generation_id)
    if seconds and generation.status == "running":
        await _RUNNING.wait(caller.db, generation_id, seconds)
        caller.db.expunge(generation)
        return await caller.get(Generation, generation_id)
    return generation


async def locked(db: Session, generation_id: int) -> Generation | None:
    """Whatever changes a generation, its calls or its cases takes this lock first."""
    return await db.get(Generation, generation_id, with_for_update=True, populate_existing=True)


async def end(db: Session, generation_id: int, status: ExperimentStatus, message: str | None) -> None:
    """The first ending stands. What was proposed so far stays."""
    generation = await locked(db, generation_id)
    if generation is None or generation.status != "running":
        return
    generation.status, generation.message = status, message
    await db.exec(delete(GenerationCall).filter_by(generation_id=generation_id))
    unchecked = update(ProposedCase).filter_by(generation_id=generation_id, status="checking")
    await db.exec(unchecked.values(status="dropped", reason="unchecked", detail="The generation ended first."))


async def view(db: Session, generation: Generation) -> GenerationView:
    return (await _views(db, await db.get_one(Dataset, generation.dataset_id), [generation]))[0]


async def list_generations(db: Session, dataset: Dataset, paging: Paging) -> Page[GenerationView]:
    query = select(Generation).filter_by(dataset_id=dataset.id)
    rows, cursor = await read_page(db, query, Generation.id, paging, newest_first=True)
    return Page(items=await _views(db, dataset, rows), next=cursor)


async def _views(db: Session, dataset: Dataset, generations: Sequence[Generation]) -> list[GenerationView]:
    groups = (col(ProposedCase.generation_id), col(ProposedCase.status), col(ProposedCase.reason))
    query = select(*groups, func.count()).where(groups[0].in_([each.id for each in generations])).group_by(*groups)
    counts: dict[int, Counter[str]] = defaultdict(Counter)
    for generation_id, status, reason, count in await db.exec(query):
        counts[generation_id][reason or status] = count

    def one(generation: Generation) -> GenerationView:
        own = counts[generation.id]
        dropped = [
            Dropped(reason=each, title=title, count=own[each]) for each, title in DROP_TITLES.items() if own[each]
        ]
        return GenerationView(
            **generation.model_dump(),
            proposed=own["proposed"],
            accepted=own["accepted"],
            discarded=own["discarded"],
            dataset=dataset.name,
            dropped=sorted(dropped, key=lambda each: -each.count),
        )

    return list(map(one, generations))
