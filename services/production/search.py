"""Listing and searching production runs, and the index of their words.

The index only names candidates. Each is then read as the caller may see it and matched afresh, so an index that is
behind or out of date can neither hide a run nor give one away. Engine workers fill it, apart from the intake of runs.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Select, cast, func, literal, select, true, tuple_, union_all
from sqlalchemy.dialects.postgresql import TSQUERY
from sqlmodel import col

from models.schemas.base import Page, Paging, TimedOutPage
from models.schemas.production import ProductionRunView, RunFilter
from models.tables.agents import Agent
from models.tables.production import ProductionRun, RunTerms, UnindexedRun
from scoring.search import Query, Words, metadata_terms, terms_in, text_in
from services.core import held_out
from services.core.caller import Caller
from services.core.database import Session, copy_rows, sql, transaction
from services.core.errors import Invalid
from services.core.sizes import bytes_of_json, first_part, parts
from services.production import monitored, runs
from services.runs import scores

# This many of the newest runs are looked through before the index is asked. A word that is too common for the index to
# narrow anything down fills a page from them.
RECENT = 5000
LOOKED_UP_AT_ONCE, READ_AT_ONCE = 1000, 125
# A search that has not filled its page by then answers with what it has, and a cursor to go on from.
SECONDS = 2
INDEXED_AT_ONCE = 500
# Of a search whose matches are all wanted at once.
MOST_MATCHES = 20_000
# A tsvector holds 1 MB. A run with more words has only this term, and is a candidate in every search.
MOST_BYTES, TOO_MANY_WORDS = 500_000, "=all"

_COLUMNS = ProductionRun.__table__.c  # type: ignore[attr-defined]
_BYTES: Any = bytes_of_json(ProductionRun.__table__)  # type: ignore[attr-defined]
_SEARCHED = select(
    *_COLUMNS[
        "number", "environment_id", "started_at", "source", "key", "input", "output", "error_code", "error", "meta"
    ]
)
_TAKE = """
    DELETE FROM unindexed_runs WHERE number = ANY(ARRAY(
        SELECT number FROM unindexed_runs ORDER BY number DESC LIMIT :most FOR UPDATE SKIP LOCKED
    )) RETURNING environment_id, number
