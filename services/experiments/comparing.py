"""Is this experiment better than that one?"""

import asyncio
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
from services.errors import Invalid
from services.experiments import baselines, indexes, pairing, reading, wording, yardsticks


async def other_side(caller: Caller, experiment: Experiment, other_id: str | None) -> Experiment:
    """The experiment named in `with`, or else the baseline."""
    if other_id is None:
        return await baselines.baseline_of(caller.db, experiment)
    other = await reading.find_experiment(caller, other_id)
    if other.kind != experiment.kind:
        raise Invalid(f"{other.id} is of kind {other.kind!r}, and {experiment.id} of {experiment.kind!r}.", "with")
    return other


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
    db, base = caller.db, await other_side(caller, experiment, other_id)
    return await judged(db, await _figures(db, experiment, base), experiment, base, await side_of(db, base))


async def judged(
    db: Session, figures: dict[str, Any], experiment: Experiment, base: Experiment, base_side: Side
) -> Comparison:
    """The figures, with the verdict that they allow and its words."""
    result = Comparison(
        **figures["overall"],
        scores=figures["scores"],
        left_out=figures["left_out"],
        experiment=await side_of(db, experiment),
        baseline=base_side,
        partial=experiment.partial or base.partial,
        test="sequential" if pairing.is_sequential(experiment, base) else "interval",
        changed_evaluators=yardsticks.differing(experiment.scoring, base.scoring),
        message="",
        notes=[],
    )
    # The runs that finish first are no fair sample, and two yardsticks give no difference.
    if result.changed_evaluators or "running" in (experiment.status, base.status):
        for difference in (result, *result.scores.values()):
            difference.verdict, difference.items_needed = "undecided", None
    result.message, result.notes = wording.verdict(result), wording.notes(result)
    return result


async def _figures(db: Session, experiment: Experiment, base: Experiment) -> dict[str, Any]:
    keys = {"experiment_id": experiment.id, "baseline_id": base.id}
    if stored := await db.get(StoredComparison, keys):
        return stored.figures
    figures = await asyncio.to_thread((await pairing.pairs_of(db, experiment, base)).figures)
    if indexes.is_kept(experiment) and indexes.is_kept(base):
        await db.exec(insert(StoredComparison).values(**keys, figures=figures).on_conflict_do_nothing())
    return figures
