"""What production has shown of a rollout so far. Each look reads it afresh, so no crash can count a run twice."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from datetime import timedelta
from itertools import dropwhile
from typing import Any, NamedTuple

from models.schemas.rollouts import FigureEvidence, FigureKind, RolloutEvidence, Traffic
from models.tables.monitors import Monitor
from models.tables.rollouts import Rollout
from scoring.canary import ERROR_RATE, RISK_OF_ERRORS, RISK_OF_SCORES, Unit, falls_short, weigh
from scoring.evaluators.base import Evaluator
from scoring.scores import Scale
from services.core.database import Session, sql
from services.monitors import monitors

# Of each version. Beyond it, a random sample of users, sessions or runs stands for them all.
MOST_UNITS = 50_000
MOST_RUNS_SHOWN = 20
# A reported run's start is by its sender's clock.
CLOCK_SLACK = timedelta(minutes=1)

_BEGUN = "started_at >= :since AND number > :after"
_SINCE = f"{_BEGUN} AND version IN (:canary, :live)"
_UNVERSIONED = f"SELECT count(*) FROM production_runs WHERE agent_id = :agent AND {_BEGUN} AND version IS NULL"
_RUNS = f"production_runs WHERE agent_id = :agent AND {_SINCE}"
# A session that began before the rollout has turns of the live version, whichever version its last run had.
_IS_WHOLE = """(:unit = 'run' OR NOT EXISTS (
    SELECT FROM production_runs WHERE session = seen.session AND agent_id = :agent AND number <= :after
))"""
_SAMPLED = f"""
    SELECT *, coalesce("user", session, run_id) AS unit FROM (
        SELECT run_id, version, "user", session, started_at, number, results, true AS is_due,
            NOT broke AND outcome NOT IN ('error', 'skipped', 'no_scores') AS is_scored
        FROM monitored_runs WHERE monitor_id = :monitor AND {_SINCE}
        UNION ALL SELECT id, version, "user", session, started_at, number, '{{}}',
            :unit = 'run' OR due_at <= now(), false
        FROM monitor_queue queued, LATERAL (
            SELECT * FROM production_runs WHERE :unit = 'run' AND id = queued.key
            UNION ALL (
                SELECT * FROM production_runs WHERE :unit = 'session' AND session = queued.key AND agent_id = :agent
                ORDER BY started_at DESC LIMIT 1
            )
        ) run WHERE monitor_id = :monitor AND backfill_id IS NULL AND {_SINCE}
    ) seen WHERE {_IS_WHOLE}
"""
_PLACE = "min(started_at) AS began, min(number) AS first, row_number() OVER (PARTITION BY version ORDER BY md5(unit))"
_ERRORS = f"""
    SELECT *, sum(runs) OVER totals AS all_runs, sum(errors) OVER totals AS all_errors FROM (
        SELECT version, unit, count(*) AS runs, count(*) FILTER (WHERE status = 'failed') AS errors,
            count(*) FILTER (WHERE status = 'completed') AS completed, {_PLACE} AS place
        FROM (SELECT *, coalesce("user", session, id) AS unit FROM {_RUNS}) run GROUP BY version, unit
    ) units WINDOW totals AS (PARTITION BY version)
"""
_SCORES = f"""
    WITH sampled AS ({_SAMPLED}), units AS (
        SELECT *, sum(runs) OVER totals AS all_runs, sum(scored) OVER totals AS all_scored FROM (
            SELECT version, unit, count(*) FILTER (WHERE is_due) AS runs, count(*) FILTER (WHERE is_scored) AS scored,
                {_PLACE} AS place
            FROM sampled GROUP BY version, unit
        ) counted WINDOW totals AS (PARTITION BY version)
    ), sums AS (
        SELECT version, unit, json_object_agg(name, sums) AS sums FROM (
            SELECT version, unit, result.key AS name, json_build_array(
                min(value ->> 'evaluator'), count(value -> 'passed'),
                count(*) FILTER (WHERE value -> 'passed' = 'true'),
                count(value -> 'value'), sum(CAST(value ->> 'value' AS float))
            ) AS sums
            FROM sampled, jsonb_each(results) result WHERE NOT value ? 'broke' GROUP BY 1, 2, 3
        ) named GROUP BY 1, 2
    )
    SELECT * FROM units FULL JOIN sums USING (version, unit)
