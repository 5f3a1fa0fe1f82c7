"""Reading an experiment's numbers and labels from its runs. One that has ended keeps them in a single row."""

import asyncio
from array import array
from collections.abc import Callable, Sequence
from functools import cache
from math import nan
from typing import Any

from sqlalchemy.dialects.postgresql import insert

from models.schemas.comparisons import SavedBaseline, SavedMeasures
from models.tables.experiments import Experiment, StoredMeasures
from scoring.evaluators import from_pinned
from scoring.evaluators.base import Evaluator
from scoring.measures import Column, Measures, RunRow, gather
from scoring.scores import Case, OwnMetric, Scale
from scoring.values import MISSING
from services.core.database import Session, int_array, sql
from services.experiments import experiment_items

# Items are read this many at a time for their classes.
CHUNK = 5000
_ROWS = """
    SELECT seq, result_code, measures, cost, duration FROM runs
    WHERE experiment_id = :id AND seq >= :first AND seq < :end AND state = 'done'
"""


def _evaluators(experiment: Experiment) -> dict[str, Evaluator[Any]]:
    return {pinned["name"]: from_pinned(pinned) for pinned in experiment.evaluators}


def _scales(experiment: Experiment) -> Callable[[str, str], Scale]:
    evaluators = cache(lambda: _evaluators(experiment))
    # A score whose name another evaluator uses too goes by EVALUATOR.NAME.
    return lambda evaluator, score: evaluators()[evaluator].scale(score.removeprefix(f"{evaluator}."))


async def of_items(db: Session, experiment: Experiment, positions: Sequence[int]) -> Measures:
    """The scores of the items at these positions, in this order. They must be few."""
    repeats, place = experiment.repeats, {position: at for at, position in enumerate(positions)}
    query = f"{_ROWS} AND seq = ANY(CAST(:seqs AS int[]))"
    seqs = [position * repeats + repeat for position in positions for repeat in range(repeats)]
    bounds = {"first": min(seqs, default=0), "end": max(seqs, default=0) + 1, "seqs": int_array(seqs)}
    found = await sql(db, query, id=experiment.id, **bounds)
    rows = [RunRow(place[row[0] // repeats] * repeats + row[0] % repeats, *row[1:]) for row in found]
    return gather(rows, len(positions), repeats, _scales(experiment))


async def any_in(db: Session, experiment: Experiment, runs: int) -> bool:
    """Whether any of so many first runs has a number or a label."""
    query = "SELECT FROM runs WHERE experiment_id = :id AND seq < :end AND measures IS NOT NULL LIMIT 1"
    return bool((await sql(db, query, id=experiment.id, end=runs)).rowcount)


async def counted(db: Session, experiment: Experiment, items: int | None = None) -> Measures:
    """From the runs, as they now stand. With `items`, of only so many of the first."""
    items = min(experiment.items, items or experiment.items)
    found = await sql(db, _ROWS, id=experiment.id, first=0, end=items * experiment.repeats)
    rows: Any = found.all()
    measures = await asyncio.to_thread(gather, rows, items, experiment.repeats, _scales(experiment))
    measures.own_metrics = {name: OwnMetric(**each) for name, each in (experiment.progress.own_metrics or {}).items()}
    for evaluator in _evaluators(experiment).values():
        if evaluator.classifies:
            own = evaluator.own_name
            name = f"{evaluator.name}.{own}" if own in experiment.clashes else own
            measures.classes[name] = await _true_classes(db, experiment, evaluator, items)
    return measures


async def _true_classes(db: Session, experiment: Experiment, evaluator: Evaluator[Any], items: int) -> list[str | None]:
    """From the items and not from the scores, since a run that ended in an error has a class too."""
    repeats, classes = experiment.repeats, list[str | None]()
    for first in range(0, items, CHUNK):
        seqs = range(first * repeats, min(first + CHUNK, items) * repeats, repeats)
        for item in (await experiment_items.items_for(db, experiment, seqs)).values():
            case = Case(item.input, item.expected, MISSING, MISSING, metadata=item.metadata)
            classes += [evaluator.true_class(case)] * repeats
    return classes


async def measures_of(db: Session, experiment: Experiment) -> Measures:
    stored = await db.get(StoredMeasures, experiment.id) if experiment_items.is_kept(experiment) else None
    if stored is None:
        return await counted(db, experiment)
    numbers, size = array("d", stored.numbers), experiment.runs
    return Measures.from_json(stored.layout, lambda start: numbers[start : start + size])


async def store(db: Session, experiment: Experiment, measures: Measures) -> None:
    numbers = array("d")

    def append(column: Column) -> int:
        numbers.extend(column)
        return len(numbers) - len(column)

    if experiment_items.is_kept(experiment):
        row = {"experiment_id": experiment.id, "layout": measures.to_json(append), "numbers": numbers.tobytes()}
        await db.exec(insert(StoredMeasures).values(row).on_conflict_do_nothing())


async def to_save(db: Session, experiment: Experiment, positions: Sequence[int]) -> dict[str, Any] | None:
    """As a saved baseline holds them: of the items at these positions, and without cost and duration."""
    measures = await measures_of(db, experiment)
    if not measures.has_numbers:
        return None
    saved = measures.take(positions).to_json(lambda column: [value if value == value else None for value in column])
    return {part: saved[part] for part in SavedMeasures.model_fields}


def from_saved(baseline: SavedBaseline, items: int) -> Measures:
    if baseline.measures is None:
        return Measures(baseline.repeats, bytes(items * baseline.repeats))
    saved = baseline.measures.model_dump() | {"repeats": baseline.repeats, "usage": {}}
    return Measures.from_json(saved, lambda column: [nan if value is None else value for value in column])
