"""Is this experiment better than that one? Their items in pairs, the figures, and the verdict."""

import asyncio
from collections import Counter
from dataclasses import asdict, dataclass
from functools import cache, cached_property
from typing import Any

from sqlalchemy.dialects.postgresql import insert
from sqlmodel import col, select

from models.schemas.comparisons import Cell, Column, Comparison, Matrix, Side
from models.schemas.evals import Gate
from models.schemas.reports import ExperimentReport
from models.tables.agents import AgentVersion
from models.tables.base import now
from models.tables.datasets import Dataset
from models.tables.evals import Eval
from models.tables.experiments import Experiment, StoredComparison
from scoring import comparison
from scoring.statistics import Bets
from services.core.caller import Caller
from services.core.database import Session
from services.core.errors import Invalid, NotFound
from services.evaluators import evaluators
from services.experiments import baselines, experiment_items, reports, views
from services.experiments.experiment_items import ItemIndex
from services.experiments.summaries import summary_of

COLUMNS = 6


class Pairs:
    def __init__(self, new: Experiment, index: ItemIndex, base: Experiment, base_index: ItemIndex) -> None:
        self.new, self.index, self.base, self.base_index = new, index, base, base_index
        # For each of the new experiment's items, its place in the baseline's index.
        self.places = index.places_in(base_index)
        self._repeats = (new.repeats, base.repeats)
        self._change = cache(comparison.change)
        self._difference = cache(comparison.difference)

    def _item_results(self, at: int, place: int) -> tuple[str, str]:
        return self.index.item_results[self.index.codes[at]], self.base_index.item_results[self.base_index.codes[place]]

    def change(self, at: int, score: str | None) -> comparison.Change | None:
        place = self.places[at]
        return None if place is None else self._change(*self._item_results(at, place), *self._repeats, score)

    def all_item_results(self) -> list[tuple[str, str]]:
        """For each item, its item result and the baseline's, which is empty if the baseline lacks the item."""
        own, base = self.index.item_results, [self.base_index.item_results[code] for code in self.base_index.codes]
        both = zip(self.index.codes, self.places, strict=True)
        return [(own[code], "" if place is None else base[place]) for code, place in both]

    def baseline_only(self) -> Counter[str]:
        """The item results of the baseline's items that the new experiment lacks, each with its count."""
        paired, base = set(self.places), self.base_index
        return Counter(base.item_results[code] for place, code in enumerate(base.codes) if place not in paired)

    def figures(self) -> dict[str, Any]:
        base_codes = self.base_index.codes
        both = zip(self.index.codes, self.places, strict=True)
        counts = Counter([(code, base_codes[place]) for code, place in both if place is not None])
        groups = (
            (self.index.item_results[new], self.base_index.item_results[base], n) for (new, base), n in counts.items()
        )
        paired = asdict(comparison.compare(groups, *self._repeats))
        if is_sequential(self.new, self.base):
            for score, difference in [(None, paired["overall"]), *paired["scores"].items()]:
                difference.update(verdict=self._bet(score, 1 if score is None else paired["tests"]), items_needed=None)
        unpaired = {"changed": self.new.items - counts.total(), "baseline_only": self.base.items - counts.total()}
        return paired | {"left_out": unpaired | paired["left_out"]}

    @cached_property
    def _in_order(self) -> list[tuple[str, str]]:
        """The pairs in the seeded order of the side that may stop early, up to its first unfinished item."""
        side = self.new if self.new.stop_early else self.base
        by_position: list[tuple[str, str] | None] = [None] * side.items
        for at, place in enumerate(self.places):
            if place is not None:
                position = self.index.positions[at] if side is self.new else self.base_index.positions[place]
                by_position[position] = self._item_results(at, place)
        return [pair for pair in by_position[: side.progress.frontier // side.repeats] if pair]

    def _bet(self, score: str | None, tests: int) -> str:
        bets = Bets(tests)
        for pair in self._in_order:
            if difference := self._difference(*pair, *self._repeats, score):
                bets.add(difference)
                if bets.verdict:
                    return bets.verdict
        return "undecided"


def is_sequential(new: Experiment, base: Experiment) -> bool:
    """Whether the results decided when a side stopped. An interval is then invalid, so the betting test decides."""
    return new.stop_early or (base.stop_early and base.progress.partial)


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

    async def pair_with(self, db: Session, experiment: Experiment) -> Pairs:
        self.index = self.index or await experiment_items.index_of(db, self.experiment)
        return Pairs(experiment, await experiment_items.index_of(db, experiment), self.experiment, self.index)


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
    ran_at = experiment.created_at
    if experiment.root_number is not None:
        ran_at = (await db.exec(select(Experiment.created_at).where(Experiment.number == experiment.line))).one()
    return Side(
        **experiment.model_dump(include=set(Side.model_fields)),
        **experiment.progress.model_dump(include=set(Side.model_fields)),
        version=version.number,
        image=version.image,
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
    base, figures = baseline.experiment, await _figures(db, experiment, baseline)
    changed = evaluators.differing(experiment.scoring, base.scoring)
    overall, scores = figures["overall"], figures["scores"]
    # The runs that finish first are no fair sample, and scores by other evaluators give no difference.
    if changed or "running" in (experiment.progress.status, base.progress.status):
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
        partial=experiment.progress.partial or base.progress.partial,
        test="sequential" if is_sequential(experiment, base) else "interval",
        changed_evaluators=changed,
        message="",
        notes=[],
    )
    result.message, result.notes = reports.plain(reports.verdict_text(result).paragraph), reports.notes_on(result)
    return result


async def _figures(db: Session, experiment: Experiment, baseline: Baseline) -> dict[str, Any]:
    keys = {"experiment_id": experiment.id, "baseline_id": baseline.side.id}
    is_kept = (
        experiment_items.is_kept(experiment)
        and not baseline.side.saved
        and experiment_items.is_kept(baseline.experiment)
    )
    if is_kept and (stored := await db.get(StoredComparison, keys)):
        return stored.figures
    figures = await asyncio.to_thread((await baseline.pair_with(db, experiment)).figures)
    if is_kept:
        await db.exec(insert(StoredComparison).values(**keys, figures=figures).on_conflict_do_nothing())
    return figures


async def matrix_of(caller: Caller, name: str) -> Matrix:
    row = await caller.find(Eval, name)
    query = views.own_experiments(caller).where(Experiment.eval_id == row.id).order_by(col(Experiment.number).desc())
    shown = (await caller.db.exec(query.limit(COLUMNS))).all()[::-1]
    columns = [await _column(caller.db, experiment, shown[0]) for experiment in shown]
    for column in columns[1:]:
        # Items that never ran have not passed, which says nothing of the agent.
        if all(each.status == "completed" and not each.partial for each in (column, columns[0])):
            _set_against(column.items_passed, columns[0].items_passed)
        for score, cell in column.scores.items():
            _set_against(cell, columns[0].scores.get(score))
    scores = list(dict.fromkeys(score for column in reversed(columns) for score in column.scores))
    dataset = await caller.db.get_one(Dataset, row.dataset_id)
    return Matrix(eval=row.name, dataset=dataset.name, scores=scores, columns=columns)


async def _column(db: Session, experiment: Experiment, oldest: Experiment) -> Column:
    summary = await summary_of(db, experiment)
    return Column(
        **dict(await side_of(db, experiment)),
        gate=Gate.model_validate(experiment.progress.gate) if experiment.progress.gate else None,
        same_evaluators=experiment.scoring == oldest.scoring,
        items_passed=Cell(
            passed=summary.items_passed,
            out_of=summary.items,
            rate=summary.items_passed_rate,
            interval=summary.items_passed_interval,
        ),
        scores={name: Cell(**dict(each), out_of=each.passed + each.failed) for name, each in summary.scores.items()},
        cost_per_item=summary.cost_per_item,
        p95_duration=summary.p95_duration,
    )


def _set_against(cell: Cell, oldest: Cell | None) -> None:
    if oldest is not None and oldest.rate is not None and cell.rate is not None:
        cell.difference = cell.rate - oldest.rate
