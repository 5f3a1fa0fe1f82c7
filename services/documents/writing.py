"""A generation's calls: which to make next, what each asks, and storing what came of it.

One transaction takes a call off the queue and stores its cases, so a crash repeats only the calls in flight.
"""

import asyncio
from collections.abc import Collection, Iterable
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

from sqlmodel import col, func, select

from models.enums import ProposedCaseStatus
from models.tables.agents import Model
from models.tables.datasets import Dataset
from models.tables.documents import Generation, GenerationCall, ProposedCase
from scoring.documents import prompts
from scoring.documents.duplicates import Questions
from scoring.documents.excerpts import Excerpt, Index
from scoring.text import shorten
from services.agents import registry
from services.agents.prices import Prices
from services.core.database import Session
from services.datasets import items
from services.documents import generations, sources

AT_ONCE = 8
MOST_ALREADY_ASKED = 30
# A model whose first replies are all unreadable is unfit for this.
UNREADABLE_AT_FIRST = 5


@dataclass(frozen=True)
class Call:
    id: int
    prompt: prompts.Prompt


@dataclass(frozen=True)
class Result:
    reply: str | None
    # None if nothing was paid for.
    usage: dict[str, Any] | None
    # Why there is no whole reply. If it `is_fatal`, no other call would fare better.
    failure: str | None = None
    is_fatal: bool = False


