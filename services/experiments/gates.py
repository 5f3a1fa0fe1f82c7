"""Deciding an experiment's gate and verdict, and keeping them with it.

That happens when it ends, and again when a run that it may be compared with ends or is accepted.
"""

import asyncio
from collections import Counter
from dataclasses import asdict
from typing import Any

from sqlmodel import and_, col, or_

from models.schemas.comparisons import Comparison, Regression
from models.schemas.experiments import Summary
from models.tables.agents import Agent, AgentVersion
from models.tables.evals import Eval
from models.tables.experiments import Experiment, ExperimentProgress, select_experiments
from scoring import gate
from scoring.gate import Evidence, Requirement
from scoring.regression import Pair
from services.core.caller import Caller
from services.core.database import Session, lock
from services.core.errors import Conflict
from services.experiments import baselines, comparisons, experiment_items
from services.experiments.comparisons import Baseline
from services.experiments.evidence import Items, evidence_of, has_numbers
from services.experiments.removals import is_same_agent
from services.webhooks import outbox

MOST_FOLLOWERS = 50
# A run that does not pass these checks is no baseline, or running it again would clear it.
_OF_REGRESSION = ("no_regression", "must_pass")
_OF_EXPERIMENT = {"id", "kind", "schedule_id"}
_OF_PROGRESS = {"status", "partial", "gate"}
_OF_SUMMARY = ("runs", "items", "items_passed", "outcomes", "cost", "goal")
_OF_COMPARISON = {"verdict", "message", "difference", "interval", "fixed", "broken", "worse_scores"}


async def decide_at_end(db: Session, experiment: Experiment) -> None:
    """Call it in the transaction that ends the experiment, once its summary and index are stored."""
    comparison = None
    if experiment.kind == "tests":
        await _decide_tests(db, experiment)
    elif experiment.kind == "eval":
        await _take_lock(db, experiment)
        comparison = await _decide(db, experiment, await _choose(db, experiment))
        await _decide_followers(db, experiment)
    await announce_end(db, experiment, comparison)


async def accept(caller: Caller, experiment: Experiment) -> None:
    """Let a run be a baseline although it is, or may be, worse than its own."""
    if cause := baselines.unfit(experiment):
        raise Conflict(f"{experiment.id} cannot be a baseline: {cause}.")
    await _take_lock(caller.db, experiment)
    await caller.db.refresh(experiment.progress)
    if experiment.progress.barred:
        experiment.progress.barred, experiment.progress.accepted_by = False, caller.name
        await _decide_followers(caller.db, experiment)


async def _take_lock(db: Session, experiment: Experiment) -> None:
    """Lock the agent's baselines: of two experiments that end together, the second must see the first."""
    await lock(db, f"baselines {experiment.agent_id}")


async def _choose(db: Session, experiment: Experiment) -> Baseline | None:
    if given := await baselines.saved_given_to(db, experiment):
        return Baseline(*given)
    if experiment.stop_early and experiment.source_id is None:
        return await Baseline.stored(db, await db.get_one(Experiment, experiment.progress.baseline_id))
    chosen = await baselines.choose(db, experiment, set((await experiment_items.index_of(db, experiment)).pair_keys))
    return await Baseline.stored(db, chosen) if chosen else None


async def _decide(db: Session, experiment: Experiment, baseline: Baseline | None) -> Comparison | None:
    comparison = await comparisons.compare_with(db, experiment, baseline) if baseline else None
    experiment.progress.baseline_id = baseline.side.id if baseline and not baseline.side.saved else None
    experiment.progress.verdict = comparison.verdict if comparison else None
    cleared = True
    if experiment.require is not None or _has_only_numbers(experiment):
        require = Requirement(**experiment.require or {})
        evidence = await evidence_of(db, experiment, require, baseline, comparison)
        decided = await asyncio.to_thread(gate.decide, require, evidence)
        experiment.progress.gate = asdict(decided)
        cleared = all(check.verdict == "passed" for check in decided.checks if check.name in _OF_REGRESSION)
    # A saved baseline cannot be re-scored, so new evaluators have to start from a new run of the same agent.
    starts_anew = bool(comparison and comparison.changed_evaluators and comparison.baseline.saved) and is_same_agent(
        experiment, baseline
    )
    is_sound = experiment.progress.verdict != "worse" and (cleared or starts_anew)
    experiment.progress.barred = not (
        experiment.progress.accepted_by or await _stands(db, experiment, comparison, is_sound)
    )
    return comparison


def _has_only_numbers(experiment: Experiment) -> bool:
    """No item can then be seen to fail, so it is gated even if its eval requires nothing."""
    summary = Summary(**experiment.progress.summary or {})
    return has_numbers(summary) and all(score.rate is None for score in summary.scores.values())


