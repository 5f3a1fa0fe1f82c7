"""Calling the user's own functions over all runs of an experiment, just before it ends."""

from dataclasses import asdict
from typing import Any

from activities.runtime import runtime_of
from models.tables.experiments import Experiment, ExperimentProgress
from scoring.evaluators import KINDS
from services.core.database import Session, with_db_retry
from services.experiments import own_metrics


async def measure(experiment_id: str) -> None:
    """A figure of only some of the items would mislead, so an experiment that was cut short gets none."""
    experiment = await with_db_retry(lambda db: db.get_one(Experiment, experiment_id))
    is_whole = experiment.progress.status == "running" and experiment.progress.stop_reason is None
    if not (is_whole and any(KINDS[each["kind"]].reads_all_runs for each in experiment.evaluators)):
        return
    runs = await with_db_retry(lambda db: own_metrics.all_runs(db, experiment))
    async with runtime_of(experiment_id) as runtime:
        found = await runtime.while_open(runtime.evaluators.measure(runs))
    figures: dict[str, Any] = {name: asdict(each) for name, each in (found or {}).items()}

    async def store(db: Session) -> None:
        progress = await db.get_one(ExperimentProgress, experiment_id, with_for_update={"key_share": True})
        if progress.status == "running":
            progress.own_metrics = figures

    await with_db_retry(store)
