"""Turning outputs into expected answers.

A fill is an experiment without evaluators, on a copy of the rows that no dataset list shows. From it, or from any
experiment, each item's first output can be saved as expected, as far as the mapping compares it.
"""

from collections import defaultdict, deque
from collections.abc import AsyncIterator
from dataclasses import replace
from typing import Any, NamedTuple

from sqlmodel import col

from activities.contracts import run_id
from models import jsontext
from models.schemas.agents import Config
from models.schemas.base import Page, Paging
from models.schemas.datasets import ItemContent, NewDataset
from models.schemas.experiments import NewFill, ProposedAnswer, SavedOutputs, SaveOutputs
from models.schemas.production import RunToAdd
from models.tables.agents import Agent, AgentVersion
from models.tables.datasets import Dataset
from models.tables.experiments import Experiment
from models.tables.production import ProductionRun
from scoring.mapping import ItemMapping
from scoring.values import MISSING, digest, json_equal
from services.agents import versions
from services.core.caller import Caller, save
from services.core.database import Session, int_array, sql
from services.core.errors import Invalid, checking
from services.core.sizes import PART_BYTES, bytes_in, read_part
from services.datasets import datasets, items
from services.datasets.items import StoredItem
from services.evaluators import evals
from services.experiments import experiment_items, lifecycle, results
from services.experiments.experiment_items import ITEM_CONTENT, Selection
from services.production import collection
from services.production.runs import own_runs

OWN_OUTPUT = object()
"""In place of an expected answer: the run's own output is right."""


async def start_fill(caller: Caller, name: str, request: NewFill, key: str | None = None) -> Experiment:
    agent = await caller.find(Agent, name)
    asked = digest(["fill", name, request.model_dump()])
    if earlier := await lifecycle.started_with(caller, key, asked):
        return earlier
    version = await versions.runnable_version(caller.db, agent, request.version)
    with checking("mapping"):
        ItemMapping(request.mapping)
    source = await caller.find(Dataset, request.dataset, field="dataset") if request.dataset else None
    rows = Dataset(environment_id=caller.environment_id, purpose="fill")
    await save(caller.db, rows)
    empty = await _copy_empty(caller, source, rows) if source else await _store_rows(caller, request, rows)
    if not empty:
        raise Invalid("No answer is empty, so there is nothing to fill.", "dataset" if source else "rows")
    experiment = await lifecycle.outline(
        caller,
        version,
        rows,
        _with_model(request, version),
        kind="fill",
        capability=await evals.choose_capability(caller.db, agent, request.capability),
        mapping=request.mapping,
        fills_id=source.id if source else None,
        idempotency_key=key,
        request_digest=asked,
    )
    return await lifecycle.launch(caller, experiment, version, Selection(request.origin, empty))


def _with_model(request: NewFill, version: AgentVersion) -> NewFill:
    if request.model is None:
        return request
    keys = list(version.config["models"])
    if len(keys) != 1:
        fix = f"several ({', '.join(keys)}): name one in `override`" if keys else "none to replace"
        raise Invalid(f"Of models, the version's config has {fix}.", "model")
    override = (request.override or Config()).model_copy(update={"models": {keys[0]: request.model}})
    return request.model_copy(update={"override": override})


async def _store_rows(caller: Caller, request: NewFill, rows: Dataset) -> set[int]:
    ids = await items.add_items(caller.db, rows, [row.content() for row in request.rows])
    return {item_id for item_id, row in zip(ids, request.rows, strict=True) if row.expected is None}


async def _copy_empty(caller: Caller, source: Dataset, rows: Dataset) -> set[int]:
    """Under the same ids. Running the draft itself would publish it."""
    query = """
        INSERT INTO items (dataset_id, id, added_in, origin, input, meta, extras)
        SELECT :rows, id, 1, origin, input, meta, extras FROM items
        WHERE dataset_id = :draft AND removed_in IS NULL AND expected IS NULL RETURNING id
    """
    ids = set((await sql(caller.db, query, rows=rows.id, draft=source.id)).scalars())
    rows.revision, rows.items, rows.last_item_id = 1, len(ids), max(ids, default=0)
    await caller.db.flush()
    return ids


_FIRST_RUNS = f"""
    SELECT item.*, run.outcome, run.output, run.error FROM experiment_items ei,
    LATERAL (
        SELECT * FROM runs WHERE experiment_id = :id AND seq = ei.position * :repeats AND state = 'done' OFFSET 0
    ) run, {ITEM_CONTENT}
    WHERE ei.experiment_id = :id AND ei.item_id > 0 AND ei.item_id > :after ORDER BY ei.item_id
"""


