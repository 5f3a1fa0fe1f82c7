"""What broke since a baseline, which may be stored here or have come from another server."""

import asyncio
from collections import defaultdict
from dataclasses import replace
from functools import cache

from models import jsontext
from models.shapes.comparisons import Side
from models.shapes.regressions import Regression, RegressionCheck, SavedBaseline, SavedItems, SavedRun
from models.tables.base import now
from models.tables.experiments import Experiment
from scoring.comparison import fell_short
from scoring.rollups import Mark, read_rollup, rollup_of, settled
from services.caller import Caller
from services.database import Session, sql
from services.errors import Conflict
from services.experiments import baselines, comparing
from services.experiments.indexes import ItemIndex, index_of
from services.experiments.pairing import Pairs
from services.experiments.work import PINNED_ITEM


async def saved(db: Session, experiment: Experiment) -> SavedBaseline:
    if experiment.status != "completed" or experiment.partial or experiment.sample or experiment.override:
        raise Conflict(f"{experiment.id} cannot be a baseline: that takes a whole run, without an override.")
    if experiment.summary and experiment.summary["outcomes"]["error"] == experiment.runs:
        raise Conflict(f"{experiment.id} cannot be a baseline: every run was an error, so no regression would show.")
    index, side = await index_of(db, experiment), await comparing.side_of(db, experiment)
    keys = defaultdict(list)
    for code, key in zip(index.codes, index.pair_keys, strict=True):
        # As text, since many readers of JSON would round a 64-bit number.
        keys[index.rollups[code]].append(key.to_bytes(8, signed=True).hex())
    groups = [
        SavedItems(runs=[SavedRun(**run._asdict()) for run in read_rollup(rollup)], pair_keys=pair_keys)
        for rollup, pair_keys in keys.items()
    ]
    named = side.model_dump(include=set(SavedBaseline.model_fields))
    return SavedBaseline(**named, scoring=experiment.scoring, items=groups)


def _restored(baseline: SavedBaseline) -> tuple[Experiment, ItemIndex, Side]:
    """The experiment is never stored."""
    rollups = [rollup_of(Mark(**dict(run)) for run in group.runs) for group in baseline.items]
    codes = {
        int.from_bytes(bytes.fromhex(key), signed=True): code
        for code, group in enumerate(baseline.items)
        for key in group.pair_keys
    }
    places = range(len(codes))
    experiment = Experiment(status="completed", items=len(codes), **baseline.model_dump(include={"repeats", "scoring"}))
    side = Side(
        **baseline.model_dump(include=set(Side.model_fields)),
        **experiment.model_dump(include={"status", "partial", "sample", "override", "dataset_version"}),
        age_seconds=(now() - baseline.ran_at).total_seconds(),
    )
    return experiment, ItemIndex(rollups, places, places, list(codes), list(codes.values())), side


async def _stored(db: Session, experiment: Experiment) -> tuple[Experiment, ItemIndex, Side] | None:
    base = await baselines.to_defend(db, experiment)
    return (base, await index_of(db, base), await comparing.side_of(db, base)) if base else None


async def check(caller: Caller, experiment: Experiment, request: RegressionCheck) -> Regression:
    db, must_pass = caller.db, await _marked_must_pass(caller.db, experiment)
    if request.saved:
        other = await asyncio.to_thread(_restored, request.saved)
    elif request.stored and (stored := await _stored(db, experiment)):
        other = stored
    else:
        return Regression(comparison=None, broken=[], must_pass=must_pass, surely_worse=False, possibly_worse=False)
    base, base_index, side = other
    pairs = Pairs(experiment, await index_of(db, experiment), base, base_index)
    comparison = await comparing.judged(db, await asyncio.to_thread(pairs.figures), experiment, base, side)
    broken, excused = await asyncio.to_thread(_broken_and_failing_before, pairs)
    comparable, worse = not comparison.changed_evaluators, comparison.verdict == "worse"
    return Regression(
        comparison=comparison,
        broken=broken,
        must_pass=[item for item in must_pass if item not in excused],
        surely_worse=worse and await asyncio.to_thread(_is_worse_if_open_runs, pairs, "passed"),
        possibly_worse=worse or (comparable and await asyncio.to_thread(_is_worse_if_open_runs, pairs, "failed")),
    )


def _broken_and_failing_before(pairs: Pairs) -> tuple[list[int], set[int]]:
    base, failed = pairs.base_index, cache(fell_short)
    broken, failing = [], set()
    for at, (item, place) in enumerate(zip(pairs.index.ids, pairs.places, strict=True)):
        if pairs.change(at, None) == "broken":
            broken.append(item)
        elif place is not None and failed(base.rollups[base.codes[place]], pairs.base.repeats):
            failing.add(item)
    return broken, failing


def _is_worse_if_open_runs(pairs: Pairs, outcome: str) -> bool:
    rollups = [settled(rollup, pairs.new.repeats, outcome) for rollup in pairs.index.rollups]
    supposed = Pairs(pairs.new, replace(pairs.index, rollups=rollups), pairs.base, pairs.base_index)
    return bool(supposed.figures()["overall"]["verdict"] == "worse")


async def _marked_must_pass(db: Session, experiment: Experiment) -> list[int]:
    query = f"""
        SELECT item.id, item.extras FROM experiment_items pin, {PINNED_ITEM}
        WHERE pin.experiment_id = :id AND strpos(item.extras, '"must_pass"') > 0 ORDER BY item.id
    """
    rows = await sql(db, query, id=experiment.id, dataset=experiment.dataset_id)
    return [row.id for row in rows if jsontext.stored(row.extras).get("must_pass")]
