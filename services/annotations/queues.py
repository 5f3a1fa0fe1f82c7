"""Labelling queues: making one, handing its runs to people one at a time, and taking their labels.

How far a run is follows from its labels alone, so removing a label opens its run again.
"""

import secrets
from collections.abc import Iterable, Sequence
from datetime import timedelta
from typing import Any

from sqlmodel import col, delete, func, select, update

from models import jsontext
from models.schemas.base import Page, Paging
from models.schemas.labelling import (
    MOST_RUNS,
    Answers,
    LabelQuestion,
    LabelQueueView,
    NewLabelQueue,
    NextRun,
    PersonsLabel,
    RunToLabel,
)
from models.tables.agents import Agent
from models.tables.base import now
from models.tables.labelling import DrawnRun, LabelClaim, LabelQueue
from models.tables.monitors import Monitor
from models.tables.production import ProductionRun
from models.tables.runs import StoredScore
from scoring.evaluators import build_evaluator
from scoring.mapping import ItemMapping
from scoring.rubric import Rubric
from scoring.scores import Case, clashing
from scoring.values import MISSING
from services.annotations import draws, labels
from services.annotations.verdicts import as_asked, production_case
from services.core.caller import Caller, read_page
from services.core.database import sql
from services.core.errors import Conflict, Forbidden, Invalid, NotFound, checking
from services.experiments import experiment_items, results, views
from services.experiments.cases import case_of
from services.monitors import monitors
from services.production import runs
from services.runs import scores, tool_calls
from services.runs.ids import in_experiment

CLAIM_LASTS = timedelta(minutes=10)
# Each run that has labels: how many people answered every criterion, whether the caller did, and whether it is settled.
_LABELLED = """
    SELECT run_id, count(*) FILTER (WHERE NOT settles) AS people, bool_or(settles) AS settled,
        bool_or(NOT settles AND (account_id, token_id) IS NOT DISTINCT FROM (:account, :token)) AS yours
    FROM (
        SELECT run_id, settles, account_id, token_id FROM scores WHERE queue_id = :queue
        GROUP BY run_id, settles, account_id, token_id HAVING count(*) = :criteria
    ) whole GROUP BY run_id
"""
_PROGRESS = f"""
    SELECT count(*) FILTER (WHERE settled OR people >= :wanted) AS done, count(*) FILTER (WHERE yours) AS yours
    FROM ({_LABELLED}) labelled
"""
_NEXT = f"""
    SELECT position FROM drawn_runs drawn LEFT JOIN ({_LABELLED}) labelled USING (run_id)
    WHERE queue_id = :queue AND (settled OR yours) IS NOT TRUE
        AND position NOT IN (SELECT position FROM label_claims WHERE queue_id = :queue AND person = :person)
        AND :wanted > coalesce(people, 0) + (
            SELECT count(*) FROM label_claims
            WHERE queue_id = :queue AND position = drawn.position AND expires_at > now()
        )
        AND NOT EXISTS (SELECT FROM production_runs WHERE id = drawn.run_id AND conversation_deleted OFFSET 0)
    ORDER BY position LIMIT 1
"""


def refuse_builder(caller: Caller) -> None:
    if not caller.reads_held_out:
        raise Forbidden("A builder cannot read labelling queues, since a held-out test may be saved from their runs.")


async def find_queue(caller: Caller, name: str, *, locked: bool = False) -> LabelQueue:
    refuse_builder(caller)
    if queue := await caller.lookup(LabelQueue, name, locked=locked):
        return queue
    raise NotFound(f"There is no labelling queue named {name!r}.")


async def create_queue(caller: Caller, request: NewLabelQueue) -> LabelQueue:
    if await caller.lookup(LabelQueue, request.name):
        raise Conflict(f"The labelling queue {request.name!r} already exists. Choose another name.", "name")
    source, judges = await (_from_production if request.experiment is None else _from_experiment)(caller, request)
    criteria = _criteria_of(judges) if request.rubric is None else request.rubric
    if not criteria:
        raise Invalid("Say what people should answer. There is no judge here to take the criteria from.", "rubric")
    with checking("rubric"):
        Rubric(criteria)
    queue = await caller.create(
        LabelQueue,
        **request.model_dump(include={"name", "instructions", "labels_per_run"}),
        **source,
        created_by=caller.name,
        rubric=criteria,
        filter=draws.checked_filter(request.filter, of_experiment=request.experiment is not None),
        seed=secrets.randbits(48) if request.seed is None else request.seed,
    )
    if not await draws.draw(caller, queue, request.size):
        raise Invalid("There is no run with an answer to label" + (" that matches." if queue.filter else "."))
    return queue


