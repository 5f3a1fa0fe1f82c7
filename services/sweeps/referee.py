"""Following a sweep: letting its variants advance together, dropping those that are beaten, and naming the best."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from models.schemas.experiments import Summary
from models.tables.base import now
from models.tables.experiments import Experiment, Sweep
from scoring import means
from scoring.comparison import Figure, item_rate
from scoring.measures import range_of
from scoring.race import Race
from scoring.statistics import corrected_z
from services.core.database import Session, sql
from services.experiments import comparisons, goals, lifecycle, measures
from services.experiments.summaries import summary_of
from services.sweeps import sweeps

# Items are read at most this many at a time.
STEP = 1000
MOST_UNKNOWN = 0.05


@dataclass(frozen=True)
class Standing:
    """One variant's result so far."""

    experiment: Experiment
    summary: Summary

    @property
    def items(self) -> int:
        return max(0, self.summary.finished - self.summary.faults["platform"]) // self.experiment.repeats

    @property
    def value(self) -> float | None:
        """Of the goal."""
        if self.summary.goal is not None:
            return self.summary.goal.value
        return self.summary.run_pass_rate if has_results(self.summary) else None

    @property
    def merit(self) -> float:
        """What it is ranked by."""
        sign = -1 if self.summary.goal and self.summary.goal.lower_is_better else 1
        return sign * (self.value or 0)

    @property
    def unknown_share(self) -> float:
        """Of its runs, those that could make its goal look better than it is by having no result."""
        goal = self.summary.goal
        mean = self.summary.scores.get(goal.name) if goal and goal.kind == "means" else None
        # Elsewhere an error counts as the worst that there can be.
        errors_may_flatter = (goal and goal.kind == "metrics") or (mean and mean.range != (0, 1))
        faults, spoiled = self.summary.faults, self.summary.spoiled
        # A variant may be what breaks its world or its simulated user, and just where it would have failed.
        unknown = spoiled + faults["judge"] + (faults["agent"] if errors_may_flatter else 0)
        begun = self.summary.finished - faults["platform"] + spoiled
        return unknown / max(begun, 1)

    @property
    def is_cut_short(self) -> bool:
        """It was stopped, and not by the race."""
        return self.experiment.progress.stop_reason in ("cancelled", "failed")


def has_results(summary: Summary) -> bool:
    return any(summary.outcomes.get(outcome) for outcome in ("passed", "failed", "scored")) or bool(summary.metrics)


async def standings_of(db: Session, sweep_id: str) -> list[Standing]:
    return [Standing(each, await summary_of(db, each)) for each in await sweeps.experiments_of(db, sweep_id)]


async def step(db: Session, sweep_id: str) -> bool:
    """Do what is due. True once the sweep has ended. Safe to repeat."""
    sweep = await db.get_one(Sweep, sweep_id, with_for_update={"key_share": True})
    if sweep.status != "running":
        return True
    experiments = await sweeps.experiments_of(db, sweep_id)
    if all(each.progress.status != "running" for each in experiments):
        sweep.best = await _best(db, sweep, await standings_of(db, sweep_id))
        sweep.status, sweep.finished_at = "completed", now()
    elif sweep.race is not None:
        await _race(db, sweep, dict(sweep.race), experiments)
    return sweep.status != "running"


def _reached(experiment: Experiment) -> int:
    """How many of the first items will not change any more."""
    is_running = experiment.progress.status == "running"
    return experiment.progress.frontier // experiment.repeats if is_running else experiment.items