class Writer:
    """What one worker keeps in memory for a generation. All of it is read from Postgres, so any other can take over."""

    def __init__(self, generation_id: int, model: Model, documents: dict[int, list[Excerpt]]) -> None:
        self._id, self.model, self._documents = generation_id, model, documents
        self._known = Questions()
        self._last_known = 0

    @classmethod
    async def load(cls, db: Session, generation_id: int) -> "Writer | None":
        """None if the generation is over."""
        generation = await db.get(Generation, generation_id)
        if generation is None or generation.status != "running" or not (model := await _model_of(db, generation)):
            return None
        writer = cls(generation_id, model, await sources.excerpts(db, generation.documents))
        await writer._learn_dataset(db, await db.get_one(Dataset, generation.dataset_id))
        return writer

    async def _learn_dataset(self, db: Session, dataset: Dataset) -> None:
        """The draft's questions, and those that earlier generations still propose for it."""
        query = (
            select(ProposedCase).join(Generation).where(Generation.dataset_id == dataset.id, Generation.id != self._id)
        )
        for case in await db.exec(query.where(ProposedCase.status == "proposed")):
            self._known.add(
                f"case {case.id} of generation {case.generation_id}", case.question, case.answer, case.passage
            )
        # Read afresh, so that a case that was accepted just now is among either the proposed or the items.
        await db.refresh(dataset)
        async for chunk in items.item_chunks(db, dataset.id, dataset.revision):
            await asyncio.to_thread(self._learn_items, chunk)

    def _learn_items(self, chunk: Iterable[items.StoredItem]) -> None:
        for stored in chunk:
            item = stored.content()
            passage = _texts_in(item.metadata.get("passage") if isinstance(item.metadata, dict) else None)
            for question in _texts_in(item.input):
                self._known.add(f"item {stored.id}", question, " ".join(_texts_in(item.expected)), " ".join(passage))

    @cached_property
    def _index(self) -> Index:
        return Index([excerpt for own in self._documents.values() for excerpt in own])

    async def is_running(self, db: Session) -> bool:
        return (await db.exec(select(Generation.status).filter_by(id=self._id))).first() == "running"

    async def next_calls(self, db: Session, in_flight: Collection[int]) -> list[Call]:
        """Those to start now. With none to start and none in flight, it ends the generation."""
        generation = await db.get(Generation, self._id)
        if generation is None or generation.status != "running" or not await _model_of(db, generation):
            return []
        queued = (
            select(GenerationCall).filter_by(generation_id=self._id).where(col(GenerationCall.id).not_in(in_flight))
        )
        # Checks go first, since a question that was paid for is lost if the generation ends without its check.
        waiting = (
            await db.exec(queued.order_by(col(GenerationCall.case_id), col(GenerationCall.id)).limit(AT_ONCE))
        ).all()
        starting = waiting[: max(0, _affordable(generation) - len(in_flight))]
        if not starting and not in_flight:
            if waiting:
                reason = (
                    "It reached its cost limit." if generation.cost is not None else "The cost of a call is unknown."
                )
                await generations.end(db, self._id, "cancelled", reason)
            elif not await self._fail_if_unreadable(db, at_least=1):
                await generations.end(db, self._id, "completed", None)
        return [Call(call.id, await self._prompt(db, generation, call)) for call in starting]

    async def _prompt(self, db: Session, generation: Generation, call: GenerationCall) -> prompts.Prompt:
        excerpt, answerable = self._documents[call.document_id][call.excerpt], call.kind == "answerable"
        if call.kind == "check":
            question = (await db.get_one(ProposedCase, (self._id, call.case_id))).question
            nearest = await asyncio.to_thread(lambda: self._index.nearest(question, generations.SEARCHED_EXCERPTS + 1))
            others = [each for each in nearest if each is not excerpt][: generations.SEARCHED_EXCERPTS]
            return prompts.checking_prompt(question, [excerpt, *others])
        earlier = select(ProposedCase.question).filter_by(
            document_id=call.document_id, excerpt=call.excerpt, answerable=answerable
        )
        earlier = earlier.join(Generation).where(
            Generation.dataset_id == generation.dataset_id, ProposedCase.status != "dropped"
        )
        asked = await db.exec(earlier.order_by(col(Generation.id).desc()).limit(MOST_ALREADY_ASKED))
        return prompts.writing_prompt(
            excerpt, call.count, answerable=answerable, already_asked=[shorten(each, 200) for each in asked]
        )

    async def record(self, db: Session, made: Call, result: Result) -> None:
        """A call that was paid for counts towards the cost even if the generation has ended meanwhile."""
        generation = await generations.locked(db, self._id)
        if generation is None:
            return
        call = await db.get(GenerationCall, made.id)
        if call is None and generation.status == "running":
            return
        if result.usage is not None:
            cost = Prices([self.model]).cost([result.usage])
            generation.cost = None if cost is None or generation.cost is None else round(generation.cost + cost, 12)
        if call is None:
            return
        if result.is_fatal:
            await db.flush()
            await generations.end(db, self._id, "failed", result.failure)
            return
        generation.finished += 1
        await db.delete(call)
        if call.kind == "check":
            await self._record_check(db, call, made.prompt, result)
        else:
            await self._record_cases(db, generation, call, made.prompt, result)
        await db.flush()
        if generation.finished == UNREADABLE_AT_FIRST:
            await self._fail_if_unreadable(db, at_least=UNREADABLE_AT_FIRST)

    async def _record_check(self, db: Session, call: GenerationCall, prompt: prompts.Prompt, result: Result) -> None:
        case = await db.get_one(ProposedCase, (self._id, call.case_id))
        case.status = "proposed"
        if dropped := prompts.read_check(None if result.failure else result.reply, prompt):
            case.status, case.reason, case.detail = "dropped", dropped[0], result.failure or dropped[1]

    async def _record_cases(
        self, db: Session, generation: Generation, call: GenerationCall, prompt: prompts.Prompt, result: Result
    ) -> None:
        excerpt, answerable = self._documents[call.document_id][call.excerpt], call.kind == "answerable"
        if result.failure:
            written = [prompts.unreadable(result.failure)]
        else:
            written = await asyncio.to_thread(prompts.read_written, result.reply, prompt, excerpt)
        await self._learn_own_cases(db)
        source: dict[str, Any] = {"document_id": call.document_id, "excerpt": call.excerpt, "generation_id": self._id}
        of_reply, checks = Questions(), 0
        for number, case in enumerate(written, self._last_known + 1):
            content = (case.question, case.answer, case.passage)
            if not case.reason and (first := self._known.duplicated_by(*content) or of_reply.duplicated_by(*content)):
                case = case.dropped("duplicate", f"It repeats {first}.")
            if not case.reason:
                of_reply.add(f"case {number}", *content)
            status: ProposedCaseStatus = "dropped" if case.reason else "proposed" if answerable else "checking"
            db.add(
                ProposedCase(
                    id=number, status=status, answerable=answerable, document=excerpt.document, **source, **asdict(case)
                )
            )
            if status == "checking":
                db.add(GenerationCall(kind="check", case_id=number, **source))
                checks += 1
        # The plan counted a check for each unanswerable question that was asked for.
        generation.calls -= 0 if answerable else call.count - checks

    async def _learn_own_cases(self, db: Session) -> None:
        """Memory follows only what is committed, so a transaction that is repeated is no duplicate of itself."""
        query = select(ProposedCase).filter_by(generation_id=self._id).where(ProposedCase.id > self._last_known)
        for case in await db.exec(query.order_by(col(ProposedCase.id))):
            self._last_known = case.id
            if case.status != "dropped":
                self._known.add(f"case {case.id}", case.question, case.answer, case.passage)

    async def _fail_if_unreadable(self, db: Session, at_least: int) -> bool:
        unreadable = func.count().filter(col(ProposedCase.reason) == "unreadable")
        total, lost = (
            await db.exec(select(func.count(), unreadable).where(ProposedCase.generation_id == self._id))
        ).one()
        if is_unfit := total == lost >= at_least:
            message = f"No reply of {self.model.name} could be read. See the dropped cases, or name another model."
            await generations.end(db, self._id, "failed", message)
        return is_unfit


async def _model_of(db: Session, generation: Generation) -> Model | None:
    """Without it, the generation fails."""
    model = (await registry.models_of(db, generation.environment_id, [generation.model])).get(generation.model)
    if model is None:
        await generations.end(db, generation.id, "failed", f"The model {generation.model} is no longer registered.")
    return model


def _affordable(generation: Generation) -> int:
    """How many calls may be in flight. Under a limit, the first goes alone, and the rest count at the mean so far."""
    limit, spent = generation.max_cost, generation.cost
    if limit is None:
        return AT_ONCE
    if spent is None or spent >= limit:
        return 0
    if not generation.finished:
        return 1
    return max(1, int(min(AT_ONCE, (limit - spent) / spent * generation.finished))) if spent else AT_ONCE


def _texts_in(value: Any) -> list[str]:
    """An item's question may be all of its input, one field of it, or a message of a conversation."""
    texts, pending = [], [value]
    while pending:
        if isinstance(each := pending.pop(), str):
            texts.append(each)
        elif isinstance(each, dict | list):
            pending += each.values() if isinstance(each, dict) else each
    return texts