class _Answer(NamedTuple):
    item_id: int
    item: ItemContent
    expected: Any
    problem: str | None


async def _answers(db: Session, experiment: Experiment, paging: Paging) -> tuple[list[_Answer], bool]:
    """A page of them, and whether any follow."""
    place = {"id": experiment.id, "dataset": experiment.dataset_id, "repeats": experiment.repeats}
    mapping, found = ItemMapping(experiment.mapping), []
    size = bytes_in("input", "expected", "meta", "extras", "output", "error")
    rows, more = await read_part(
        db, _FIRST_RUNS, "id", size, paging.limit, paging.most_bytes, **place, after=paging.cursor or 0
    )
    for row in rows:
        item = StoredItem._make(row[: len(StoredItem._fields)]).content()
        found.append(_Answer(row.id, item, *_expected(row, mapping)))
    return found, more


def _expected(run: Any, mapping: ItemMapping) -> tuple[Any, str | None]:
    if run.outcome == "error":
        return None, jsontext.stored(run.error)
    if run.outcome == "asked":
        return None, "The agent asked a person."
    part = mapping.compared(jsontext.stored(run.output))
    if part is None or part is MISSING:
        return None, "The output has nothing where the mapping looks for the answer."
    return part, None


def compared_part(experiment: Experiment, output: Any) -> Any:
    """The part of an output that is set beside the expected answer; all of it where it lacks that part."""
    part = ItemMapping(experiment.mapping).compared(output)
    return output if part is MISSING else part


async def list_answers(db: Session, experiment: Experiment, paging: Paging) -> Page[ProposedAnswer]:
    found, more = await _answers(db, experiment, paging)
    shown = [ProposedAnswer(**each._asdict(), input=each.item.input) for each in found]
    return Page(items=shown, next=str(shown[-1].item_id) if more else None)


async def _chunks(db: Session, experiment: Experiment, only: list[int] | None) -> AsyncIterator[list[_Answer]]:
    after, wanted = 0, set(only or ())
    while chunk := (await _answers(db, experiment, Paging(items.CHUNK, after, PART_BYTES)))[0]:
        yield [each for each in chunk if only is None or each.item_id in wanted]
        after = chunk[-1].item_id


async def save_outputs(caller: Caller, experiment: Experiment, request: SaveOutputs) -> SavedOutputs:
    return await _save(caller, experiment, request, _chunks(caller.db, experiment, request.items))


_OF_RUNS = f"""
    SELECT item.*, run.seq, run.outcome, run.output, run.error FROM unnest(CAST(:seqs AS int[])) AS wanted,
    LATERAL (SELECT * FROM runs WHERE experiment_id = :id AND seq = wanted OFFSET 0) run,
    LATERAL (SELECT * FROM experiment_items WHERE experiment_id = :id AND position = wanted / :repeats OFFSET 0) ei,
    {ITEM_CONTENT}
"""


async def save_for_runs(
    caller: Caller, experiment: Experiment, answers: dict[int, Any], request: SaveOutputs
) -> SavedOutputs:
    """`answers` are by `seq`, and each may be `OWN_OUTPUT`. Of an item's repeats, a given answer wins over that."""
    place = {"id": experiment.id, "dataset": experiment.dataset_id, "repeats": experiment.repeats}
    mapping, by_item = ItemMapping(experiment.mapping), dict[int, _Answer]()
    rows = await sql(caller.db, _OF_RUNS, **place, seqs=int_array(answers))
    for row in sorted(rows, key=lambda row: (row.id, answers[row.seq] is OWN_OUTPUT, row.seq)):
        answer = _expected(row, mapping) if answers[row.seq] is OWN_OUTPUT else (answers[row.seq], None)
        by_item.setdefault(row.id, _Answer(row.id, StoredItem._make(row[: len(StoredItem._fields)]).content(), *answer))

    async def chunks() -> AsyncIterator[list[_Answer]]:
        yield list(by_item.values())

    return await _save(caller, experiment, request, chunks())


async def save_for_production(caller: Caller, answers: dict[str, Any], request: SaveOutputs) -> SavedOutputs:
    """The same by run id. A run that the draft has already, as from a collect rule, gets its answer there."""
    db, dataset = caller.db, await _destination(caller, None, request)
    saver = _Saver(db, dataset, request.overwrite)
    found = await db.exec(
        own_runs(caller).where(col(ProductionRun.id).in_(answers)).order_by(col(ProductionRun.number))
    )
    allowed = [run for run in found.all() if run.input is not None and not await collection.why_not(db, run)]
    in_draft, known = await collection.items_from(db, dataset, list(answers)), {}
    saver.saved.no_answer = len(answers) - len(allowed)
    for run, own in zip(allowed, await collection.contents_of(db, allowed), strict=True):
        content = own if answers[run.id] is OWN_OUTPUT else replace(own, expected=answers[run.id])
        if run.id in in_draft:
            known[in_draft[run.id]] = _Answer(in_draft[run.id], content, content.expected, None)
        else:
            await collection.add_content(db, dataset, RunToAdd(run=run.id), content)
            saver.saved.added += 1
    await saver.update(known)
    return saver.saved


