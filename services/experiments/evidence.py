"""Gathering all that the gate looks at."""

import asyncio
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from itertools import compress

from models import jsontext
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
from services.experiments import baselines, experiment_items, goals, measures
from services.experiments.comparisons import Baseline
from services.experiments.pairs import NumbersOfBoth
from services.runs import scores


class Items:
    """An experiment's items, each with its item result and the baseline's, which is empty if the baseline lacks it."""

    def __init__(self, ids: Iterable[int], item_results: list[tuple[str, str]], must_pass: set[int]) -> None:
        self.ids, self.item_results, self.must_pass = list(ids), item_results, must_pass

    @classmethod
    async def read(cls, db: Session, experiment: Experiment, baseline: Baseline | None) -> "Items":
        must_pass = await _marked_must_pass(db, experiment)
        if baseline is None:
            index = await experiment_items.index_of(db, experiment)
            return cls(index.ids, [(index.item_results[code], "") for code in index.codes], must_pass)
        pairs = await baseline.pair_with(db, experiment)
        return cls(pairs.index.ids, pairs.all_item_results(), must_pass)

    def pairs(self, only: set[int] | None = None) -> list[Pair]:
        item_results = (
            self.item_results if only is None else compress(self.item_results, (item in only for item in self.ids))
        )
        return [Pair.of(*both, items) for both, items in Counter(item_results).items()]


def is_same_agent(experiment: Experiment, baseline: Baseline | None) -> bool:
    return baseline is not None and baseline.experiment.fingerprint == experiment.fingerprint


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
    if baseline is not None:
        return await _against(db, experiment, baseline, evidence)
    if not has_numbers(summary):
        return evidence
    alone = NumbersOfBoth(await measures.measures_of(db, experiment), Measures(1, b""), is_opponent=False)
    return await asyncio.to_thread(_with_numbers, evidence, alone, [(at, None) for at in range(experiment.items)])


async def _against(db: Session, experiment: Experiment, baseline: Baseline, evidence: Evidence) -> Evidence:
    """Removing the items that an agent fails must not clear it, so those that a changed agent lacks are missing."""
    pairs = await baseline.pair_with(db, experiment)
    base, both = pairs.base_index, await pairs.numbers(db)
    removed = [] if experiment.sample or is_same_agent(experiment, baseline) else pairs.baseline_only()
    item_results = Counter(base.item_results[base.codes[place]] for place in removed)
    evidence = replace(evidence, removed=[Pair.of("", each, items) for each, items in item_results.items()])
    if not is_same_agent(experiment, baseline):
        evidence = replace(evidence, dropped_scores=await _lost_by_rescoring(db, baseline.experiment))
    if not (both.new.has_numbers or both.base.has_numbers):
        return evidence
    links = [*pairs.links, *((None, base.positions[place]) for place in removed)]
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


async def _marked_must_pass(db: Session, experiment: Experiment) -> set[int]:
    # Few items are marked, so this starts from those and not from the experiment's.
    query = """
        SELECT item.id, item.extras FROM items item, LATERAL (
            SELECT FROM experiment_items
            WHERE experiment_id = :id AND item_id = item.id AND item_id > 0 AND added_in = item.added_in OFFSET 0
        ) ei
        WHERE item.dataset_id = :dataset AND strpos(item.extras, '"must_pass"') > 0
    """
    rows = await sql(db, query, id=experiment.id, dataset=experiment.dataset_id)
    return {row.id for row in rows if jsontext.stored(row.extras).get("must_pass")}
