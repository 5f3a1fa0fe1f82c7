"""All runs of an experiment, as a `metric` evaluator is sent them."""

from typing import Any

from activities.contracts import run_id
from models import jsontext
from models.tables.experiments import Experiment
from scoring.evaluators.metric import weights_of
from scoring.mapping import ItemMapping
from scoring.scores import name_scores
from services.core.database import Session, sql
from services.core.sizes import bytes_in, parts
from services.experiments import experiment_items
from services.runs import scores

# They go in one request, which a relay must be able to carry.
MOST_BYTES = 30 * 2**20
CHUNK = 200
_RUNS = """
    SELECT seq, output, error, pair_key FROM runs, LATERAL (
        SELECT pair_key FROM experiment_items WHERE experiment_id = :id AND position = seq / :repeats OFFSET 0
    ) item WHERE experiment_id = :id AND seq >= :first AND seq < :end ORDER BY seq
"""
_SIZES = f"""
    SELECT seq, {bytes_in("output", "error", "item.input", "item.expected", "item.meta")} FROM runs, LATERAL (
        SELECT * FROM experiment_items WHERE experiment_id = :id AND position = seq / :repeats OFFSET 0
    ) ei, {experiment_items.ITEM_CONTENT} WHERE runs.experiment_id = :id AND seq >= :first AND seq < :end ORDER BY seq
"""


async def all_runs(db: Session, experiment: Experiment) -> list[dict[str, Any]] | None:
    """Errors too, which have no output. None if they come to more than MOST_BYTES."""
    runs: list[dict[str, Any]] = []
    size, place = 0, {"id": experiment.id, "dataset": experiment.dataset_id, "repeats": experiment.repeats}
    for first in range(0, experiment.runs, CHUNK):
        for seqs in parts(await sql(db, _SIZES, **place, first=first, end=first + CHUNK)):
            chunk = await _runs(db, experiment, range(seqs[0], seqs[-1] + 1))
            if (size := size + len(jsontext.dumps(chunk))) > MOST_BYTES:
                return None
            runs += chunk
    return runs


async def _runs(db: Session, experiment: Experiment, seqs: range) -> list[dict[str, Any]]:
    rows = await sql(db, _RUNS, id=experiment.id, repeats=experiment.repeats, first=seqs.start, end=seqs.stop)
    items, mapping = await experiment_items.items_for(db, experiment, seqs), ItemMapping(experiment.mapping)
    given = await scores.of_runs(db, (run_id(experiment.id, seq) for seq in seqs))
    runs = []
    for seq, output, error, pair_key in rows:
        item, own = items[seq], scores.by_evaluator(given[run_id(experiment.id, seq)])
        named = name_scores(list(own.items()), experiment.clashes)
        runs.append(
            {
                "input": mapping.input_for(item.input, item.expected, item.metadata),
                "expected": item.expected,
                "metadata": item.metadata,
                "output": jsontext.stored(output),
                "error": jsontext.stored(error),
                "scores": {name: {"passed": s.passed, "value": s.value, "label": s.label} for name, _, s in named},
                "weights": weights_of(pair_key),
            }
        )
    return runs
