"""An experiment's figures, counted from its rows."""

from dataclasses import asdict
from typing import Any

from models import jsontext
from models.shapes.experiments import Summary
from models.tables.experiments import Experiment
from scoring.rollups import tally
from services.database import Session, sql
from services.experiments import overrides

_USAGE = """
    SELECT count(duration) AS calls, coalesce(sum(cost), 0) AS cost, count(*) - count(cost) AS unpriced,
        sum(input_tokens) AS input_tokens, sum(output_tokens) AS output_tokens,
        count(coalesce(input_tokens, output_tokens)) AS with_tokens,
        percentile_disc(0.95) WITHIN GROUP (ORDER BY duration) AS p95,
        coalesce(sum(judge_tokens), 0) AS judge_tokens,
        CASE WHEN count(*) = count(judge_cost) THEN coalesce(sum(judge_cost), 0) END AS judge_cost,
        array_agg(DISTINCT used) FILTER (WHERE strpos(used, '"refused"') > 0) AS with_refusals
    FROM runs WHERE experiment_id = :id AND state = 'done'
"""


async def summary_of(db: Session, experiment: Experiment) -> Summary:
    """The stored summary of an experiment that has ended, or that is too large to count at every look."""
    return Summary(**experiment.summary) if experiment.summary else await summarize(db, experiment)


async def summarize(db: Session, experiment: Experiment) -> Summary:
    query = "SELECT rollup, count(*) FROM experiment_items WHERE experiment_id = :id AND rollup IS NOT NULL GROUP BY 1"
    groups = (await sql(db, query, id=experiment.id)).tuples().all()
    totals = tally(groups, items=experiment.items, repeats=experiment.repeats, score_names=experiment.score_names)
    figures = asdict(totals) | await _usage(db, experiment)
    figures["override_use"] = await overrides.use_of(db, experiment)
    return Summary(runs=experiment.runs, items=experiment.items, **figures)


async def _usage(db: Session, experiment: Experiment) -> dict[str, Any]:
    row = (await sql(db, _USAGE, id=experiment.id)).one()
    cost = row.cost if row.calls and not row.unpriced else None
    refused = {setting for used in row.with_refusals or () for setting in jsontext.stored(used).get("refused", ())}
    tokens = int((row.input_tokens or 0) + (row.output_tokens or 0))
    return {
        "cost": cost,
        "cost_per_item": None if cost is None else cost / row.calls * experiment.repeats,
        "known_cost": row.cost,
        "refused_settings": sorted(refused),
        "runs_without_cost": row.unpriced,
        "input_tokens": row.input_tokens,
        "output_tokens": row.output_tokens,
        "tokens_per_item": tokens / row.with_tokens * experiment.repeats if row.with_tokens else None,
        "p95_duration": row.p95,
        "judge_tokens": row.judge_tokens,
        "judge_cost": row.judge_cost,
    }
