"""What a pairwise evaluator judges a run against: the stored output of another experiment's run of the same item."""

from collections.abc import Collection
from typing import Any

from sqlalchemy import Row

from activities.contracts import run_id
from models import jsontext
from models.tables.experiments import Experiment
from scoring.scores import Opponent, as_conversation
from services.core.database import Session, int_array, sql

# Repeat meets repeat, and where the other side has fewer, they come round again.
_RUNS = """
    SELECT wanted.seq AS own, run.seq, run.outcome, run.output, CASE WHEN :simulated THEN run.details END AS details
    FROM unnest(CAST(:seqs AS int[])) AS wanted (seq), LATERAL (
        SELECT pair_key FROM experiment_items WHERE experiment_id = :id AND position = wanted.seq / :repeats OFFSET 0
    ) mine, LATERAL (
        SELECT position FROM experiment_items
        WHERE experiment_id = :other AND pair_key = mine.pair_key AND pair_key <> 0 OFFSET 0
    ) theirs, LATERAL (
        SELECT * FROM runs
        WHERE experiment_id = :other AND seq = theirs.position * :others + wanted.seq % :repeats % :others OFFSET 0
    ) run
    WHERE run.outcome <> 'error' OR (run.fault = 'agent' AND run.error_code <> 'unreachable')
"""


async def opponents_of(db: Session, experiment: Experiment, seqs: Collection[int]) -> dict[int, Opponent]:
    """By `seq`. A run that the other agent never got to make is no opponent."""
    other = await db.get(Experiment, experiment.opponent_id) if experiment.opponent_id else None
    if other is None:
        return {}
    sides = {"id": experiment.id, "repeats": experiment.repeats, "other": other.id, "others": other.repeats}
    return {
        row.own: Opponent(run_id(other.id, row.seq), row.outcome not in ("error", "asked"), _judged_output(row))
        for row in await sql(db, _RUNS, seqs=int_array(seqs), simulated=other.user is not None, **sides)
    }


def _judged_output(run: Row[Any]) -> Any:
    details = jsontext.stored(run.details)
    return as_conversation(details.get("transcript", ())) if details else jsontext.stored(run.output)


async def is_opponent(db: Session, experiment: Experiment, other: Experiment) -> bool:
    """Whether its pairwise scores are against the outputs of `other`, which a re-score or a retry shares."""
    judged = await db.get(Experiment, experiment.opponent_id) if experiment.opponent_id else None
    return judged is not None and judged.line == other.line
