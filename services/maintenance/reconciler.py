"""The reconciler makes Temporal agree with Postgres about what is running and what is scheduled.

Workers call it on a timer of their own, since it must work when Temporal has lost a workflow or a Schedule.
"""

from datetime import timedelta
from typing import Protocol

from sqlmodel import col, func, select, update
from temporalio.client import WorkflowExecutionStatus

from models.enums import ExperimentStatus
from models.tables.base import now
from models.tables.documents import Generation
from models.tables.evals import Schedule
from models.tables.experiments import Experiment, ExperimentProgress, Sweep, ThemeAnalysis
from models.tables.rollouts import Rollout
from services.core import temporal
from services.core.database import Session, transaction
from services.core.errors import isolated
from services.documents import generations
from services.experiments import lifecycle, themes
from services.experiments.summaries import summarize
from services.maintenance import retention
from services.production import invocations
from services.releases import rollouts
from services.schedules import schedules
from services.sweeps import sweeps

# Time for the request that made an experiment to start its workflow itself.
GRACE = timedelta(seconds=2)
# Past this many finished runs, a live summary is refreshed here instead of being counted at every look.
LARGE = 20_000

_GOING_ON = (WorkflowExecutionStatus.RUNNING, WorkflowExecutionStatus.CONTINUED_AS_NEW)
_ENDED_BY_HAND = (WorkflowExecutionStatus.CANCELED, WorkflowExecutionStatus.TERMINATED)


async def reconcile() -> None:
    """Start the workflows that Temporal never heard of, and end the work whose workflow is gone."""
    async with transaction() as db:
        query = select(Experiment.id).join(ExperimentProgress)
        query = query.where(ExperimentProgress.status == "running", Experiment.created_at < now() - GRACE)
        running = (await db.exec(query.order_by(col(Experiment.number)))).all()
    for experiment_id in running:
        with isolated(f"reconcile {experiment_id}"):
            # Loaded one by one, since a row that cannot be read would fail a query for all.
            async with transaction() as db:
                experiment = await db.get_one(Experiment, experiment_id)
            await _reconcile(experiment)
            if experiment.progress.finished > LARGE:
                await _refresh_summary(experiment)
    await invocations.reconcile_invocations()
    await _reconcile_sweeps()
    await _reconcile_rollouts()
    await _reconcile_model_work(ThemeAnalysis, themes)
    await _reconcile_model_work(Generation, generations)


class _ModelWork(Protocol):
    """A module whose workflow has a model worker do all the work of one row."""

    def workflow_id(self, row_id: int, /) -> str: ...
    async def try_to_start(self, row_id: int, /) -> None: ...
    async def end(self, db: Session, row_id: int, status: ExperimentStatus, message: str | None, /) -> None: ...


async def _reconcile_model_work(table: type[ThemeAnalysis | Generation], work: _ModelWork) -> None:
    async with transaction() as db:
        running = (
            await db.exec(select(table.id).where(table.status == "running", table.created_at < now() - GRACE))
        ).all()
    for row_id in running:
        with isolated(f"reconcile {work.workflow_id(row_id)}"):
            status = await temporal.workflow_status(work.workflow_id(row_id))
            if status is None:
                await work.try_to_start(row_id)
            elif status != WorkflowExecutionStatus.RUNNING:
                async with transaction() as db:
                    await work.end(db, row_id, "failed", "Its workflow ended before it did. Ask again.")


async def _reconcile_sweeps() -> None:
    async with transaction() as db:
        running = (
            await db.exec(select(Sweep.id).where(Sweep.status == "running", Sweep.created_at < now() - GRACE))
        ).all()
    for sweep_id in running:
        with isolated(f"reconcile {sweep_id}"):
            status = await temporal.workflow_status(sweep_id)
            if status is None:
                await sweeps.try_to_start(sweep_id)
            elif status not in _GOING_ON:
                await sweeps.cancel(sweep_id)


async def _reconcile_rollouts() -> None:
    async with transaction() as db:
        unwatched = func.coalesce(Rollout.checked_at, Rollout.created_at) < now() - 2 * GRACE
        running = (await db.exec(select(Rollout.id).where(Rollout.status == "running", unwatched))).all()
    for rollout_id in running:
        await rollouts.try_to_start(rollout_id)


async def restore_schedules() -> None:
    """Create the Schedules that Temporal lacks, as after a restore. Raises if any is left, to be called again soon."""
    await retention.ensure_schedule()
    async with transaction() as db:
        active = (await db.exec(select(Schedule.id).where(~col(Schedule.paused)))).all()
    failed = set(active)
    for schedule_id in active:
        with isolated(f"restore schedule {schedule_id}"):
            async with transaction() as db:
                schedule = await db.get(Schedule, schedule_id)
            if schedule is not None:
                await schedules.create_if_missing(schedule)
            failed.remove(schedule_id)
    if failed:
        raise RuntimeError(f"Temporal may lack the schedules {sorted(failed)}.")


async def _reconcile(experiment: Experiment) -> None:
    if experiment.progress.stop_reason == "cancelled":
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
    progress = experiment.progress
    if progress.summary and progress.finished - progress.summary["finished"] < experiment.runs / 20:
        return
    async with transaction() as db:
        summary = (await summarize(db, experiment)).model_dump()
        still_running = update(ExperimentProgress).filter_by(experiment_id=experiment.id, status="running")
        await db.exec(still_running.values(summary=summary))
