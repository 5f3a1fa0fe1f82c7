"""End users' feedback on production runs. It is stored as scores, or waits until its run has arrived."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import datetime, timedelta
from typing import Any

from sqlmodel import and_, col, delete, func, select

from models.schemas.base import Page, Paging
from models.schemas.feedback import (
    FeedbackFilter,
    FeedbackSummary,
    FeedbackTotals,
    FeedbackView,
    GivenScore,
    NewFeedback,
    Opinion,
)
from models.tables.agents import Agent
from models.tables.base import now
from models.tables.production import EarlyFeedback, ProductionRun
from models.tables.runs import StoredScore
from scoring.statistics import wilson
from scoring.transcripts import headline
from services.core import held_out
from services.core.caller import Caller, read_page
from services.core.database import Session, lock, sql
from services.core.errors import Conflict, Invalid, NotFound
from services.production import collection, runs
from services.runs import scores

WAITS_FOR = timedelta(days=7)
MOST_TOTALS = 200
_OUR_ID = re.compile(rf"{runs.PREFIX}[0-9a-f]{{32}}|exp_[0-9a-f]+-run-[0-9]+")
# An invoked run's id only begins with what its key says, so each id is looked for as a range.
_IN_RANGES = """
    SELECT wanted.low, run.id, run.key
    FROM unnest(CAST(:lows AS text[]), CAST(:highs AS text[])) AS wanted (low, high), LATERAL (
        SELECT id, key, environment_id FROM production_runs WHERE id BETWEEN low AND high OFFSET 0
    ) run WHERE run.environment_id = :environment
"""
Address = tuple[str, str | None]
"""An id, ours or the sender's, and the agent that the sender named."""


async def _resolve(caller: Caller, addresses: Collection[Address]) -> dict[Address, str]:
    """Our ids of those of these runs that have arrived."""
    environment = caller.environment_id
    agents = [agent.names for agent in await caller.db.exec(select(Agent).filter_by(environment_id=environment))]
    meant: defaultdict[str, list[Address]] = defaultdict(list)
    for key, agent in addresses:
        stems = [key] if _OUR_ID.fullmatch(key) else []
        stems.append(runs.run_id_for(environment, "trace", key))
        for name in (name for names in agents if agent is None or agent in names for name in names):
            stems += [runs.run_id_for(environment, "reported", name, key), runs.id_stem(environment, name, key)]
        for stem in stems:
            meant[stem].append((key, agent))
    lows = {stem.ljust(runs.ID_LENGTH, "0"): stem for stem in meant}
    highs = [stem.ljust(runs.ID_LENGTH, "f") for stem in lows.values()]
    found: dict[Address, str] = {}
    for run in await sql(caller.db, _IN_RANGES, lows=list(lows), highs=highs, environment=environment):
        for address in (each for each in meant[lows[run.low]] if each[0] in (run.id, run.key)):
            if found.setdefault(address, run.id) != run.id:
                raise Invalid(f"Several runs have the id {address[0]!r}. Give the `agent`, or our id.", "agent")
    return found


async def find_run(caller: Caller, run_id: str, agent: str | None) -> ProductionRun:
    """By our id or the sender's, and locked."""
    if not (found := await _resolve(caller, [(run_id, agent)])):
        raise NotFound(f"There is no production run with id {run_id!r}.")
    [run] = (await _locked(caller.db, found.values())).values()
    return run


async def _locked(db: Session, run_ids: Collection[str]) -> dict[str, ProductionRun]:
    """A run that ends, or is erased, does so either before its new score or after it."""
    query = select(ProductionRun).where(col(ProductionRun.id).in_(set(run_ids))).order_by(col(ProductionRun.id))
    found = {run.id: run for run in await db.exec(query.with_for_update(key_share=True))}
    for run in (run for run in found.values() if run.conversation_deleted):
        raise Conflict(f"The conversation of {run.id} was deleted, so the run takes no more scores.")
    return found


async def give(caller: Caller, batch: Sequence[NewFeedback]) -> list[GivenScore]:
    """All of it is stored, or none."""
    db, addresses = caller.db, {(each.run, each.agent) for each in batch}
    if len(ids := await _resolve(caller, addresses)) < len(addresses):
        # From here on, a run is either found or will find its feedback.
        await lock(db, f"arriving runs {caller.environment_id}")
        ids = await _resolve(caller, addresses)
    for key, agent in addresses - ids.keys():
        if agent is None and _OUR_ID.fullmatch(key):
            raise NotFound(f"There is no production run with id {key!r}. If the id is your own, name its `agent`.")
    found, moment = await _locked(db, ids.values()), now()
    rows = [_row(found[ids[each.run, each.agent]], each, moment) for each in batch if (each.run, each.agent) in ids]
    stored = await scores.give(db, rows)
    await collection.collect_scored(db, "end_user", {run.agent_id for run in found.values()}, list(found))
    early = [each for each in batch if (each.run, each.agent) not in ids]
    db.add_all(
        EarlyFeedback(environment_id=caller.environment_id, key=each.run, content=each.model_dump(exclude={"run"}))
        for each in early
    )
    return [*map(scores.given_view, stored), *(_waiting(each, moment) for each in early)]