"""
# A full join, which this keeps whole, is never made by nested loops, however few rows Postgres expects.
_KEPT = """
    WITH every AS MATERIALIZED (SELECT *, count(*) OVER (PARTITION BY version) AS all_units FROM ({}) uncounted)
    SELECT * FROM every WHERE place <= :most ORDER BY began, first
"""
_FAILED_RUNS = f"SELECT id FROM {_RUNS} AND version = :canary AND status = 'failed' ORDER BY number DESC LIMIT :shown"
_WORST_RUNS = f"""
    SELECT run_id FROM monitored_runs WHERE monitor_id = :monitor AND {_SINCE} AND version = :canary
        AND CASE WHEN :sign = 0 THEN results -> :score -> 'passed' = 'false' ELSE results -> :score ? 'value' END
    ORDER BY :sign * CAST(results -> :score ->> 'value' AS float), number DESC LIMIT :shown
"""


class _Sums(NamedTuple):
    """Of one score, over a unit's runs."""

    evaluator: str
    judged: int
    passed: int
    valued: int
    total: float | None


class _Figure(NamedTuple):
    name: str
    kind: FigureKind
    scale: Scale


@dataclass
class Look:
    evidence: RolloutEvidence
    # The evaluators and scores that have given nothing on either version.
    silent: list[str]
    # Of the canary's users, sessions or runs: how many got an answer, and whether the monitor has sampled any.
    answered: int
    is_sampled: bool
    # Whether the canary has less than its share: of all traffic, and of what the monitor has sampled.
    lacks_runs: bool
    lacks_samples: bool


async def look(db: Session, rollout: Rollout, monitor: Monitor) -> Look:
    scope: dict[str, Any] = {"agent": rollout.agent_id, "monitor": monitor.id, "unit": monitor.unit, "most": MOST_UNITS}
    scope |= {"since": rollout.created_at - CLOCK_SLACK, "after": rollout.after_run, "shown": MOST_RUNS_SHOWN}
    scope |= {"canary": rollout.version, "live": rollout.live}
    ran = (await sql(db, _KEPT.format(_ERRORS), **scope)).all()
    sampled = (await sql(db, _KEPT.format(_SCORES), **scope)).all()
    unversioned = (await sql(db, _UNVERSIONED, **scope)).scalar_one()
    evaluators = {each.name: each for each in monitors.built(await monitors.stored_evaluators(db, monitor))}
    figures, found = await asyncio.to_thread(_weigh_all, rollout, ran, sampled, unversioned, evaluators)
    for shown, figure in zip(found.evidence.figures, [None, *figures], strict=True):
        if shown.finding == "worse":
            runs = await sql(db, _WORST_RUNS if figure else _FAILED_RUNS, **scope, **_ordering(figure))
            found.evidence.runs = list(dict.fromkeys([*found.evidence.runs, *runs.scalars()]))
    return found


def _ordering(figure: _Figure | None) -> dict[str, Any]:
    if figure is None:
        return {}
    return {"score": figure.name, "sign": 0 if figure.kind == "rate" else -1 if figure.scale.lower_is_better else 1}


