"""A judge's rate, corrected by people's labels; `scoring.labels` has the method.

Only the labels given in a queue that is a random sample enter it. Each such queue gives a figure of its own, about the
runs that it was drawn from.
"""

from collections.abc import Mapping
from math import ceil
from statistics import fmean

from sqlalchemy import func, select
from sqlmodel import col

from models.schemas.base import Page
from models.schemas.labelling import CorrectedRate, LabelQueueDetail
from models.schemas.production import RunFilter
from models.tables.experiments import Experiment
from models.tables.labelling import LabelQueue
from models.tables.monitors import Monitor, MonitoredRun
from scoring.labels import Judged, corrected_rate
from scoring.statistics import interval_text, percent, wilson
from services.annotations import draws, queues, results
from services.annotations.labels import Opinions
from services.annotations.results import Labelled, labelled_runs
from services.core.caller import Caller
from services.core.database import Session
from services.experiments.reports import counted
from services.experiments.summaries import summary_of
from services.runs import scores

NEWEST_QUEUES = 5


def _share_passing(opinions: Opinions) -> float | None:
    """Leaving a dispute out would leave out the hard cases, so each side of one counts in part."""
    given = [opinions.settlement] if opinions.settlement else opinions.own
    return fmean(bool(label.passed) for label in given) if given and given[0].passed is not None else None


def _reached(queue: LabelQueue, runs: list[Labelled]) -> list[Labelled]:
    """The runs up to the last that has a label. They are a random sample, which the labelled ones alone may not be."""
    return runs[: max((run.position for run in runs if run.rows), default=0)] if queue.is_random_sample else []


def _corrected(
    queue: LabelQueue, name: str, runs: list[Labelled], verdicts: Mapping[str, bool | None], judged: Judged
) -> list[CorrectedRate]:
    """`verdicts` are the judge's, by run id. The list is empty if no run has both a verdict and a label."""
    both = [(verdicts.get(run.run_id), _share_passing(run.by_criterion[name])) for run in runs]
    labelled = [(verdict, share) for verdict, share in both if verdict is not None and share is not None]
    skipped = [verdict for verdict, share in both if verdict is not None and share is None]
    if not labelled:
        return []
    period, own = RunFilter(**queue.filter), fmean(share for _, share in labelled)
    figure = CorrectedRate(
        **corrected_rate(labelled, judged, skipped)._asdict(),
        score=name,
        queue=queue.name,
        runs=judged.runs,
        since=period.since,
        until=None if queue.experiment_id else min(period.until or queue.created_at, queue.created_at),
        judge_rate=judged.passed / judged.runs,
        labels=len(labelled),
        skipped=len(skipped),
        labels_rate=own,
        labels_interval=wilson(own, len(labelled)) or (0, 1),
        message="",
    )
    return [figure.model_copy(update={"message": _in_words(figure)})]


def _in_words(figure: CorrectedRate) -> str:
    said = (
        f"The judge passed {percent(figure.judge_rate)} of {counted(figure.runs, 'run')}. People would have passed"
        f" {percent(figure.rate)} (95%: {interval_text(figure.interval)}), going by {counted(figure.labels, 'label')}."
        f" About {figure.labels_to_halve:,} more would halve the interval"
    )
    said += ", with four times as many runs." if figure.needs_more_runs else "."
    return said + (f" It allows for any label on {counted(figure.skipped, 'skipped run')}." if figure.skipped else "")


async def _in_experiment(db: Session, queue: LabelQueue, runs: list[Labelled]) -> list[CorrectedRate]:
    experiment = await db.get_one(Experiment, queue.experiment_id)
    totals, given = (await summary_of(db, experiment)).scores, await scores.of_runs(db, (run.run_id for run in runs))
    shown = {run: scores.views(own, experiment.clashes, totals) for run, own in given.items()}
    found = []
    for name in (name for name in runs[0].by_criterion if name in totals):
        count = totals[name].passed + totals[name].failed
        verdicts = {run: own[name].passed for run, own in shown.items() if name in own}
        judged = Judged(totals[name].passed, count, ceil(count / experiment.repeats))
        found += _corrected(queue, name, runs, verdicts, judged)
    return found


async def _in_monitor(db: Session, queue: LabelQueue, runs: list[Labelled], monitor_id: int) -> list[CorrectedRate]:
    connection, among, found = await db.connection(), draws.monitored_before(queue, monitor_id), []
    for name in runs[0].by_criterion:
        passed = col(MonitoredRun.results)[name]["passed"].as_boolean()
        drawn = col(MonitoredRun.key) == func.any([run.run_id for run in runs])
        rows = await connection.execute(select(col(MonitoredRun.key), passed).where(*among, drawn, passed.is_not(None)))
        if verdicts := dict[str, bool](rows.tuples().all()):
            totals = select(func.count().filter(passed), func.count(passed)).where(*among)
            passes, count = (await connection.execute(totals)).one()
            found += _corrected(queue, name, runs, verdicts, Judged(passes, count, count))
    return found


async def of_queue(db: Session, queue: LabelQueue, runs: list[Labelled]) -> list[CorrectedRate]:
    """For its experiment's judges, or those of its monitor."""
    if not (reached := _reached(queue, runs)):
        return []
    if queue.experiment_id:
        return await _in_experiment(db, queue, reached)
    return await _in_monitor(db, queue, reached, queue.monitor_id) if queue.monitor_id else []


async def of_experiment(caller: Caller, experiment: Experiment) -> Page[CorrectedRate]:
    """The newest queue's first."""
    query, found = caller.own(LabelQueue).filter_by(experiment_id=experiment.id), []
    for queue in (await caller.db.exec(query.order_by(col(LabelQueue.id).desc()))).all():
        found += await of_queue(caller.db, queue, await labelled_runs(caller.db, queue))
    return Page(items=found)


async def of_monitor(caller: Caller, monitor: Monitor) -> Page[CorrectedRate]:
    """From the newest random samples of the runs that it scored, or of all its agent's runs."""
    query = caller.own(LabelQueue).filter_by(agent_id=monitor.agent_id, experiment_id=None)
    query = query.where(func.coalesce(LabelQueue.monitor_id, monitor.id) == monitor.id)
    samples = [
        each for each in await caller.db.exec(query.order_by(col(LabelQueue.id).desc())) if each.is_random_sample
    ]
    found = []
    for queue in samples[:NEWEST_QUEUES] if monitor.unit == "run" else ():
        if reached := _reached(queue, await labelled_runs(caller.db, queue)):
            found += await _in_monitor(caller.db, queue, reached, monitor.id)
    return Page(items=found)


async def detail(caller: Caller, queue: LabelQueue, runs: list[Labelled]) -> LabelQueueDetail:
    return LabelQueueDetail(
        **dict(await queues.view(caller, queue)),
        disputed=sum(run.status(queue.labels_per_run) == "disputed" for run in runs),
        agreement=results.agreement(queue, runs),
        people=results.people(runs),
        corrected=await of_queue(caller.db, queue, runs),
    )