async def _save(
    caller: Caller, experiment: Experiment, request: SaveOutputs, chunks: AsyncIterator[list[_Answer]]
) -> SavedOutputs:
    """An item that the draft already has gets the answer; any other is added."""
    home_id = experiment.fills_id if experiment.kind == "fill" else experiment.dataset_id
    # A branch's items are not those of any dataset that can be edited.
    home_id = None if experiment.branch else home_id
    dataset = await _destination(caller, home_id, request)
    saver = _Saver(caller.db, dataset, request.overwrite)
    twins = None if dataset.id == home_id else await _ids_by_case(caller.db, dataset)
    async for chunk in chunks:
        answered = [each for each in chunk if each.problem is None]
        saver.saved.no_answer += len(chunk) - len(answered)
        if twins is None:
            await saver.update({each.item_id: each for each in answered})
        else:
            await saver.add_or_update(answered, twins)
    return saver.saved


async def _destination(caller: Caller, home_id: int | None, request: SaveOutputs) -> Dataset:
    if request.dataset is None:
        if home_id is None or request.new:
            raise Invalid("Name the dataset to save to.", "dataset")
        return await caller.find(Dataset, (await caller.get(Dataset, home_id)).name, locked=True)
    if request.new:
        return await datasets.create_dataset(caller, NewDataset(name=request.dataset))
    return await caller.find(Dataset, request.dataset, locked=True, field="dataset")


def _case(item: ItemContent) -> str:
    return digest([item.input, item.metadata or None])


async def _ids_by_case(db: Session, dataset: Dataset) -> dict[str, deque[int]]:
    ids: dict[str, deque[int]] = defaultdict(deque)
    async for chunk in items.item_chunks(db, dataset.id, dataset.revision):
        for stored in chunk:
            ids[_case(stored.content())].append(stored.id)
    return ids


class _Saver:
    def __init__(self, db: Session, dataset: Dataset, overwrite: bool) -> None:
        self._db, self._dataset, self._overwrite = db, dataset, overwrite
        self.saved = SavedOutputs(dataset=dataset.name)

    async def update(self, answers: dict[int, _Answer]) -> None:
        """`answers` are by the id of the draft's item that each is for."""
        stored, edited = await items.items_by_id(self._db, self._dataset, answers), {}
        for item_id, answer in answers.items():
            item = stored[item_id].content() if item_id in stored else None
            if item is None or not json_equal(item.input, answer.item.input):
                self.saved.changed_since += 1
            elif item.expected is None or (self._overwrite and not json_equal(item.expected, answer.expected)):
                edited[item_id] = replace(item, expected=answer.expected)
            else:
                self.saved.kept += 1
        self.saved.updated += await items.replace_items(self._db, self._dataset, edited)

    async def add_or_update(self, answers: list[_Answer], twins: dict[str, deque[int]]) -> None:
        known, fresh = {}, []
        for answer in answers:
            if ids := twins.get(_case(answer.item)):
                known[ids.popleft()] = answer
            else:
                fresh.append(replace(answer.item, expected=answer.expected, key=None))
        await self.update(known)
        self.saved.added += len(await items.add_items(self._db, self._dataset, fresh))


async def item_from_run(caller: Caller, experiment_id: str, seq: int) -> ItemContent:
    """An eval's run as a new item: its own item, with the compared part of its output as the expected answer."""
    found = await results.find_run(caller, experiment_id, seq)
    experiment, row = found.experiment, found.row
    if experiment.kind == "tests":
        raise Invalid("It is a run of a conversation test, which has no single input.", "run")
    if row.state != "done":
        raise Invalid("Only a run that has ended can be added; this one is still running.", "run")
    item = (await experiment_items.items_for(caller.db, experiment, [seq]))[seq]
    metadata = (item.metadata if isinstance(item.metadata, dict) else {}) | {"run": run_id(experiment.id, seq)}
    given = (*experiment_items.GIVEN_TO_AGENT, experiment_items.WORLD_STATE)
    extras = {name: item.extras[name] for name in given if name in item.extras}
    answer = None if row.output is None else compared_part(experiment, jsontext.stored(row.output))
    return ItemContent(item.input, answer, metadata, extras=extras)