def _weigh_all(
    rollout: Rollout,
    ran: Sequence[Any],
    sampled: Sequence[Any],
    unversioned: int,
    evaluators: dict[str, Evaluator[Any]],
) -> tuple[list[_Figure], Look]:
    canary, live = (_traffic(version, ran, sampled) for version in (rollout.version, rollout.live))
    unseen = unversioned / (unversioned + canary.runs or 1)

    def weighed(name: str, kind: FigureKind, units: list[Unit], scale: Scale, risk: float) -> FigureEvidence:
        return FigureEvidence(name=name, kind=kind, **asdict(weigh(units, scale, rollout.max_drop, risk, unseen)))

    due = [(row, {name: _Sums(*sums) for name, sums in (row.sums or {}).items()}) for row in sampled if row.runs]
    given = {
        (name, each.evaluator, bool(each.judged), bool(each.valued)) for _, own in due for name, each in own.items()
    }
    figures = list(_figures(given, evaluators))
    errors = [_unit(rollout, row, row.errors, row.errors + row.completed) for row in ran]
    shown = [weighed("error rate", "errors", errors, ERROR_RATE, RISK_OF_ERRORS)]
    for name, kind, scale in figures:
        units = [_unit(rollout, row, *_total_and_count(own.get(name), kind)) for row, own in due]
        shown.append(weighed(name, kind, units, scale, RISK_OF_SCORES / len(figures)))
    return figures, Look(
        RolloutEvidence(canary_traffic=canary, live_traffic=live, unversioned_runs=unversioned, figures=shown),
        silent=list(_silent({(by, name.removeprefix(f"{by}.")) for name, by, _, _ in given}, evaluators)),
        answered=sum(row.version == rollout.version and row.completed > 0 for row in ran),
        is_sampled=any(row.version == rollout.version for row in sampled),
        lacks_runs=_falls_short(rollout, ran),
        lacks_samples=_falls_short(rollout, sampled),
    )


def _falls_short(rollout: Rollout, rows: Sequence[Any]) -> bool:
    """It counts from the canary's first run, since apps learn of a rollout late. Whoever had both is the canary's."""
    on_canary = {row.unit for row in rows if row.version == rollout.version}
    since_first = dropwhile(lambda row: row.unit not in on_canary, rows)
    firsts = {row.unit: row for row in reversed(list(since_first))}
    arrivals: defaultdict[tuple[bool, float], float] = defaultdict(float)
    for unit, row in firsts.items():
        share = next((share for last_run, share in rollout.earlier_shares if row.first <= last_run), rollout.share)
        arrivals[unit in on_canary, share] += max(1, row.all_units / MOST_UNITS)
    return bool(arrivals) and falls_short(arrivals, rollout.max_drop)


def _figures(given: set[tuple[str, str, bool, bool]], evaluators: dict[str, Evaluator[Any]]) -> Iterator[_Figure]:
    """A score's rate, and its mean where one way is better. A label cannot be worse."""
    with_verdicts = {name for name, _, judged, _ in given if judged}
    yield from (_Figure(name, "rate", Scale()) for name in sorted(with_verdicts))
    valued = {name: by for name, by, _, has_values in sorted(given) if has_values and by in evaluators}
    for name, by in valued.items():
        scale = evaluators[by].scale(name.removeprefix(f"{by}.")).beside(name in with_verdicts)
        if scale.lower_is_better is not None:
            yield _Figure(name, "mean", scale)


def _silent(given: set[tuple[str, str]], evaluators: dict[str, Evaluator[Any]]) -> Iterator[str]:
    for by, evaluator in evaluators.items():
        own = {name for giver, name in given if giver == by}
        promised = [name for name in evaluator.score_names(None) if name.removeprefix(f"{by}.") not in own]
        yield from promised if own else promised or [by]


def _total_and_count(sums: _Sums | None, kind: str) -> tuple[float, int]:
    if sums is None:
        return 0, 0
    return (sums.passed, sums.judged) if kind == "rate" else (sums.total or 0, sums.valued)


def _unit(rollout: Rollout, row: Any, total: float, known: int) -> Unit:
    return Unit(row.version == rollout.version, total / known if known else None, 1 - known / row.runs, row.runs)


def _traffic(version: int, ran: Sequence[Any], sampled: Sequence[Any]) -> Traffic:
    """Every row of a version has its totals."""
    traffic = Traffic()
    if row := next((each for each in ran if each.version == version), None):
        traffic.runs, traffic.errors = int(row.all_runs), int(row.all_errors)
    if row := next((each for each in sampled if each.version == version), None):
        traffic.scored, traffic.missing = int(row.all_scored), int(row.all_runs - row.all_scored)
    return traffic
