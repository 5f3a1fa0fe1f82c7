"""Keeps Postgres and Temporal in step about which experiments are running, whatever crashed in between."""

from datetime import timedelta

from sqlmodel import col, select, update
from temporalio.client import WorkflowExecutionStatus

from models.tables.base import now
from models.tables.experiments import Experiment
from services.core import temporal
from services.core.database import transaction
from services.experiments import lifecycle, limits
from services.experiments.summaries import summarize

# Time for the request that made an experiment to start its workflow itself.
GRACE = timedelta(seconds=2)
# Past this many finished runs, a live summary is refreshed here instead of being counted at every look.
LARGE = 20_000

_GOING_ON = (WorkflowExecutionStatus.RUNNING, WorkflowExecutionStatus.CONTINUED_AS_NEW)
_ENDED_BY_HAND = (WorkflowExecutionStatus.CANCELED, WorkflowExecutionStatus.TERMINATED)


async def reconcile_experiments() -> None:
    async with transaction() as db:
        await limits.drop_expired_leases(db)
        query = select(Experiment).where(Experiment.status == "running", Experiment.created_at < now() - GRACE)
        running = (await db.exec(query)).all()
    for experiment in running:
        await _reconcile(experiment)
        if experiment.finished > LARGE:
            await _refresh_summary(experiment)


async def _reconcile(experiment: Experiment) -> None:
    if experiment.stop_reason == "cancelled":
        return await lifecycle.cancel(experiment.id)
    status = await temporal.workflow_status(experiment.id)
    if status is None:
        await lifecycle.try_to_start(experiment)
    elif status not in _GOING_ON:
        async with transaction() as db:
            await lifecycle.close(db, experiment.id, "cancelled" if status in _ENDED_BY_HAND else "failed")
    return None


async def _refresh_summary(experiment: Experiment) -> None:
    # Counting takes longer as the experiment grows, so it is done less often: once for each twentieth.
    if experiment.summary and experiment.finished - experiment.summary["finished"] < experiment.runs / 20:
        return
    async with transaction() as db:
        summary = (await summarize(db, experiment)).model_dump()
        still_running = (col(Experiment.id) == experiment.id, col(Experiment.status) == "running")
        await db.exec(update(Experiment).where(*still_running).values(summary=summary))
