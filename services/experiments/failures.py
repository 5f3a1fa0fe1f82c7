"""Why an experiment's runs fell short, and those runs in groups. `scoring.failures` does the grouping."""

import asyncio
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from activities.contracts import run_id
from models import jsontext
from models.schemas.failures import FailureGroup, Failures, MetadataGroup
from models.tables.experiments import Experiment, ThemeAnalysis
from scoring import failures
from scoring.failures import Cause, Group, Outlier
from scoring.statistics import figure, tally
from scoring.text import shorten
from scoring.transcripts import text_of
from scoring.values import digest
from services.core.database import Session, int_array, sql, sql_in_parts
from services.core.errors import Invalid
from services.experiments import measures
from services.experiments.experiment_items import ITEM_CONTENT
from services.experiments.summaries import summary_of
from services.runs import scores
from services.runs.ids import split_run_id

EXAMPLES = 3
# Stands for all groups together.
ALL = "all"
# Of a run that its experiment did not get to. It says nothing about its item.
NOT_RUN = ("not_started", "cancelled")
_TITLES = {
    "error": "Error: {}",
    "score": "Failed {}",
    "low": "Poor {}",
    "unscored": "No score for {}",
    "asked": "Asked a person",
}
Causes = dict[int, tuple[Cause, ...]]
"""By `seq`."""


async def causes_in(db: Session, experiment: Experiment) -> Causes:
    """Of each finished run that did not pass or, where nothing passes or fails, that did poorly."""
    query = """
        SELECT seq, outcome, error_code, error, CASE WHEN outcome = 'asked' THEN details END AS details FROM runs
        WHERE experiment_id = :id AND state = 'done' AND outcome NOT IN ('passed', 'scored') ORDER BY seq
    """
    found: Causes = {}
    async for rows in sql_in_parts(db, query, id=experiment.id):
        found |= await asyncio.to_thread(dict, ((row.seq, _own_cause(row)) for row in rows))
    if not all(found.values()):
        async for given in scores.failed_or_broken(db, experiment.id):
            await asyncio.to_thread(_add_causes, experiment, given, found)
    found |= {seq: (_NO_SCORE,) for seq, causes in found.items() if not causes}
    found |= await _poor_runs(db, experiment)
    return found


def _add_causes(experiment: Experiment, given: Iterable[scores.RunScore], causes: Causes) -> None:
    """To the runs that fell short, unless they have a cause of their own."""
    for run, giver, score in given:
        own = causes.get(seq := split_run_id(run)[1])
        if own is not None and not any(cause.kind in ("error", "asked") for cause in own):
            name = f"{giver.evaluator}.{score.name}" if score.name in experiment.clashes else score.name
            causes[seq] = (*own, Cause("unscored" if score.broke else "score", name, score.reason))


_NO_SCORE = Cause("unscored", "any evaluator", "Has the item an expected answer?")


def _own_cause(row: Any) -> tuple[Cause, ...]:
    if row.outcome == "asked":
        hold = (jsontext.stored(row.details) or {}).get("hold") or {}
        return (Cause("asked", "asked", text_of(hold.get("question"))),)
    return (Cause("error", row.error_code, jsontext.stored(row.error) or ""),) if row.outcome == "error" else ()


async def _poor_runs(db: Session, experiment: Experiment) -> Causes:
    """The `scored` runs in the worst quarter of the range of the goal or, if runs have no such value, of the first."""
    summary = await summary_of(db, experiment)
    directed = [name for name, score in summary.scores.items() if score.lower_is_better is not None]
    if not (directed and summary.outcomes.get("scored")):
        return {}
    name = summary.goal.name if summary.goal and summary.goal.name in directed else directed[0]
    numbers = await measures.measures_of(db, experiment)
    low, high = numbers.ranges[name]
    if low == high:
        return {}
    quarter, is_cost = (high - low) / 4, summary.scores[name].lower_is_better
    least, most = (high - quarter, high) if is_cost else (low, low + quarter)
    cause = Cause("low", name, f"{figure(least)} or more" if is_cost else f"{figure(most)} or less")
    query = "SELECT seq FROM runs WHERE experiment_id = :id AND state = 'done' AND outcome = 'scored' ORDER BY seq"
    scored = (await sql(db, query, id=experiment.id)).scalars()
    return {seq: (cause,) for seq in scored if least <= numbers.values[name][seq] <= most}


def was_run(causes: Sequence[Cause]) -> bool:
    return not any(cause.kind == "error" and cause.name in NOT_RUN for cause in causes)