async def _race(db: Session, sweep: Sweep, state: dict[str, Any], experiments: Sequence[Experiment]) -> None:
    race = Race.from_json(state["race"])
    racing = {at: experiments[at] for at in race.running if experiments[at].progress.stop_reason is None}
    reached = min([*map(_reached, racing.values()), race.items + STEP])
    if not racing or reached <= race.items or reached < min(sweeps.FIRST_ITEMS, experiments[0].items):
        return
    state["goal"] = state.get("goal") or await _goal_to_race_on(db, list(racing.values()))
    if state["goal"] is None:
        sweep.race = None
        await _allow(db, experiments, experiments[0].runs)
        return
    race.add(await _grades(db, racing, range(race.items, reached), state))
    sweep.race = state | {"race": vars(race)}
    left = [each for at, each in racing.items() if at in race.running]
    # The last one left has won, and need not run to its end.
    over = racing.values() if len(left) == 1 else [each for each in racing.values() if each not in left]
    await _allow(db, left, sweeps.allowed_after(reached, left))
    await lifecycle.stop(db, [each.id for each in over], "raced")


async def _allow(db: Session, experiments: Sequence[Experiment], runs: int) -> None:
    query = "UPDATE experiment_progress SET allowed = greatest(allowed, :runs) WHERE experiment_id = ANY(:ids)"
    await sql(db, query, runs=runs, ids=[each.id for each in experiments])


async def _goal_to_race_on(db: Session, experiments: Sequence[Experiment]) -> Figure | None:
    """None unless each item has a value for it, which a figure of the whole dataset has not."""
    for experiment in experiments:
        standing = Standing(experiment, await summary_of(db, experiment))
        if standing.value is not None:
            goal = goals.figure_of(standing.summary)
            return None if goal.kind == "metrics" else goal
    return None


async def _grades(
    db: Session, racing: dict[int, Experiment], positions: range, state: dict[str, Any]
) -> dict[int, list[float]]:
    """Each variant's results on these items, from 0 to 1. Keeps in `state` the range that the goal has had so far."""
    goal = Figure(*state["goal"])
    if goal.kind in ("items", "scores"):
        return {at: await _pass_rates(db, each, positions, goal.name or None) for at, each in racing.items()}
    found = {at: await measures.of_items(db, each, positions) for at, each in racing.items()}
    given = [each for each in found.values() if goal.name in each.values]
    if not given:
        return {at: [0.0] * len(positions) for at in racing}
    scale = given[0].scales[goal.name]
    state["range"] = scale.bounds or range_of(state.get("range", ()), *(each.values[goal.name] for each in given))
    axis = means.Axis.of(scale, state["range"])
    return {at: list(map(axis.grade, means.Numbers.of(each, goal.name).counted(axis))) for at, each in found.items()}


async def _pass_rates(db: Session, experiment: Experiment, positions: range, score: str | None) -> list[float]:
    query = """
        SELECT coalesce(item_result, '') FROM experiment_items
        WHERE experiment_id = :id AND position >= :first AND position < :end ORDER BY position
    """
    results = (await sql(db, query, id=experiment.id, first=positions.start, end=positions.stop)).scalars()
    return [item_rate(each, experiment.repeats, score) for each in results]


async def _best(db: Session, sweep: Sweep, standings: list[Standing]) -> list[str]:
    """The experiments that were not shown to be worse, best first. Those left in are compared with their leader."""
    running = Race.from_json(sweep.race["race"]).running if sweep.race else range(len(standings))
    left = [standings[at] for at in running if standings[at].value is not None and not standings[at].is_cut_short]
    if not left:
        return []
    # Results that are missing may be the bad ones, so a variant that lacks more of them than others is not named.
    fewest = min(each.unknown_share for each in left)
    left = sorted((each for each in left if each.unknown_share <= fewest + MOST_UNKNOWN), key=lambda each: -each.merit)
    leader, z = left[0], corrected_z(len(standings) - 1)
    others = [each for each in left[1:] if not await _is_worse(db, each, leader, z)]
    return [each.experiment.id for each in (leader, *others)]


async def _is_worse(db: Session, variant: Standing, leader: Standing, z: float) -> bool:
    pairs = await (await comparisons.Baseline.stored(db, leader.experiment)).pair_with(db, variant.experiment)
    contrast = await pairs.contrast_on(db, goals.figure_of(leader.summary))
    return contrast is not None and contrast.tested(z).verdict == "worse"