Source = tuple[dict[str, Any], list[tuple[str, str, dict[str, Any]]]]
"""The columns that say where a queue's runs come from, and the name, kind and config of those runs' evaluators."""


async def _from_experiment(caller: Caller, request: NewLabelQueue) -> Source:
    experiment = await views.find_ended(caller, request.experiment or "", "eval")
    judges = [(each["name"], each["kind"], each["config"]) for each in experiment.evaluators]
    return {"experiment_id": experiment.id, "agent_id": experiment.agent_id}, judges


async def _from_production(caller: Caller, request: NewLabelQueue) -> Source:
    agent = await caller.find(Agent, request.agent or "", field="agent")
    newest = select(func.max(ProductionRun.number)).where(ProductionRun.environment_id == caller.environment_id)
    source = {"agent_id": agent.id, "last_number": (await caller.db.exec(newest)).one() or 0}
    if request.monitor is None:
        return source, []
    monitor = await monitors.find(caller, agent.name, request.monitor, field="monitor")
    if monitor.unit == "session":
        raise Invalid("It scores whole sessions, and a queue shows single runs. Leave the monitor out.", "monitor")
    stored = await monitors.stored_evaluators(caller.db, monitor)
    return source | {"monitor_id": monitor.id}, [(each.first_name, each.kind, each.config) for each in stored]


def _criteria_of(evaluators: Iterable[tuple[str, str, dict[str, Any]]]) -> list[dict[str, Any]]:
    """The judges' criteria, each under the name that runs show its score by."""
    built = {name: build_evaluator(kind, config, name) for name, kind, config in evaluators}
    clashes = clashing({name: each.score_names(None) for name, each in built.items()})
    return [
        criterion | {"name": f"{name}.{own}" if own in clashes else own, "rubric": judge.rubrics()[own]}
        for name, judge in built.items()
        if judge.is_judge
        for criterion in judge.written["criteria"]
        for own in [criterion["name"]]
    ]


async def draw_more(caller: Caller, queue: LabelQueue, size: int) -> None:
    if queue.runs + size > MOST_RUNS:
        raise Invalid(f"A queue holds at most {MOST_RUNS:,} runs, and this one has {queue.runs:,}.", "size")
    if not await draws.draw(caller, queue, size):
        raise Conflict("It already has every run that it was drawn from. For newer runs, make another queue.")


async def delete_queue(caller: Caller, queue: LabelQueue) -> None:
    """Its labels stay on their runs."""
    await caller.db.exec(update(StoredScore).filter_by(queue_id=queue.id).values(queue_id=None))
    await caller.db.delete(queue)


def _values(caller: Caller, queue: LabelQueue) -> dict[str, Any]:
    asker = {"account": caller.account_id, "token": caller.token_id, "person": labels.person_of(caller)}
    return asker | {"queue": queue.id, "criteria": len(queue.rubric), "wanted": queue.labels_per_run}


async def view(caller: Caller, queue: LabelQueue) -> LabelQueueView:
    monitor = await caller.db.get(Monitor, queue.monitor_id) if queue.monitor_id else None
    return LabelQueueView(
        **queue.model_dump(),
        **(await sql(caller.db, _PROGRESS, **_values(caller, queue))).one()._asdict(),
        experiment=queue.experiment_id,
        agent=(await caller.db.get_one(Agent, queue.agent_id)).name,
        monitor=monitor.name if monitor else None,
        is_random_sample=queue.is_random_sample,
    )


async def list_queues(caller: Caller, paging: Paging) -> Page[LabelQueueView]:
    """Newest first."""
    refuse_builder(caller)
    found, cursor = await read_page(caller.db, caller.own(LabelQueue), LabelQueue.id, paging, newest_first=True)
    return Page(items=[await view(caller, queue) for queue in found], next=cursor)


async def next_run(caller: Caller, queue: LabelQueue, *, skipped: bool = False) -> NextRun:
    """The first run that still needs the caller's label. The queue must be locked, so that no two get one place."""
    db, person = caller.db, labels.person_of(caller)
    claims = delete(LabelClaim).filter_by(queue_id=queue.id, person=person)
    await db.exec(claims if skipped else claims.where(col(LabelClaim.expires_at).is_not(None)))
    skips = await count_skips(caller, queue)
    if (position := (await sql(db, _NEXT, **_values(caller, queue))).scalar()) is None:
        return NextRun(run=None, skipped=skips)
    db.add(LabelClaim(queue_id=queue.id, position=position, person=person, expires_at=now() + CLAIM_LASTS))
    return NextRun(run=await run_to_label(caller, queue, position), skipped=skips)