async def _stands(db: Session, experiment: Experiment, comparison: Comparison | None, is_sound: bool) -> bool:
    """Whether it may be a baseline. A re-score may if its source may, since it has the same outputs."""
    if experiment.derived_by != "rescore":
        return is_sound
    source = await db.get_one(Experiment, experiment.source_id)
    return not source.progress.barred or (is_sound and not (comparison and comparison.changed_evaluators))


async def _decide_followers(db: Session, ended: Experiment) -> None:
    """Decide again the experiments that may now have `ended` as their baseline. One shown to be worse stays so."""
    if ended.progress.barred or baselines.unfit(ended):
        return
    if ended.branch is None:
        of_eval = or_(Experiment.eval_id == ended.eval_id, Experiment.main_eval_id == ended.eval_id)
    else:
        of_eval = and_(Experiment.branch == ended.branch, Experiment.eval_name == ended.eval_name)
    later = and_(ended.line < baselines.LINE, Experiment.scoring == ended.scoring)
    waiting = and_(
        col(ExperimentProgress.verdict).is_(None),
        Experiment.live_version == ended.live_version,
        Experiment.fingerprint != ended.fingerprint,
    )
    query = select_experiments().where(Experiment.agent_id == ended.agent_id, of_eval, or_(later, waiting))
    query = query.where(
        col(ExperimentProgress.barred).is_not(None), col(ExperimentProgress.verdict).is_distinct_from("worse")
    )
    newest = await db.exec(query.order_by(col(Experiment.number).desc()).limit(MOST_FOLLOWERS))
    for follower in reversed(newest.all()):
        baseline = await _choose(db, follower)
        if baseline and not baseline.side.saved and baseline.side.id != follower.progress.baseline_id:
            await announce_regression(db, follower, await _decide(db, follower, baseline))


async def _decide_tests(db: Session, experiment: Experiment) -> None:
    """Every test must pass. One without checks is there to be read, and counts only if it did not get through."""
    index = await experiment_items.index_of(db, experiment)
    pairs = [Pair.of(index.item_results[code], "", items) for code, items in Counter(index.codes).items()]
    checked = [
        pair for pair in pairs if not pair.runs or any(run.scores or run.outcome != "no_scores" for run in pair.runs)
    ]
    evidence = Evidence(checked, experiment.repeats, status=experiment.progress.status, noun="tests with checks")
    experiment.progress.gate = asdict(gate.decide(Requirement(items_passed=1), evidence))


async def regression_of(db: Session, experiment: Experiment) -> Regression:
    """The comparison with the baseline, and the items that a report should lead with."""
    baseline = await comparisons.default_baseline(db, experiment)
    items = await Items.read(db, experiment, baseline)
    must_pass = [
        item
        for item, item_results in zip(items.ids, items.item_results, strict=True)
        if item in items.must_pass and not Pair.of(*item_results, 1).failed_before()
    ]
    if baseline is None:
        cause = await baselines.why_none(db, experiment)
        return Regression(comparison=None, no_baseline=cause, broken=[], must_pass=must_pass)
    pairs = await baseline.pair_with(db, experiment)
    broken = [item for at, item in enumerate(items.ids) if pairs.change(at, None) == "broken"]
    comparison = await comparisons.compare_with(db, experiment, baseline)
    return Regression(comparison=comparison, no_baseline=None, broken=broken, must_pass=must_pass)


async def announce_end(db: Session, experiment: Experiment, comparison: Comparison | None) -> None:
    """Call it in the transaction that ends the experiment."""
    completed = experiment.progress.status == "completed"
    await _announce(db, "experiment.finished", experiment, comparison if completed else None)
    await announce_regression(db, experiment, comparison)


async def announce_regression(db: Session, experiment: Experiment, comparison: Comparison | None) -> None:
    if experiment.progress.status == "completed" and comparison is not None and comparison.verdict == "worse":
        await _announce(db, "experiment.regressed", experiment, comparison)


async def _announce(db: Session, event: str, experiment: Experiment, comparison: Comparison | None) -> None:
    if experiment.branch is not None or experiment.kind == "trial" or experiment.sweep_id is not None:
        return
    if listeners := await outbox.listeners(db, experiment.environment_id, event):
        await outbox.enqueue(db, listeners, event, [await _payload(db, experiment, comparison)])


async def _payload(db: Session, experiment: Experiment, comparison: Comparison | None) -> dict[str, Any]:
    compared = comparison and comparison.model_dump(include=_OF_COMPARISON) | {"baseline": comparison.baseline.id}
    return {
        **experiment.model_dump(include=_OF_EXPERIMENT),
        **experiment.progress.model_dump(include=_OF_PROGRESS),
        "agent": (await db.get_one(Agent, experiment.agent_id)).name,
        "version": (await db.get_one(AgentVersion, experiment.version_id)).number,
        "eval": experiment.eval_id and (await db.get_one(Eval, experiment.eval_id)).name,
        "summary": {name: (experiment.progress.summary or {}).get(name) for name in _OF_SUMMARY},
        "comparison": compared,
    }