"""
_THUMBS = {"bad": False, "good": True, "any": None}
Conditions = list[ColumnElement[bool]]


class Place(NamedTuple):
    """Where a run stands in the list, which has the greatest first."""

    started_at: datetime
    number: int


def _content(run: Any) -> list[Any]:
    return [*runs.redacted_content(run).values(), run.error, run.key]


def _terms(run: Any) -> str:
    terms = " ".join(terms_in(text_in(*_content(run), run.meta, run.error_code)) | metadata_terms(run.meta))
    return f"={run.environment_id} {terms if len(terms.encode()) <= MOST_BYTES else TOO_MANY_WORDS}"


async def _sizes(db: Session, environment_ids: Sequence[int], numbers: Sequence[int]) -> list[tuple[int, int]]:
    """Each of these runs that there is, in the same order, with the size of its content."""
    query = select(_COLUMNS.number, _BYTES).where(*_numbered(environment_ids, numbers))
    found = {row[0]: row[1] for row in await (await db.connection()).execute(query)}
    return [(number, found[number]) for number in numbers if number in found]


def _numbered(environment_ids: Sequence[int], numbers: Sequence[int]) -> Conditions:
    return [_COLUMNS.environment_id.in_(environment_ids), _COLUMNS.number == func.any(list(numbers))]


async def _read(db: Session, environment_ids: Sequence[int], numbers: Sequence[int]) -> Sequence[Any]:
    return (await (await db.connection()).execute(_SEARCHED.where(*_numbered(environment_ids, numbers)))).all()


def _rows_of_terms(found: Sequence[Any]) -> list[tuple[int, datetime, str]]:
    return [(run.number, run.started_at, _terms(run)) for run in found]


async def index_runs() -> None:
    """Index the runs that are new or have changed, the newest first."""
    while await _index_some() == INDEXED_AT_ONCE:
        pass


async def _index_some() -> int:
    async with transaction() as db:
        taken = (await sql(db, _TAKE, most=INDEXED_AT_ONCE)).all()
        environments = list({each.environment_id for each in taken})
        for numbers in parts(await _sizes(db, environments, [each.number for each in taken]) if taken else ()):
            rows = await asyncio.to_thread(_rows_of_terms, await _read(db, environments, numbers))
            await copy_rows(db, "run_terms (number, started_at, terms)", rows)
    return len(taken)


@dataclass(frozen=True)
class Search:
    """The part of a filter that looks at what a run holds."""

    query: Query
    error: Words

    def matches(self, run: Any) -> bool:
        if self.error and not self.error.found_in(text_in(run.error_code, run.error)):
            return False
        return self.query.matches(_content(run), run.meta)

    def tsquery(self, environment_id: int) -> ColumnElement[Any] | None:
        """None if it has no words, as when it is for punctuation alone. No term holds a quote or a backslash."""
        both = (self.query.words, self.error)
        terms = [f"'{term}'" for term in {*self.query.metadata_terms, *both[0].whole, *both[1].whole}]
        terms += [f"'{words.prefix}':*" for words in both if words.prefix]
        text = f"'={environment_id}' & ('{TOO_MANY_WORDS}' | {' & '.join(terms)})"
        return cast(literal(text), TSQUERY) if terms else None


async def _conditions(caller: Caller, wanted: RunFilter) -> Conditions:
    exact = wanted.model_dump(include={"capability", "status", "source", "session"})
    exact |= {"environment_id": caller.environment_id, "user": wanted.user}
    if wanted.agent is not None:
        exact["agent_id"] = (await caller.find(Agent, wanted.agent)).id
    found = [_COLUMNS[name] == value for name, value in exact.items() if value is not None]
    found += [] if wanted.version is None else [func.coalesce(_COLUMNS.version, 0) == wanted.version]
    found += await monitored.conditions(caller, wanted)
    found += [_COLUMNS.started_at >= wanted.since] if wanted.since else []
    found += [_COLUMNS.started_at < wanted.until] if wanted.until else []
    found += [_COLUMNS.status == "failed"] if wanted.error else []
    if wanted.feedback:
        found.append(scores.has_feedback(caller.environment_id, _COLUMNS.id, _THUMBS[wanted.feedback]))
    return [*found, held_out.run_is_open(caller, ProductionRun.id)]


def _after(columns: Any, place: Place | None) -> ColumnElement[bool]:
    return true() if place is None else tuple_(columns.started_at, columns.number) < tuple_(*map(literal, place))


def _newest_first(query: Select[Any], columns: Any) -> Select[Any]:
    return query.order_by(columns.started_at.desc(), columns.number.desc())


def _places(conditions: Conditions, after: Place | None, most: int) -> Select[Any]:
    query = select(_COLUMNS.started_at, _COLUMNS.number).where(*conditions, _after(_COLUMNS, after))
    return _newest_first(query, _COLUMNS).limit(most)


def _recent(conditions: Conditions, after: Place | None, tsquery: ColumnElement[Any] | None) -> Select[Any]:
    """The next runs in order, each with whether it may match. One that is not indexed yet may."""
    run = _places(conditions, after, RECENT).subquery()
    if tsquery is None:
        return _newest_first(select(run, true()), run.c)
    has_terms = select(col(RunTerms.terms).bool_op("@@")(tsquery)).filter_by(number=run.c.number)
    return _newest_first(select(run, func.coalesce(has_terms.scalar_subquery(), True)), run.c)


def _indexed(environment_id: int, conditions: Conditions, after: Place | None, tsquery: Any) -> Select[Any]:
    """The next runs in order that may match. The offsets hold the planner to sorting first, and then looking up."""
    with_terms = select(col(RunTerms.started_at), col(RunTerms.number)).where(
        col(RunTerms.terms).bool_op("@@")(tsquery)
    )
    waiting = select(col(UnindexedRun.started_at), col(UnindexedRun.number)).filter_by(environment_id=environment_id)
    both = union_all(with_terms, waiting).subquery()
    candidate = _newest_first(select(both).where(_after(both.c, after)), both.c).offset(0).subquery()
    numbered = select(_COLUMNS).where(_COLUMNS.environment_id == environment_id, _COLUMNS.number == candidate.c.number)
    is_wanted = numbered.with_only_columns(_COLUMNS.number).where(*conditions).correlate(candidate).offset(0).exists()
    return _newest_first(select(candidate, true()).where(is_wanted), candidate.c).limit(LOOKED_UP_AT_ONCE)


async def _candidates(
    caller: Caller, conditions: Conditions, search: Search, after: Place | None
) -> AsyncIterator[dict[int, int]]:
    """The numbers of the runs that may match, with their sizes, in the list's order and a few at a time."""
    tsquery = search.tsquery(caller.environment_id)
    query, most = _recent(conditions, after, tsquery), RECENT
    while True:
        rows: Sequence[Any] = (await (await caller.db.connection()).execute(query)).all()
        numbers = [number for _, number, may_match in rows if may_match]
        for first in range(0, len(numbers), READ_AT_ONCE):
            sizes = dict(await _sizes(caller.db, [caller.environment_id], numbers[first : first + READ_AT_ONCE]))
            for part in parts(sizes.items()):
                yield {number: sizes[number] for number in part}
        if len(rows) < most:
            return
        after = Place(rows[-1].started_at, rows[-1].number)
        if tsquery is None:
            query = _recent(conditions, after, None)
        else:
            query, most = _indexed(caller.environment_id, conditions, after, tsquery), LOOKED_UP_AT_ONCE