def _said(opinion: Opinion) -> dict[str, Any]:
    return opinion.model_dump(include={"name", "passed", "value", "label"}) | {"reason": opinion.reason or ""}


def _row(run: ProductionRun, opinion: Opinion, moment: datetime) -> StoredScore:
    giver: dict[str, Any] = {"source": "end_user", "end_user": opinion.user or run.user}
    return StoredScore(run_id=run.id, environment_id=run.environment_id, created_at=moment, **giver, **_said(opinion))


def _waiting(opinion: Opinion, moment: datetime) -> GivenScore:
    return GivenScore(id=None, run=None, source="end_user", by=opinion.user, created_at=moment, **_said(opinion))


async def attach_early(db: Session, environment_id: int, arrived: Sequence[ProductionRun]) -> None:
    """Give these runs the feedback that came before them."""
    waiting = select(EarlyFeedback).filter_by(environment_id=environment_id)
    by_key: defaultdict[str | None, list[ProductionRun]] = defaultdict(list)
    for run in arrived:
        by_key[run.key].append(run)
    if not (keys := list(filter(None, by_key))) or not (await db.exec(select(waiting.exists()))).one():
        return
    rows = []
    query = waiting.where(EarlyFeedback.key == func.any(keys)).order_by(col(EarlyFeedback.id))
    for early in (await db.exec(query.with_for_update())).all():
        opinion = Opinion(**early.content)
        for run in by_key[early.key]:
            names = (await db.get_one(Agent, run.agent_id)).names
            if opinion.agent in (None, *names) or run.source == "trace":
                rows.append(_row(run, opinion, early.created_at))
                await db.delete(early)
                break
    # The run is stored whatever its feedback is like.
    await scores.give(db, rows, limited=False)


async def purge_some(db: Session) -> int:
    """Delete a batch of feedback whose run never came."""
    old = select(EarlyFeedback.id).where(EarlyFeedback.created_at < now() - WAITS_FOR).limit(1000)
    return (await db.exec(delete(EarlyFeedback).where(col(EarlyFeedback.id).in_(old)))).rowcount


async def _conditions(caller: Caller, wanted: FeedbackFilter) -> list[Any]:
    """On scores, joined to their runs."""
    exact = {col(StoredScore.name): wanted.name, col(StoredScore.passed): wanted.passed}
    found = [column == value for column, value in exact.items() if value is not None]
    found += [col(StoredScore.created_at) >= wanted.since] if wanted.since else []
    if wanted.agent is not None:
        found.append(col(ProductionRun.agent_id) == (await caller.find(Agent, wanted.agent)).id)
    own = and_(scores.given_in(caller.environment_id, "end_user"), StoredScore.run_id == ProductionRun.id)
    return [*found, own, held_out.run_is_open(caller, ProductionRun.id)]


async def list_feedback(caller: Caller, wanted: FeedbackFilter, paging: Paging) -> Page[FeedbackView]:
    """Newest first."""
    query = select(StoredScore).where(*await _conditions(caller, wanted))
    rows, cursor = await read_page(caller.db, query, StoredScore.id, paging, newest_first=True)
    about = runs.own_runs(caller).where(col(ProductionRun.id).in_({row.run_id for row in rows}))
    found = (await caller.db.exec(about)).all()
    names = await runs.agent_names(caller.db, (run.agent_id for run in found))
    shown: dict[str, dict[str, Any]] = {
        run.id: {
            "agent": names[run.agent_id],
            "version": run.version,
            "question": headline(runs.redacted_content(run)["input"]),
        }
        for run in found
    }
    return Page(items=[FeedbackView(**dict(scores.given_view(row)), **shown[row.run_id]) for row in rows], next=cursor)


async def summarise(caller: Caller, wanted: FeedbackFilter) -> FeedbackSummary:
    passed, value = col(StoredScore.passed), col(StoredScore.value)
    columns: list[Any] = [col(Agent.name).label("agent"), col(StoredScore.name), func.count().label("total")]
    columns += [func.count().filter(passed.is_(True)).label("passed"), func.count().filter(~passed).label("failed")]
    columns += [func.count(value).label("numbers"), func.avg(value).label("mean")]
    columns += [func.count().filter(col(StoredScore.reason) != "").label("comments")]
    query = select(*columns).where(*await _conditions(caller, wanted), Agent.id == ProductionRun.agent_id)
    query = query.group_by(col(Agent.name), col(StoredScore.name)).order_by(func.count().desc(), *columns[:2])
    waiting = select(func.count()).where(EarlyFeedback.environment_id == caller.environment_id)
    return FeedbackSummary(
        items=[_totals(row) for row in await caller.db.exec(query.limit(MOST_TOTALS))],
        waiting=(await caller.db.exec(waiting)).one(),
    )


def _totals(row: Any) -> FeedbackTotals:
    thumbs = row.passed + row.failed
    rate = row.passed / thumbs if thumbs else None
    return FeedbackTotals(
        **row._asdict(), count=row.total, values=row.numbers, rate=rate, interval=wilson(rate or 0, thumbs)
    )
