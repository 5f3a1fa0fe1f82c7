"""`stop_early`: betting on the goal against the baseline, item by item, while an experiment runs."""

from collections.abc import Sequence
from math import nan
from typing import Any

from sqlalchemy import Row

from models.tables.experiments import Experiment
from scoring import means
from scoring.comparison import Figure, difference
from scoring.scores import Scale
from scoring.statistics import Bets
from services.core.database import Session, sql
from services.experiments import measures

_PAIRS = """
    SELECT mine.position, mine.item_result, base.position AS base_position, base.item_result AS base_result
    FROM experiment_items mine,
    LATERAL (
        SELECT position, item_result FROM experiment_items
        WHERE experiment_id = :baseline AND pair_key = mine.pair_key AND pair_key <> 0 OFFSET 0
    ) base
    WHERE mine.experiment_id = :id AND mine.position >= :first AND mine.position < :end ORDER BY mine.position
"""


async def bet(db: Session, experiment_id: str, first: int, end: int) -> None:
    """On the items at these positions. All before them must have finished: quick runs are no fair sample."""
    experiment = await db.get_one(Experiment, experiment_id)
    progress, baseline = experiment.progress, await db.get_one(Experiment, experiment.progress.baseline_id)
    pairs = (await sql(db, _PAIRS, id=experiment.id, baseline=baseline.id, first=first, end=end)).all()
    bets = Bets.from_json(progress.bets)
    for gain in await _gains(db, experiment, baseline, Figure._make(bets.on), pairs):
        bets.add(gain)
    progress.bets = bets.to_json()
    if bets.verdict is not None:
        progress.stop_reason = progress.stop_reason or "settled"


async def _gains(
    db: Session, experiment: Experiment, baseline: Experiment, goal: Figure, pairs: Sequence[Row[Any]]
) -> list[float]:
    if goal.kind in ("items", "scores"):
        repeats, score = (experiment.repeats, baseline.repeats), goal.name or None
        found = (difference(pair.item_result, pair.base_result, *repeats, score) for pair in pairs)
        return [nan if gain is None else gain for gain in found]
    new = await measures.of_items(db, experiment, [pair.position for pair in pairs])
    if goal.kind == "preferences":
        return means.preference_gains(goal.name, new)
    base = await measures.of_items(db, baseline, [pair.base_position for pair in pairs])
    # The range must be settled before the bets are, so it is that of the whole baseline.
    whole = (baseline.progress.summary or {})["scores"][goal.name]
    axis = means.Axis.of(Scale(lower_is_better=whole["lower_is_better"]), whole["range"])
    return means.gains(goal.name, new, base, [(at, at) for at in range(len(pairs))], axis)