async def _search(
    caller: Caller, conditions: Conditions, search: Search, after: Place | None, paging: Paging
) -> Page[int]:
    """The numbers of a page of matches."""
    found: dict[int, int] = {}
    deadline, looked_at = time.monotonic() + SECONDS, None
    async for sizes in _candidates(caller, conditions, search, after):
        if paging.most_bytes and sum(found.values()) >= paging.most_bytes:
            return Page(items=list(found), next=looked_at)
        if looked_at is not None and time.monotonic() > deadline:
            return TimedOutPage(items=list(found), next=looked_at)
        read = await _read(caller.db, [caller.environment_id], list(sizes))
        matching = await asyncio.to_thread(_matching, search, read)
        found |= {number: size for number, size in sizes.items() if number in matching}
        if len(found) > paging.limit:
            numbers = list(found)[: paging.limit]
            return Page(items=numbers, next=str(numbers[-1]))
        looked_at = str(list(sizes)[-1])
    return Page(items=list(found))


async def _listed(caller: Caller, conditions: Conditions, after: Place | None, paging: Paging) -> Page[int]:
    places = await (await caller.db.connection()).execute(_places(conditions, after, paging.limit + 1))
    numbers = [place.number for place in places]
    sizes = await _sizes(caller.db, [caller.environment_id], numbers[: paging.limit]) if numbers else []
    shown = first_part(sizes, paging.most_bytes)
    return Page(items=shown, next=str(shown[-1]) if shown and shown[-1] != numbers[-1] else None)


def _matching(search: Search, read: Sequence[Any]) -> set[int]:
    return {run.number for run in read if search.matches(run)}


async def all_matching(caller: Caller, wanted: RunFilter, also: Conditions) -> Conditions:
    """Conditions that hold for just the runs which match, and which meet `also`."""
    conditions = [*await _conditions(caller, wanted), *also]
    search, found = Search(Query(wanted.q, wanted.metadata), Words(wanted.error)), set[int]()
    if not (search.query or search.error):
        return conditions
    async for sizes in _candidates(caller, conditions, search, None):
        read = await _read(caller.db, [caller.environment_id], list(sizes))
        found |= await asyncio.to_thread(_matching, search, read)
        if len(found) > MOST_MATCHES:
            raise Invalid(f"Over {MOST_MATCHES:,} runs match this search. Narrow it, for example with `since`.")
    return [_COLUMNS.environment_id == caller.environment_id, _COLUMNS.number == func.any(list(found))]


async def list_runs(caller: Caller, wanted: RunFilter, paging: Paging) -> Page[ProductionRunView]:
    """The last to start comes first. A cursor is the `number` of the last run that was looked at."""
    db, conditions, after = caller.db, await _conditions(caller, wanted), None
    if paging.cursor is not None:
        last = (await db.exec(runs.own_runs(caller).filter_by(number=paging.cursor))).first()
        if last is None:
            return Page(items=[])
        after = Place(last.started_at, last.number)
    search = Search(Query(wanted.q, wanted.metadata), Words(wanted.error))
    if search.query or search.error:
        page = await _search(caller, conditions, search, after, paging)
    else:
        page = await _listed(caller, conditions, after, paging)
    found = {run.number: run for run in await db.exec(runs.own_runs(caller).where(_COLUMNS.number.in_(page.items)))}
    shown = await runs.views(db, [found[number] for number in page.items])
    return (TimedOutPage if isinstance(page, TimedOutPage) else Page)(items=shown, next=page.next)