async def count_skips(caller: Caller, queue: LabelQueue) -> int:
    skips = select(func.count()).select_from(LabelClaim).filter_by(queue_id=queue.id, expires_at=None)
    return (await caller.db.exec(skips.filter_by(person=labels.person_of(caller)))).one()


async def _run_at(caller: Caller, queue: LabelQueue, position: int) -> str:
    if drawn := await caller.db.get(DrawnRun, (queue.id, position)):
        return drawn.run_id
    raise NotFound(f"The queue {queue.name!r} has no run {position}; it has {queue.runs:,}.")


async def _content(caller: Caller, run_id: str) -> tuple[Case, list[dict[str, Any]]]:
    """What a judge is shown of the run, and its tool calls."""
    if not (place := in_experiment(run_id)):
        run = await runs.find_run(caller, run_id)
        return production_case(run), (await runs.calls_of(caller.db, [run_id])).get(run_id, [])
    found = await results.find_run(caller, *place)
    experiment, row = found.experiment, found.row
    item = (await experiment_items.items_for(caller.db, experiment, [row.seq]))[row.seq]
    case = case_of(
        ItemMapping(experiment.mapping), item, jsontext.stored(row.output), jsontext.stored(row.details) or {}
    )
    return case, (await tool_calls.calls_of(caller.db, {run_id: row.attempt})).get(run_id, [])


async def _own_labels(caller: Caller, queue: LabelQueue, run_id: str) -> list[StoredScore]:
    wanted = (queue.id, labels.person_of(caller), False)
    return [row for row in await scores.rows_of(caller.db, run_id) if (row.queue_id, row.person, row.settles) == wanted]


async def run_to_label(caller: Caller, queue: LabelQueue, position: int) -> RunToLabel:
    run_id, rubric = await _run_at(caller, queue, position), Rubric(queue.rubric)
    case, calls = await _content(caller, run_id)
    own = await _own_labels(caller, queue, run_id)
    return RunToLabel(
        position=position,
        input=case.input,
        expected=case.expected,
        output=case.judged_output,
        compared=case.output if case.compared is MISSING else case.compared,
        tool_calls=calls,
        questions=[
            LabelQuestion(
                name=name,
                rubric=as_asked(rubric.questions[name], case),
                scale=criterion.scale,
                choices=list(criterion.choices) if criterion.choices else None,
            )
            for name, criterion in rubric.criteria.items()
        ],
        yours=persons_label(own) if own else None,
    )


def answer_in(label: StoredScore) -> Any:
    """What the person chose."""
    return label.label or (label.passed if label.value is None else int(label.value))


def persons_label(rows: Sequence[StoredScore]) -> PersonsLabel:
    """From the rows, one for each criterion, that a person gave together."""
    first = rows[0]
    return PersonsLabel(
        **first.model_dump(include={"expected", "settles", "created_at"}),
        by=first.given_by or "",
        answers={row.name: answer_in(row) for row in rows},
        comment=first.reason,
    )


async def label(caller: Caller, queue: LabelQueue, position: int, request: Answers) -> PersonsLabel:
    """It replaces the caller's own earlier label on this run, and no one else's."""
    run_id = await _run_at(caller, queue, position)
    with checking("answers"):
        given = Rubric(queue.rubric).scores(request.answers, request.comment)
    await labels.lock_run(caller, run_id)
    if request.settles and not any(row.queue_id == queue.id for row in await scores.rows_of(caller.db, run_id)):
        raise Conflict("Nobody has labelled this run, so there is nothing to settle.", "settles")
    about: dict[str, Any] = {"queue_id": queue.id, "sampled": queue.is_random_sample, "settles": request.settles}
    stored = await labels.store(caller, run_id, given, expected=request.expected, **about)
    await caller.db.exec(delete(LabelClaim).filter_by(**_claim(caller, queue, position)))
    return persons_label(stored)


def _claim(caller: Caller, queue: LabelQueue, position: int) -> dict[str, Any]:
    return {"queue_id": queue.id, "position": position, "person": labels.person_of(caller)}


async def skip(caller: Caller, queue: LabelQueue, position: int) -> None:
    """The run is left for the others."""
    if not await _own_labels(caller, queue, await _run_at(caller, queue, position)):
        await caller.db.merge(LabelClaim(**_claim(caller, queue, position), expires_at=None))
