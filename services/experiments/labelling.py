"""Save outputs as expected: each item's first output, as far as the mapping compares it."""

from collections import defaultdict, deque
from collections.abc import AsyncIterator
from dataclasses import replace
from typing import Any, NamedTuple

from models import jsontext
from models.shapes.base import Page, Paging
from models.shapes.datasets import ItemContent, NewDataset
from models.shapes.labelling import ProposedAnswer, SavedOutputs, SaveOutputs
from models.tables.datasets import Dataset
from models.tables.experiments import Experiment
from scoring.mapping import ItemMapping
from scoring.values import MISSING, digest, json_equal
from services import datasets, items
from services.caller import Caller
from services.database import Session, sql
from services.errors import Invalid
from services.experiments.work import PINNED_ITEM
from services.items import StoredItem

_FIRST_RUNS = f"""
    SELECT item.*, run.outcome, run.output, run.error FROM experiment_items pin,
    LATERAL (
        SELECT * FROM runs WHERE experiment_id = :id AND seq = pin.turn * :repeats AND state = 'done' OFFSET 0
    ) run, {PINNED_ITEM}
    WHERE pin.experiment_id = :id AND pin.item_id > 0 AND pin.item_id > :after ORDER BY pin.item_id LIMIT :limit
"""


class _Answer(NamedTuple):
    item_id: int
    item: ItemContent
    expected: Any
    problem: str | None


async def _answers(db: Session, experiment: Experiment, after: int, limit: int) -> list[_Answer]:
    place = {"id": experiment.id, "dataset": experiment.dataset_id, "repeats": experiment.repeats}
    mapping, found = ItemMapping(experiment.mapping), []
    for row in await sql(db, _FIRST_RUNS, **place, after=after, limit=limit):
        item = StoredItem._make(row[: len(StoredItem._fields)]).content()
        found.append(_Answer(row.id, item, *_expected(row, mapping)))
    return found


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
    found = await _answers(db, experiment, paging.cursor or 0, paging.limit + 1)
    shown = [ProposedAnswer(**each._asdict(), input=each.item.input) for each in found[: paging.limit]]
    return Page(items=shown, next=str(shown[-1].item_id) if len(found) > paging.limit else None)


async def _chunks(db: Session, experiment: Experiment, only: list[int] | None) -> AsyncIterator[list[_Answer]]:
    after, wanted = 0, set(only or ())
    while chunk := await _answers(db, experiment, after, items.CHUNK):
        yield [each for each in chunk if only is None or each.item_id in wanted]
        after = chunk[-1].item_id


async def save_outputs(caller: Caller, experiment: Experiment, request: SaveOutputs) -> SavedOutputs:
    """An item that the draft already has gets the answer; any other is added."""
    home_id = experiment.fills_id if experiment.kind == "fill" else experiment.dataset_id
    # A branch's items are not those of any dataset that can be edited.
    home_id = None if experiment.branch else home_id
    dataset = await _destination(caller, home_id, request)
    saver = _Saver(caller.db, dataset, request.overwrite)
    twins = None if dataset.id == home_id else await _ids_by_case(caller.db, dataset)
    async for chunk in _chunks(caller.db, experiment, request.items):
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
