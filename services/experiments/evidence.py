"""Gathering all that the gate looks at."""

import asyncio
from collections import Counter
from collections.abc import Iterable, Set
from dataclasses import replace
from itertools import compress

from models.schemas.comparisons import Comparison
from models.schemas.experiments import Summary
from models.tables.experiments import Experiment, select_experiments
from scoring import figures
from scoring.evaluators import KINDS
from scoring.gate import Evidence, Requirement, Usage
from scoring.means import Link
from scoring.measures import Measures
from scoring.regression import Counts, Pair
from services.core.database import Session, sql
from services.experiments import baselines, experiment_items, goals, measures, removals
from services.experiments.comparisons import Baseline
from services.experiments.experiment_items import ItemIndex
from services.experiments.pairs import NumbersOfBoth
from services.experiments.removals import HeldTo, is_same_agent
from services.runs import scores


class Items:
    """An experiment's items, each with its item result and the baseline's, which is empty if the baseline lacks it."""

    def __init__(
        self, index: ItemIndex, item_results: list[tuple[str, str]], marked: Set[int], earlier: HeldTo
    ) -> None:
        self.ids, self.pair_keys = list(index.ids), index.pair_keys
        self.item_results, self.earlier = item_results, earlier
        keys = marked | earlier.must_pass
        self.must_pass = {item for item, key in zip(self.ids, index.pair_keys, strict=True) if key in keys}

    @classmethod
    async def read(cls, db: Session, experiment: Experiment, baseline: Baseline | None) -> "Items":
        marked = await experiment_items.must_pass_keys(db, experiment)
        earlier = await removals.held_to(db, experiment, baseline)
        if baseline is None:
            index = await experiment_items.index_of(db, experiment)
            return cls(index, [(index.item_results[code], "") for code in index.codes], marked, earlier)
        pairs = await baseline.pair_with(db, experiment)
        return cls(pairs.index, pairs.all_item_results(), marked, earlier)

    def pairs(self, only: set[int] | None = None) -> list[Pair]:
        item_results = (
            self.item_results if only is None else compress(self.item_results, (item in only for item in self.ids))
        )
        return _counted(item_results)


def _counted(item_results: Iterable[tuple[str, str]]) -> list[Pair]:
    return [Pair.of(*both, items) for both, items in Counter(item_results).items()]


def has_numbers(summary: Summary) -> bool:
    return bool(summary.metrics) or any(score.range is not None for score in summary.scores.values())


async def evidence_of(
    db: Session, experiment: Experiment, require: Requirement, baseline: Baseline | None, comparison: Comparison | None
) -> Evidence:
    items, summary = await Items.read(db, experiment, baseline), Summary(**experiment.progress.summary or {})
    gave_scores = await scores.evaluators_in(db, experiment.id)
    for_each_run = [each["name"] for each in experiment.evaluators if not KINDS[each["kind"]].reads_all_runs]
    evidence = Evidence(
        pairs=await asyncio.to_thread(items.pairs),
        repeats=experiment.repeats,
        must_pass=items.pairs(items.must_pass) if items.must_pass else (),
        score_names=experiment.score_names,
        idle_evaluators=[name for name in for_each_run if name not in gave_scores],
        goal=goals.figure_of(summary),
        aliases=await goals.aliases_of(db, experiment, [*require.scores, *require.at_least, *require.at_most]),
        usage=await _usage(db, experiment),
        baseline_repeats=baseline.side.repeats if baseline else None,
        needs_baseline=bool(baseline) or not await baselines.is_first_live_run(db, experiment),
        changed_evaluators=comparison.changed_evaluators if comparison else (),
        status=experiment.progress.status,
        stopped_as_worse=experiment.progress.verdict == (experiment.progress.bets or {}).get("verdict") == "worse",
    )
    removed = await removals.removed_keys(db, experiment, items.earlier, set(items.pair_keys))
    base = await baseline.read_index(db) if baseline else None
    evidence = _with_removed(evidence, removed, items.earlier.must_pass, base)
    if baseline is not None:
        return await _against(db, experiment, baseline, evidence, removed)
    if not has_numbers(summary):
        return evidence
    alone = NumbersOfBoth(await measures.measures_of(db, experiment), Measures(1, b""), is_opponent=False)
    return await asyncio.to_thread(_with_numbers, evidence, alone, [(at, None) for at in range(experiment.items)])


def _with_removed(evidence: Evidence, removed: Set[int], must_pass: Set[int], base: ItemIndex | None) -> Evidence:
    """Removing the items that an agent fails must not clear it, so those that a changed agent lacks are missing."""
    results = base.results_of(removed) if base else {}

    def without_runs(keys: Iterable[int]) -> list[Pair]:
        return _counted(("", results.get(key, "")) for key in keys)

    guarded = [*evidence.must_pass, *without_runs(removed & must_pass)]
    return replace(evidence, removed=without_runs(removed), must_pass=guarded)


async def _against(
    db: Session, experiment: Experiment, baseline: Baseline, evidence: Evidence, removed: Set[int]
) -> Evidence:
    pairs = await baseline.pair_with(db, experiment)
    base, both = pairs.base_index, await pairs.numbers(db)
    if not is_same_agent(experiment, baseline):
        evidence = replace(evidence, dropped_scores=await _lost_by_rescoring(db, baseline.experiment))
    if not (both.new.has_numbers or both.base.has_numbers):
        return evidence
    gone = (position for position, key in zip(base.positions, base.pair_keys, strict=True) if key in removed)
    links = [*pairs.links, *((None, position) for position in gone)]
    return await asyncio.to_thread(_with_numbers, evidence, both, links)


async def _lost_by_rescoring(db: Session, baseline: Experiment) -> list[str]:
    """The scores and metrics that it had when it was first run, unless as many others have taken their place."""
    if baseline.root_number is None:
        return []
    first = (await db.exec(select_experiments().where(Experiment.number == baseline.root_number))).one()
    then, now = _measured(first), _measured(baseline)
    return sorted(then - now) if len(then) > len(now) else []


def _measured(experiment: Experiment) -> set[str]:
    summary = Summary(**experiment.progress.summary or {})
    return {
        *summary.metrics,
        *(name for name, each in summary.scores.items() if each.passed + each.failed + each.scored),
    }


def _with_numbers(evidence: Evidence, both: NumbersOfBoth, links: list[Link]) -> Evidence:
    outlooks = figures.outlooks(both.new, both.base, links, both.is_opponent)
    values, valued = figures.possible_values(both.new), figures.runs_with_values(both.new)
    return replace(evidence, values=values, runs_with_values=valued, outlooks=outlooks)


async def _usage(db: Session, experiment: Experiment) -> Usage:
    summary, limit = experiment.progress.summary or {}, (experiment.require or {}).get("p95")
    not_made = summary["faults"]["platform"] + summary["unreached"]
    usage = Usage(summary["known_cost"], summary["cost"] is not None and not not_made, summary["p95_duration"])
    if limit is None:
        return usage
    query = """
        SELECT count(*) FILTER (WHERE duration <= :limit), count(*) FILTER (WHERE duration > :limit)
        FROM runs WHERE experiment_id = :id AND fault IS DISTINCT FROM 'platform'
    """
    quick, slow = (await sql(db, query, id=experiment.id, limit=limit)).one()
    return replace(usage, durations=Counts(quick, slow, experiment.runs - quick - slow))
