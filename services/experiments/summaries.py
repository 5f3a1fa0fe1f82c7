"""An experiment's figures, counted from its rows: in all, by a key of the metadata, and on the use of overrides."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import asdict, replace
from typing import Any

from pydantic import TypeAdapter

from models import jsontext
from models.schemas.comparisons import NumberCell, Slice, Slices
from models.schemas.experiments import ConfusionCell, Metric, ScoreSummary, Summary
from models.tables.experiments import Experiment
from scoring import figures
from scoring.aggregate import tally
from scoring.measures import Measures
from scoring.values import MISSING, canonical, lookup
from services.agents import registry
from services.agents.prices import undated
from services.core.database import Session, sql
from services.core.errors import Invalid
from services.experiments import goals, measures
from services.runs.answers import refusal_note

PREVIEWED_RUNS = 2000
_CONFUSION = TypeAdapter(dict[str, list[ConfusionCell]])
MOST_SLICES = 200
KEYS_SHOWN = 20


def _bare(name: str) -> str:
    return name.rpartition("/")[2].lower()


def was_called(names: Collection[str], reported: Collection[str]) -> bool:
    """`names` are those of one model. A name with a date matches no other date."""
    wanted = {undated(name) if name.endswith("-latest") else name for name in map(_bare, names)}
    return any(name in wanted or undated(name) in wanted for name in map(_bare, reported))


async def override_use(db: Session, experiment: Experiment) -> dict[str, str]:
    """For each overridden key: used, unused, or unknown if the agent reports nothing that would tell."""
    if experiment.override is None:
        return {}
    query = "SELECT DISTINCT used FROM runs WHERE experiment_id = :id AND used IS NOT NULL"
    reports = [jsontext.stored(text) for text in (await sql(db, query, id=experiment.id)).scalars()]
    called = {model for report in reports for model in report["models"]}
    read = {key for report in reports for key in report["read"] or ()}
    tells_reads = any(report["read"] is not None for report in reports)
    registered = await registry.models_for(db, experiment)

    def use(group: str, key: str, value: str) -> str:
        if group == "models" and called:
            names = [value, registered[value].model] if value in registered else [value]
            return "used" if was_called(names, called) else "unused"
        if not tells_reads:
            return "unknown"
        return "used" if f"{group}.{key}" in read else "unused"

    changes = ((group, *change) for group, values in experiment.override.items() for change in values.items())
    return {f"{group}.{key}": use(group, key, value) for group, key, value in changes}


def override_warnings(experiment: Experiment, summary: Summary) -> list[str]:
    """Of settings that changed nothing. None until it has ended, since a later run may yet use the key."""
    if experiment.progress.status == "running":
        return []
    refused = summary.refused_settings
    unused = {name: use for name, use in summary.override_use.items() if use != "used" and name not in refused}
    return [*map(refusal_note, refused), *(_warning(experiment, name, use) for name, use in unused.items())]


def _warning(experiment: Experiment, name: str, use: str) -> str:
    group, _, key = name.partition(".")
    if use == "unknown":
        evidence = "neither its usage nor the keys that it read" if group == "models" else "no keys as read"
        return f"Whether the override of {name} was used is unknown: the agent reports {evidence}."
    if group == "models":
        model = experiment.config["models"][key]
        return f"The overridden model {model} ({name}) was never called. Does the agent read context.config.models?"
    return f"The override of {name} was never read, so it changed nothing."


_USAGE = """
    SELECT count(duration) AS calls, coalesce(sum(cost), 0) AS cost, count(*) - count(cost) AS unpriced,
        sum(input_tokens) AS input_tokens, sum(output_tokens) AS output_tokens,
        count(coalesce(input_tokens, output_tokens)) AS with_tokens,
        percentile_disc(0.95) WITHIN GROUP (ORDER BY duration) AS p95,
        percentile_disc(0.95) WITHIN GROUP (ORDER BY time_to_first_token) AS p95_time_to_first_token,
        coalesce(sum(judge_tokens), 0) AS judge_tokens,
        CASE WHEN count(*) = count(judge_cost) THEN coalesce(sum(judge_cost), 0) END AS judge_cost,
        coalesce(sum(user_tokens), 0) AS user_tokens, count(*) FILTER (WHERE out_of_turns) AS out_of_turns,
        CASE WHEN count(*) = count(user_cost) THEN coalesce(sum(user_cost), 0) END AS user_cost,
        count(*) FILTER (WHERE fault = 'platform' AND error_code NOT IN ('not_started', 'cancelled')) AS spoiled,
        array_agg(DISTINCT used) FILTER (WHERE strpos(used, '"refused"') > 0) AS with_refusals
    FROM runs WHERE experiment_id = :id AND state = 'done'
