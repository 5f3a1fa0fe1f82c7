"""A monitor's scores over time, by version, with the intervals that an experiment's have."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

from sqlmodel import col, select

from models.schemas.monitors import MonitoredScore, MonitorScores, ScorePoint, ScoreSeries
from models.schemas.production import MetricsQuery, Period
from models.tables.agents import Agent
from models.tables.evals import Evaluator, EvaluatorVersion
from models.tables.monitors import Monitor
from scoring.evaluators import build_evaluator
from scoring.means import Axis
from scoring.measures import range_of
from scoring.scores import Scale
from scoring.statistics import Differences, share_interval, wilson
from services.core.caller import Caller
from services.core.database import Session, sql
from services.monitors import cells
from services.production import metrics

# A user's function may make up a new name for every run. Those that the most runs have are shown.
MOST_SCORES = 50

_SUMS = f"""
    WITH own AS (
        SELECT * FROM monitor_cells
        WHERE monitor_id = :monitor AND start >= :since AND start < :until AND evaluator <> '' AND runs > 0
    )
    SELECT evaluator, score, version, evaluator_version, date_trunc(:grain, start, 'UTC') AS start,
        coalesce(sum(runs) FILTER (WHERE state = 'passed'), 0)::bigint AS passed,
        coalesce(sum(runs) FILTER (WHERE state = 'failed'), 0)::bigint AS failed,
        coalesce(sum(runs) FILTER (WHERE state = 'broke'), 0)::bigint AS broke,
        sum(runs)::bigint AS runs, sum(valued)::bigint AS valued, sum(total) AS total, sum(squares) AS squares,
        min(least) AS least, max(most) AS most
    FROM own WHERE score = '' OR score IN (
        SELECT score FROM own WHERE score <> '' GROUP BY score ORDER BY sum(runs) DESC, score LIMIT {MOST_SCORES}
    ) GROUP BY 1, 2, 3, 4, 5 ORDER BY 1, 2, 3, 4, 5
"""
# The agent's version, and the evaluator's.
Versions = tuple[int, int]
Errors = dict[Versions, Counter[datetime]]


async def read_scores(db: Session, monitor: Monitor, period: Period) -> MonitorScores:
    grain, _, starts = metrics.periods(period)
    since, until = starts[0], starts[-1] + metrics.STEPS[grain]
    sums: dict[tuple[str, str], dict[Versions, list[Any]]] = defaultdict(lambda: defaultdict(list))
    errors: dict[str, Errors] = defaultdict(lambda: defaultdict(Counter))
    for row in await sql(db, _SUMS, monitor=monitor.id, since=since, until=until, grain=grain):
        if row.score:
            sums[row.evaluator, row.score][row.version, row.evaluator_version].append(row)
        else:
            errors[row.evaluator][row.version, row.evaluator_version][row.start] = row.runs
    built = await _as_they_read(db, monitor, {evaluator for evaluator, _ in sums})
    scores = []
    for (evaluator, name), rows in sums.items():
        scales = {number: each.scale(name) for (called, number), each in built.items() if called == evaluator}
        scores.append(_score(name, evaluator, rows, errors[evaluator], scales))
    return MonitorScores(
        monitor=monitor.name,
        agent=(await db.get_one(Agent, monitor.agent_id)).name,
        unit=monitor.unit,
        since=since,
        until=until,
        interval=grain,
        counts=await cells.counts(db, monitor.id, since, until),
        scores=scores,
    )


async def read_all(caller: Caller, query: MetricsQuery) -> list[MonitorScores]:
    """Of one agent's monitors or of all. A paused one that has nothing in the period is left out."""
    monitors = caller.own(Monitor).order_by(col(Monitor.agent_id), col(Monitor.id))
    if query.agent:
        monitors = monitors.filter_by(agent_id=(await caller.find(Agent, query.agent)).id)
    found = [(each, await read_scores(caller.db, each, query)) for each in (await caller.db.exec(monitors)).all()]
    return [scored for each, scored in found if scored.scores or not each.paused]


async def _as_they_read(db: Session, monitor: Monitor, names: Iterable[str]) -> dict[tuple[str, int], Any]:
    """Every version of these evaluators, by name and number. A score's range may have changed between two."""
    query = select(Evaluator, EvaluatorVersion).join(EvaluatorVersion).where(Evaluator.answers_to(names))
    return {
        (stored.first_name, each.version): build_evaluator(each.kind, each.config, stored.first_name)
        for stored, each in await db.exec(query.where(Evaluator.environment_id == monitor.environment_id))
    }


def _score(
    name: str, evaluator: str, rows: dict[Versions, list[Any]], errors: Errors, scales: dict[int, Scale]
) -> MonitoredScore:
    axes = {number: _axis(scales.get(number), rows, number) for _, number in rows}
    newest = max(axes)
    # A version that only ever failed has no scores, and still has a mean.
    failing = (key for key in errors if axes.get(key[1]))
    series = [_series(key, rows.get(key, []), errors[key], axes[key[1]]) for key in sorted({*rows, *failing})]
    ends = [end for axis in axes.values() if axis for end in (axis.worst, axis.best)] or [0, 1]
    axis = axes[newest]
    return MonitoredScore(
        name=name,
        evaluator=evaluator,
        range=(min(ends), max(ends)),
        lower_is_better=axis.best < axis.worst if axis and axis.is_directed else None,
        series=[each for each in series if each.points],
    )


def _axis(scale: Scale | None, rows: dict[Versions, list[Any]], evaluator_version: int) -> Axis | None:
    """None for a score without values."""
    valued = [row for key in rows if key[1] == evaluator_version for row in rows[key] if row.valued]
    if not valued:
        return None
    scale = scale or Scale(None, None)
    if not scale.is_declared and any(row.passed or row.failed for row in valued):
        scale = Scale(scale.bounds, None)
    return Axis.of(scale, scale.bounds or range_of([row.least for row in valued], [row.most for row in valued]))


def _series(versions: Versions, rows: list[Any], errors: Counter[datetime], axis: Axis | None) -> ScoreSeries:
    errors = errors if axis and axis.is_directed else Counter()
    by_start = {row.start: [row] for row in rows}
    return ScoreSeries(
        version=versions[0] or None,
        evaluator_version=versions[1],
        total=_figures(rows, errors.total(), axis),
        points=[
            ScorePoint(start=start, **_figures(by_start.get(start, []), errors[start], axis))
            for start in sorted({*by_start, *errors})
        ],
    )


def _figures(rows: Sequence[Any], errors: int, axis: Axis | None) -> Any:
    passed, failed, broke, valued = (
        sum(getattr(row, n) for row in rows) for n in ("passed", "failed", "broke", "valued")
    )
    rate = passed / (passed + failed) if passed + failed else None
    figures = {"passed": passed, "failed": failed, "broke": broke, "rate": rate, "values": valued + errors}
    figures["interval"] = None if rate is None else wilson(rate, passed + failed)
    if axis is None or not valued + errors:
        return figures | {"mean": None, "mean_interval": None}
    total, squares = sum(row.total for row in rows), sum(row.squares for row in rows)
    # The same sums, of each value's grade on the axis. An error's grade is 0.
    grades = Differences(
        valued + errors,
        (total - valued * axis.worst) / axis.unit,
        (squares - 2 * axis.worst * total + valued * axis.worst**2) / axis.unit**2,
    )
    ends = sorted(axis.worst + end * axis.unit for end in share_interval(grades))
    return figures | {"mean": (total + errors * axis.worst) / grades.items, "mean_interval": ends}