def counts_of(experiment: Experiment, seqs: Collection[int]) -> dict[str, Any]:
    """The fields of a `FailureGroup` that come from its runs."""
    first_of_item = {seq // experiment.repeats: seq for seq in sorted(seqs, reverse=True)}
    examples = [run_id(experiment.id, seq) for seq in sorted(first_of_item.values())[:EXAMPLES]]
    return {"runs": len(seqs), "items": len(first_of_item), "examples": examples}


def _id_of(*parts: Any) -> str:
    return digest(list(parts))[:10]


def _group_id(group: Group) -> str:
    return _id_of(group.kind, group.name, group.message)


# Only the items that were run count, since a run that was cut short fails none of the others.
_BY_METADATA = f"""
    SELECT item.meta, count(*) AS items,
        array_agg(ei.position) FILTER (WHERE ei.position IN (SELECT unnest(CAST(:failed AS int[])))) AS failed
    FROM experiment_items ei, {ITEM_CONTENT}
    WHERE ei.experiment_id = :id AND ei.item_result IS NOT NULL
        AND ei.position NOT IN (SELECT unnest(CAST(:not_run AS int[])))
    GROUP BY item.meta
"""


async def _outliers(db: Session, experiment: Experiment, causes: Causes) -> list[tuple[Outlier, list[int]]]:
    """Each with those runs of its items that fell short."""
    runs_of: dict[int, list[int]] = defaultdict(list)
    for seq in (seq for seq, own in causes.items() if was_run(own)):
        runs_of[seq // experiment.repeats].append(seq)
    if not failures.FEWEST_ITEMS <= len(runs_of) < experiment.items:
        return []
    not_run = {seq // experiment.repeats for seq in causes} - runs_of.keys()
    places = {"failed": int_array(runs_of), "not_run": int_array(not_run)}
    rows = (await sql(db, _BY_METADATA, id=experiment.id, dataset=experiment.dataset_id, **places)).all()
    return await asyncio.to_thread(_with_runs, rows, runs_of)


def _with_runs(rows: Sequence[Any], runs_of: dict[int, list[int]]) -> list[tuple[Outlier, list[int]]]:
    counted = [(jsontext.stored(row.meta), row.failed or [], row.items) for row in rows]
    found = failures.outliers((metadata, len(failed), items) for metadata, failed, items in counted)
    failing = [(failures.fields_in(metadata), failed) for metadata, failed, _ in counted if failed and found]

    def runs_with(field: tuple[str, type, Any]) -> list[int]:
        return [seq for fields, failed in failing if field in fields for at in failed for seq in runs_of[at]]

    return [(each, runs_with((each.key, type(each.value), each.value))) for each in found]


def _outlier_view(experiment: Experiment, found: Outlier, seqs: list[int]) -> MetadataGroup:
    rates = (
        f"{tally(found.failed, found.items)} of its items, and {tally(found.others_failed, found.others)} of the rest"
    )
    return MetadataGroup(
        id=_id_of("metadata", found.key, found.value),
        kind="metadata",
        name=found.key,
        title=f"{found.key} = {shorten(text_of(found.value), 80)}",
        message=rates,
        value=found.value,
        out_of=found.items,
        other_items=found.others_failed,
        other_out_of=found.others,
        **counts_of(experiment, seqs),
    )


async def failures_of(db: Session, experiment: Experiment) -> Failures:
    causes = await causes_in(db, experiment)
    groups = [
        FailureGroup.model_validate(
            {"id": _group_id(each), "title": _TITLES[each.kind].format(each.name), **vars(each)}
            | counts_of(experiment, each.runs)
        )
        for each in await asyncio.to_thread(failures.grouped, causes)
    ]
    metadata = [_outlier_view(experiment, *each) for each in await _outliers(db, experiment, causes)]
    return Failures(runs=len(causes), finished=experiment.progress.finished, groups=groups, metadata=metadata)


def theme_id(analysis: ThemeAnalysis, index: int) -> str:
    return f"theme-{analysis.id}-{index + 1}"


async def runs_in(db: Session, experiment: Experiment, group: str) -> Collection[int]:
    """The `seq` of each run in a group of any kind."""
    if named := re.fullmatch(r"theme-([0-9]{1,9})-([1-9][0-9]?)", group):
        analysis = await db.get(ThemeAnalysis, int(named[1]))
        if analysis and analysis.experiment_id == experiment.id and int(named[2]) <= len(analysis.themes):
            return list(analysis.themes[int(named[2]) - 1]["runs"])
    causes = await causes_in(db, experiment)
    if group == ALL:
        return causes.keys()
    for each in await asyncio.to_thread(failures.grouped, causes):
        if _group_id(each) == group:
            return each.runs
    for outlier, seqs in await _outliers(db, experiment, causes):
        if _id_of("metadata", outlier.key, outlier.value) == group:
            return seqs
    raise Invalid(f"{experiment.id} has no such group. While it runs, its groups can change.", "group")
