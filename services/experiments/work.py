"""What workers read: the items to call the agent on, and the outputs to judge."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from models import jsontext
from models.shapes.datasets import ItemContent
from models.tables.experiments import Experiment
from services.database import Session, int_array, sql
from services.experiments.results import Scores, read_scores
from services.items import StoredItem

# Joins `item` to a row of experiment_items named `pin`. OFFSET 0 holds the planner to one lookup per row.
PINNED_ITEM = """LATERAL (
    SELECT id, added_in, key, origin, input, expected, meta, extras FROM items
    WHERE dataset_id = :dataset AND id = pin.item_id AND added_in = pin.added_in OFFSET 0
) item"""


@dataclass(slots=True)
class Answered:
    """A run whose output is stored and not yet scored."""

    seq: int
    attempt: int
    item: ItemContent
    output: Any
    details: dict[str, Any]
    # Scores that it brought along from another experiment; their evaluators do not run again.
    scores: Scores


async def items_for(db: Session, experiment: Experiment, seqs: Collection[int]) -> dict[int, ItemContent]:
    """The item of each of these runs, by `seq`."""
    if not seqs:
        return {}
    query = f"""
        SELECT pin.turn, item.* FROM experiment_items pin, {PINNED_ITEM}
        WHERE pin.experiment_id = :id AND pin.turn BETWEEN :low AND :high AND pin.turn = ANY(CAST(:turns AS int[]))
    """
    turns = {seq // experiment.repeats for seq in seqs}
    bounds = {"low": min(turns), "high": max(turns), "turns": int_array(turns)}
    rows = await sql(db, query, id=experiment.id, dataset=experiment.dataset_id, **bounds)
    by_turn = {row[0]: StoredItem._make(row[1:]).content() for row in rows}
    return {seq: by_turn[seq // experiment.repeats] for seq in seqs}


async def awaiting_scores(db: Session, experiment_id: str, seqs: range) -> tuple[list[int], int]:
    """The runs of a range that can be judged now, and how many the agent has yet to answer."""
    query = """
        SELECT string_agg(seq::text, ',' ORDER BY seq) FILTER (WHERE state = 'answered'),
            count(*) FILTER (WHERE state IN ('answered', 'done', 'held'))
        FROM runs WHERE experiment_id = :id AND seq >= :first AND seq < :end
    """
    ready, answered = (await sql(db, query, id=experiment_id, first=seqs.start, end=seqs.stop)).one()
    return [int(seq) for seq in ready.split(",")] if ready else [], len(seqs) - answered


async def answered_runs(db: Session, experiment: Experiment, seqs: Collection[int]) -> list[Answered]:
    query = """
        SELECT seq, attempt, output, details, scores FROM runs
        WHERE experiment_id = :id AND seq BETWEEN :low AND :high AND seq = ANY(CAST(:seqs AS int[])) ORDER BY seq
    """
    rows = await sql(db, query, id=experiment.id, low=min(seqs), high=max(seqs), seqs=int_array(seqs))
    items, read = await items_for(db, experiment, seqs), jsontext.stored
    return [
        Answered(seq, attempt, items[seq], read(output), read(details) or {}, _standing(experiment, scores))
        for seq, attempt, output, details, scores in rows
    ]


def _standing(experiment: Experiment, stored: str | None) -> Scores:
    """Of the scores that a run brought along, those that need not be given again."""
    retrying = experiment.derived_by == "retry"
    return {
        name: scores
        for name, scores in read_scores(jsontext.stored(stored)).items()
        if name in experiment.reused and not (retrying and any(score.broke for score in scores))
    }
