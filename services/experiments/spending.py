"""`max_cost` and `stop_early`: when to start nothing more, and how far dispatch may run ahead of scoring."""

from models.tables.experiments import Experiment
from scoring.comparison import difference
from scoring.stopping import Bets
from services.database import Session, sql

LEAD_PER_SLOT = 4
OUT_OF_MONEY = ("max_cost", "cost_unknown")
_STEP = 2000


def is_watched(experiment: Experiment) -> bool:
    return experiment.max_cost is not None or experiment.stop_early


def dispatch_bound(experiment: Experiment, frontier: int) -> int:
    """The first run that may not start yet."""
    return frontier + LEAD_PER_SLOT * experiment.concurrency if is_watched(experiment) else experiment.runs


async def advance(db: Session, experiment: Experiment) -> None:
    """Move the frontier over finished runs, and bet on the items behind it. The experiment's row must be locked."""
    turn = experiment.frontier // experiment.repeats
    experiment.frontier = await _first_unfinished(db, experiment)
    until = experiment.frontier // experiment.repeats
    if experiment.baseline_id is not None and until > turn:
        await _bet(db, experiment, turn, until)


async def _first_unfinished(db: Session, experiment: Experiment) -> int:
    query = "SELECT seq FROM runs WHERE experiment_id = :id AND seq >= :first AND seq < :end AND state = 'done'"
    seq = end = experiment.frontier
    while seq == end:
        end = seq + _STEP
        done = set((await sql(db, query, id=experiment.id, first=seq, end=end)).scalars())
        while seq in done:
            seq += 1
    return seq


async def _bet(db: Session, experiment: Experiment, first: int, end: int) -> None:
    # Items go in by their seeded order and only once all before them have finished: quick runs are no fair sample.
    query = """
        SELECT mine.rollup, base.rollup AS base, (SELECT repeats FROM experiments WHERE id = :baseline) AS repeats
        FROM experiment_items mine,
        LATERAL (
            SELECT rollup FROM experiment_items
            WHERE experiment_id = :baseline AND pair_key = mine.pair_key AND pair_key <> 0 OFFSET 0
        ) base
        WHERE mine.experiment_id = :id AND mine.turn >= :first AND mine.turn < :end ORDER BY mine.turn
    """
    bets = Bets.from_json(experiment.bets)
    pairs = await sql(db, query, id=experiment.id, baseline=experiment.baseline_id, first=first, end=end)
    for pair in pairs:
        change = difference(pair.rollup, pair.base, experiment.repeats, pair.repeats)
        if change is not None:
            bets.add(change)
    experiment.bets = bets.to_json()
    if bets.verdict is not None:
        experiment.stop_reason = experiment.stop_reason or "settled"
