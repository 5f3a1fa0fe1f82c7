"""Is this experiment better than that one? The other side, the stored figures, and the verdict."""

import asyncio
from dataclasses import asdict, dataclass
from typing import Any

from sqlalchemy.dialects.postgresql import insert
from sqlmodel import select

from models.schemas.comparisons import Comparison, Side
from models.schemas.reports import ExperimentReport
from models.tables.agents import AgentVersion
from models.tables.base import now
from models.tables.experiments import Experiment, StoredComparison
from scoring.comparison import ITEMS, Contrast, Figure
from services.core.caller import Caller
from services.core.database import Session
from services.core.errors import Invalid, NotFound
from services.evaluators import evaluators
from services.experiments import baselines, experiment_items, goals, reports, variants, views
from services.experiments.experiment_items import ItemIndex
from services.experiments.pairs import Pairs, is_sequential
from services.experiments.summaries import summary_of

# All but the last can make a regression.
_KINDS = ("scores", "means", "metrics", "preferences", "usage")
_NO_FIGURE = asdict(Contrast(None, None, None, None, 0, 0, 0).tested())


@dataclass
class Baseline:
    """What an experiment is compared with: a stored experiment, or one from a saved report."""

    experiment: Experiment
    # Read when it is first needed, since a stored comparison needs none.
    index: ItemIndex | None
    side: Side
    saved: baselines.Saved | None = None

    @classmethod
    async def stored(cls, db: Session, experiment: Experiment) -> "Baseline":
        return cls(experiment, None, await side_of(db, experiment))

    async def read_index(self, db: Session) -> ItemIndex:
        self.index = self.index or await experiment_items.index_of(db, self.experiment)
        return self.index

    async def pair_with(self, db: Session, experiment: Experiment) -> Pairs:
        index, numbers = await experiment_items.index_of(db, experiment), self.saved.measures if self.saved else None
        return Pairs(experiment, index, self.experiment, await self.read_index(db), numbers)


async def default_baseline(db: Session, experiment: Experiment) -> Baseline | None:
    if given := await baselines.saved_given_to(db, experiment):
        return Baseline(*given)
    stored = await baselines.baseline_of(db, experiment)
    return await Baseline.stored(db, stored) if stored else None


async def other_side(caller: Caller, experiment: Experiment, other_id: str | None) -> Baseline:
    """The experiment named in `with`, or else the baseline."""
    if other_id is None:
        if baseline := await default_baseline(caller.db, experiment):
            return baseline
        raise NotFound(f"{experiment.id} has no baseline: {await baselines.why_none(caller.db, experiment)}.")
    other = await views.find_experiment(caller, other_id)
    if other.kind != experiment.kind:
        raise Invalid(f"{other.id} is of kind {other.kind!r}, and {experiment.id} of {experiment.kind!r}.", "with")
    return await Baseline.stored(caller.db, other)


async def side_of(db: Session, experiment: Experiment) -> Side:
    version = await db.get_one(AgentVersion, experiment.version_id)
    ran_at, branch = experiment.created_at, experiment.branch
    if experiment.root_number is not None:
        # A branch that re-scores a run of the main branch owns the scores, but did not make the outputs.
        root = select(Experiment.created_at, Experiment.branch).where(Experiment.number == experiment.line)
        ran_at, branch = (await db.exec(root)).one()
    return Side(
        **experiment.model_dump(include=set(Side.model_fields) - {"branch"}),
        **experiment.progress.model_dump(include=set(Side.model_fields)),
        version=version.number,
        image=version.image,
        variant=variants.name_of(version.number, version.config, experiment.override, experiment.label),
        branch=branch,
        ran_at=ran_at,
        age_seconds=(now() - ran_at).total_seconds(),
    )


async def compare(caller: Caller, experiment: Experiment, other_id: str | None = None) -> Comparison:
    return await compare_with(caller.db, experiment, await other_side(caller, experiment, other_id))


async def report(caller: Caller, experiment_id: str, other_id: str | None) -> ExperimentReport:
    """Against `other_id` or else, for an eval's experiment, against its baseline."""
    # A comparison is not redacted, but there is none of held-out tests unless `other_id` asks for one.
    experiment = await views.find_experiment(caller, experiment_id, will_redact=other_id is None)
    found = no_baseline = None
    if other_id is not None:
        found = await compare(caller, experiment, other_id)
    elif experiment.kind == "eval" and (baseline := await default_baseline(caller.db, experiment)):
        found = await compare_with(caller.db, experiment, baseline)
    elif experiment.kind == "eval":
        no_baseline = await baselines.why_none(caller.db, experiment)
    return reports.report_of(await views.view_of(caller, experiment), found, no_baseline)


async def compare_with(db: Session, experiment: Experiment, baseline: Baseline) -> Comparison:
    """The figures, with the verdict that they allow and its words."""
    base, summary = baseline.experiment, await summary_of(db, experiment)
    goal, changed = goals.figure_of(summary), evaluators.changed_since(base, experiment)
    figures = await _figures(db, experiment, baseline, goal)
    # The runs that finish first are no fair sample, and scores by other evaluators give no difference.
    is_open = changed or "running" in (experiment.progress.status, base.progress.status)
    verdict = {"verdict": "undecided", "items_needed": None} if is_open else {}
    overall = figures["overall"] | verdict
    kinds: dict[str, Any] = {
        kind: {name: each | verdict for name, each in figures.get(kind, {}).items()} for kind in _KINDS
    }
    of_goal = overall if goal == ITEMS else kinds[goal.kind].get(goal.name, _NO_FIGURE)
    worse = dict.fromkeys(
        name for kind in _KINDS[:-1] for name, each in kinds[kind].items() if each["verdict"] == "worse"
    )
    result = Comparison(
        **of_goal | ({"verdict": "worse", "items_needed": None} if worse or overall["verdict"] == "worse" else {}),
        **kinds,
        goal=summary.goal,
        goal_verdict=of_goal["verdict"],
        items_verdict=overall["verdict"],
        worse_scores=list(worse),
        left_out=figures["left_out"],
        experiment=await side_of(db, experiment),
        baseline=baseline.side,
        partial=experiment.progress.partial or base.progress.partial,
        test="sequential" if is_sequential(experiment, base) else "interval",
        changed_evaluators=changed,
        message="",
        notes=[],
    )
    result.message, result.notes = reports.plain(reports.verdict_text(result).paragraph), reports.notes_on(result)
    return result


async def _figures(db: Session, experiment: Experiment, baseline: Baseline, goal: Figure) -> dict[str, Any]:
    keys = {"experiment_id": experiment.id, "baseline_id": baseline.side.id}
    is_kept = (
        experiment_items.is_kept(experiment)
        and not baseline.side.saved
        and experiment_items.is_kept(baseline.experiment)
    )
    if is_kept and (stored := await db.get(StoredComparison, keys)):
        return stored.figures
    pairs = await baseline.pair_with(db, experiment)
    figures = await asyncio.to_thread(pairs.figures, await pairs.numbers(db), goal)
    if is_kept:
        await db.exec(insert(StoredComparison).values(**keys, figures=figures).on_conflict_do_nothing())
    return figures