"""


async def summary_of(db: Session, experiment: Experiment) -> Summary:
    """The stored summary of an experiment that has ended, or that is too large to count at every look."""
    return Summary(**experiment.progress.summary) if experiment.progress.summary else await summarize(db, experiment)


async def summarize(db: Session, experiment: Experiment, numbers: Measures | None = None) -> Summary:
    """Without `numbers`, means and metrics are those of its first runs, which its seeded order makes a fair sample."""
    query = """
        SELECT item_result, count(*) FROM experiment_items
        WHERE experiment_id = :id AND item_result IS NOT NULL GROUP BY 1
    """
    groups = (await sql(db, query, id=experiment.id)).tuples().all()
    if numbers is None and experiment.kind == "eval" and await measures.any_in(db, experiment, PREVIEWED_RUNS):
        numbers = await measures.counted(db, experiment, PREVIEWED_RUNS // experiment.repeats)
    found = await asyncio.to_thread(_totals, experiment, groups, experiment.items, numbers)
    found |= await _usage(db, experiment) | {"override_use": await override_use(db, experiment)}
    summary = Summary(runs=experiment.runs, items=experiment.items, **found)
    if numbers is not None:
        summary.confusion = _CONFUSION.validate_python(await asyncio.to_thread(figures.confusions_of, numbers))
    summary.goal = await goals.goal_in(db, experiment, summary, experiment.goal)
    return summary


def _totals(
    experiment: Experiment, groups: Iterable[tuple[str, int]], items: int, numbers: Measures | None
) -> dict[str, Any]:
    """The pass rates of these item results, and the figures of these numbers."""
    of_scores = figures.score_figures(numbers) if numbers else {}
    names = [*experiment.score_names, *of_scores]
    totals = asdict(tally(groups, items=items, repeats=experiment.repeats, score_names=names))
    for name, more in of_scores.items():
        totals["scores"][name] |= more
    return totals | {"metrics": figures.metrics_of(numbers) if numbers else {}}


def number_cells(scores: Mapping[str, ScoreSummary], metrics: Mapping[str, Metric]) -> dict[str, NumberCell]:
    """Means and metrics in one form, without the many figures of single classes."""
    means = {
        name: NumberCell(value=each.mean, interval=each.mean_interval, lower_is_better=each.lower_is_better)
        for name, each in scores.items()
        if each.range is not None
    }
    return means | {name: NumberCell(**dict(each)) for name, each in metrics.items() if each.of_class is None}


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
        "p95_time_to_first_token": row.p95_time_to_first_token,
        "judge_tokens": row.judge_tokens,
        "judge_cost": row.judge_cost,
        "user_tokens": row.user_tokens,
        "user_cost": row.user_cost,
        "out_of_turns": row.out_of_turns,
        "spoiled": row.spoiled,
    }


# A full join reads each side once. The planner takes a new experiment for a tiny one, and would look up every item.
_GROUPS = """
    SELECT item.meta, coalesce(ei.item_result, '') AS item_result, count(ei.item_id) AS size,
        array_agg(ei.position) FILTER (WHERE :with_positions) AS positions
    FROM (SELECT item_id, added_in, item_result, position FROM experiment_items WHERE experiment_id = :id) ei
    FULL JOIN (SELECT id, added_in, meta FROM items WHERE dataset_id = :dataset) item
        ON item.id = ei.item_id AND item.added_in = ei.added_in
    GROUP BY 1, 2 HAVING count(ei.item_id) > 0
"""


async def slices_of(db: Session, experiment: Experiment, key: str) -> Slices:
    numbers = await measures.measures_of(db, experiment)
    rows = await sql(db, _GROUPS, id=experiment.id, dataset=experiment.dataset_id, with_positions=numbers.has_numbers)
    # A user's own function would have to be called for each slice.
    return await asyncio.to_thread(_slice, experiment, key, rows.all(), replace(numbers, own_metrics={}))


def _slice(experiment: Experiment, key: str, rows: Iterable[Any], numbers: Measures) -> Slices:
    groups: dict[str, Counter[str]] = defaultdict(Counter)
    positions: dict[str, list[int]] = defaultdict(list)
    keys: set[str] = set()
    for row in rows:
        metadata = jsontext.stored(row.meta)
        metadata = metadata if isinstance(metadata, dict) else {}
        keys.update(metadata)
        value = metadata[key] if key in metadata else lookup(metadata, key.split("."))
        group = canonical(None if value is MISSING else value)
        groups[group][row.item_result] += row.size
        positions[group] += [position for position in row.positions or () if position is not None]
    if list(groups) == ["null"] and key not in keys:
        known = ", ".join(sorted(keys)[:KEYS_SHOWN]) or "none"
        raise Invalid(f"No item's metadata has this key; the keys are: {known}.", "by")
    largest = sorted(groups, key=lambda value: (-groups[value].total(), value))[:MOST_SLICES]
    slices = [_one_slice(experiment, value, groups[value], numbers.take(positions[value])) for value in largest]
    return Slices(key=key, slices=slices, values=len(groups))


def _one_slice(experiment: Experiment, value: str, item_results: Counter[str], numbers: Measures) -> Slice:
    items = item_results.total()
    totals = _totals(experiment, item_results.items(), items, numbers)
    found = Slice(value=jsontext.stored(value), items=items, numbers={}, **totals)
    found.numbers = number_cells(found.scores, found.metrics)
    return found
