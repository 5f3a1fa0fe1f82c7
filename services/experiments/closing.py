"""How an experiment ends. Afterwards it has exactly one row for each item and repeat, and never changes."""

from models.tables.base import now
from models.tables.experiments import Experiment
from models.tables.holds import Hold
from services import holds
from services.caller import Caller
from services.database import Session, sql, transaction
from services.errors import Forbidden
from services.experiments import gates, indexes, orchestration, recording
from services.experiments.results import STOP_REASONS, Failure
from services.experiments.summary import summarize

LOST = Failure("lost", "platform", "This run's workflow failed or was ended in Temporal; the worker's log may say why.")


def unfinished(stop_reason: str | None) -> Failure:
    """The error of a run that its experiment did not get to."""
    if stop_reason is None:
        return LOST
    code = {"cancelled": "cancelled", "failed": "lost"}.get(stop_reason, "not_started")
    return Failure(code, "platform", STOP_REASONS[stop_reason])


async def close(db: Session, experiment_id: str, status: str) -> Experiment:
    """Safe to repeat: the first ending stands."""
    experiment = await db.get_one(Experiment, experiment_id, with_for_update=True, populate_existing=True)
    if experiment.status != "running":
        return experiment
    status = "cancelled" if experiment.stop_reason == "cancelled" else status
    reason = experiment.stop_reason if status == "completed" else status
    if experiment.finished < experiment.runs:
        await recording.fail_runs(db, experiment, range(experiment.runs), unfinished(reason), answered_too=True)
    if experiment.kind == "tests" or experiment.live_tools:
        await holds.cancel_holds(db, Hold.experiment_id == experiment.id)
        await sql(db, "DELETE FROM checkpoints WHERE starts_with(run_id, :id)", id=f"{experiment.id}-")
    summary = await summarize(db, experiment)
    # A limit that was reached by the very last run cut nothing short.
    cut_short = reason is not None and (
        status != "completed" or summary.faults["platform"] + summary.faults["judge"] > 0
    )
    experiment.status, experiment.stop_reason = status, reason if cut_short else None
    # A re-score of a partial experiment is partial from the start.
    experiment.partial |= cut_short
    experiment.summary, experiment.finished_at = summary.model_dump(), now()
    await indexes.store(db, experiment)
    await gates.decide_at_end(db, experiment)
    return experiment


async def cancel(experiment_id: str) -> None:
    """Needs no worker. The flag gets a commit of its own, so that calls stop while the rest is written down."""
    async with transaction() as db:
        query = "UPDATE experiments SET stop_reason = 'cancelled' WHERE id = :id AND status = 'running'"
        flagged = (await sql(db, query, id=experiment_id)).rowcount
    if flagged:
        async with transaction() as db:
            await close(db, experiment_id, "cancelled")
        await orchestration.try_to_signal_cancel(experiment_id)


async def cancel_for(caller: Caller, experiment: Experiment) -> None:
    is_own = (experiment.token_id, experiment.account_id) == (caller.token_id, caller.account_id)
    if caller.role == "builder" and not is_own:
        raise Forbidden("A builder may cancel only the experiments that it started.")
    # Give the request's connection back: many cancels at once must not each hold one while they wait for another.
    await caller.db.commit()
    await cancel(experiment.id)
