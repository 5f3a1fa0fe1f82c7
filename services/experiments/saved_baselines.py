"""Baselines that travel in a report, for a job whose server knows no earlier run."""

from collections import defaultdict

from models.shapes.baselines import SavedBaseline, SavedItems, SavedRun
from models.shapes.comparisons import Side
from models.tables.base import now
from models.tables.comparisons import GivenBaseline
from models.tables.experiments import Experiment
from scoring.rollups import Mark, read_rollup, rollup_of
from services.database import Session
from services.errors import Conflict
from services.experiments import baselines
from services.experiments.indexes import ItemIndex, index_of


async def save(db: Session, experiment: Experiment, side: Side) -> SavedBaseline:
    """All that another server needs in order to compare with this experiment."""
    cause = baselines.unfit(experiment) or (experiment.override and "it has an override")
    if cause or experiment.barred:
        raise Conflict(f"{experiment.id} cannot be a baseline: {cause or 'it may be worse than its own'}.")
    index = await index_of(db, experiment)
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


def give(db: Session, experiment: Experiment, baseline: SavedBaseline) -> None:
    """Have an experiment, and its retries and re-scores, compared with this instead of a stored one."""
    db.add(GivenBaseline(line=experiment.line, content=baseline.model_dump(mode="json")))


async def given_to(db: Session, experiment: Experiment) -> tuple[Experiment, ItemIndex, Side] | None:
    """The saved baseline that an experiment was started with. The Experiment that stands for it is never stored."""
    if (row := await db.get(GivenBaseline, experiment.line)) is None:
        return None
    baseline = SavedBaseline.model_validate(row.content)
    rollups = [rollup_of(Mark(**dict(run)) for run in group.runs) for group in baseline.items]
    codes = {
        int.from_bytes(bytes.fromhex(key), signed=True): code
        for code, group in enumerate(baseline.items)
        for key in group.pair_keys
    }
    places = range(len(codes))
    restored = Experiment(status="completed", items=len(codes), **baseline.model_dump(include={"repeats", "scoring"}))
    side = Side(
        **baseline.model_dump(include=set(Side.model_fields)),
        **restored.model_dump(include={"status", "partial", "sample", "override", "dataset_version"}),
        age_seconds=(now() - baseline.ran_at).total_seconds(),
        saved=True,
    )
    return restored, ItemIndex(rollups, places, places, list(codes), list(codes.values())), side
