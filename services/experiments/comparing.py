"""Is this experiment better than that one?"""

import asyncio
from dataclasses import dataclass
from typing import Any

from sqlalchemy.dialects.postgresql import insert
from sqlmodel import select

from models.shapes.comparisons import Comparison, Side
from models.tables.agents import AgentVersion
from models.tables.base import now
from models.tables.comparisons import StoredComparison
from models.tables.experiments import Experiment
from services.caller import Caller
from services.database import Session
from services.errors import Invalid, NotFound
from services.experiments import baselines, indexes, pairing, reading, saved_baselines, wording, yardsticks
from services.experiments.indexes import ItemIndex


@dataclass
class Baseline:
    """What an experiment is compared with: a stored experiment, or one from a saved report."""

    experiment: Experiment
    # Read when it is first needed, since a stored comparison needs none.
    index: ItemIndex | None
    side: Side

    @classmethod
    async def stored(cls, db: Session, experiment: Experiment) -> "Baseline":
        return cls(experiment, None, await side_of(db, experiment))

    async def pair_with(self, db: Session, experiment: Experiment) -> pairing.Pairs:
        self.index = self.index or await indexes.index_of(db, self.experiment)
        return pairing.Pairs(experiment, await indexes.index_of(db, experiment), self.experiment, self.index)


async def default_baseline(db: Session, experiment: Experiment) -> Baseline | None:
    if given := await saved_baselines.given_to(db, experiment):
        return Baseline(*given)
    stored = await baselines.baseline_of(db, experiment)
    return await Baseline.stored(db, stored) if stored else None


async def other_side(caller: Caller, experiment: Experiment, other_id: str | None) -> Baseline:
    """The experiment named in `with`, or else the baseline."""
    if other_id is None:
        if baseline := await default_baseline(caller.db, experiment):
            return baseline
        raise NotFound(f"{experiment.id} has no baseline: {await baselines.why_none(caller.db, experiment)}.")
    other = await reading.find_experiment(caller, other_id)
    if other.kind != experiment.kind:
        raise Invalid(f"{other.id} is of kind {other.kind!r}, and {experiment.id} of {experiment.kind!r}.", "with")
    return await Baseline.stored(caller.db, other)


async def side_of(db: Session, experiment: Experiment) -> Side:
    version = await db.get_one(AgentVersion, experiment.version_id)
    ran_at = experiment.created_at
    if experiment.root_number is not None:
        ran_at = (await db.exec(select(Experiment.created_at).where(Experiment.number == experiment.line))).one()
    return Side(
        **experiment.model_dump(include=set(Side.model_fields)),
        version=version.number,
        image=version.image,
        ran_at=ran_at,
        age_seconds=(now() - ran_at).total_seconds(),
    )


async def compare(caller: Caller, experiment: Experiment, other_id: str | None = None) -> Comparison:
    return await compare_with(caller.db, experiment, await other_side(caller, experiment, other_id))


async def compare_with(db: Session, experiment: Experiment, baseline: Baseline) -> Comparison:
    """The figures, with the verdict that they allow and its words."""
    base, figures = baseline.experiment, await _figures(db, experiment, baseline)
    changed = yardsticks.differing(experiment.scoring, base.scoring)
    overall, scores = figures["overall"], figures["scores"]
    # The runs that finish first are no fair sample, and scores by other evaluators give no difference.
    if changed or "running" in (experiment.status, base.status):
        undecided = {"verdict": "undecided", "items_needed": None}
        overall, scores = overall | undecided, {name: score | undecided for name, score in scores.items()}
    worse_scores = [name for name, score in scores.items() if score["verdict"] == "worse"]
    result = Comparison(
        **overall | ({"verdict": "worse", "items_needed": None} if worse_scores else {}),
        items_verdict=overall["verdict"],
        worse_scores=worse_scores,
        scores=scores,
        left_out=figures["left_out"],
        experiment=await side_of(db, experiment),
        baseline=baseline.side,
        partial=experiment.partial or base.partial,
        test="sequential" if pairing.is_sequential(experiment, base) else "interval",
        changed_evaluators=changed,
        message="",
        notes=[],
    )
    result.message, result.notes = wording.verdict(result), wording.notes(result)
    return result


async def _figures(db: Session, experiment: Experiment, baseline: Baseline) -> dict[str, Any]:
    keys = {"experiment_id": experiment.id, "baseline_id": baseline.side.id}
    is_kept = indexes.is_kept(experiment) and not baseline.side.saved and indexes.is_kept(baseline.experiment)
    if is_kept and (stored := await db.get(StoredComparison, keys)):
        return stored.figures
    figures = await asyncio.to_thread((await baseline.pair_with(db, experiment)).figures)
    if is_kept:
        await db.exec(insert(StoredComparison).values(**keys, figures=figures).on_conflict_do_nothing())
    return figures
