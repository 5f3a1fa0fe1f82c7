"""Experiments: the list, one experiment, and two side by side."""

from dataclasses import replace
from typing import Annotated, Any

from fastapi import Query, Response
from fastapi.responses import RedirectResponse

from models.enums import Outcome
from models.schemas.base import Paging, SearchText
from models.schemas.comparisons import Change, Result, Sort
from models.schemas.experiments import RunView
from models.tables.agents import Agent, Model
from models.tables.datasets import Dataset
from models.tables.experiments import Experiment
from services.agents import versions
from services.annotations import agreement, correction, labels
from services.core.caller import Caller
from services.experiments import (
    baselines,
    comparisons,
    expected_answers,
    failures,
    reports,
    summaries,
    themes,
    trace_views,
    views,
)
from services.experiments.search import Search, find_runs, side_by_side
from web import lookups
from web.visits import QueryId, Visit, page_router

router = page_router("/experiments")
With = Annotated[str | None, Query(alias="with")]


@router.get("")
async def experiments_page(visit: Visit) -> Response:
    experiments = await views.list_experiments(visit.caller, visit.paging, kind="eval")
    return visit.render("experiments/list.html", experiments=experiments)


async def _item(
    caller: Caller, experiment: Experiment, item: int | None, baseline: str | None
) -> dict[str, Any] | None:
    """What the drawer shows: an item's runs and the part of each output that is compared.

    The run that tells most comes first, which is one that failed. It has its trace, and the baseline's run beside it.
    """
    if item is None:
        return None
    runs = (await find_runs(caller, experiment, Paging(), Search(item_id=item))).items
    if not runs:
        return None
    first = trace_views.telling_run(runs)
    runs.sort(key=lambda run: run is not first)
    pairs = baseline and await side_by_side(caller, experiment, Paging(1, item), Search(baseline_id=baseline))
    answers = [expected_answers.compared_part(experiment, run.output) for run in runs]
    judged = await agreement.scores_of_runs(caller, [run.id for run in runs])
    pair = pairs.items[0] if pairs else None
    beside = await _beside_baseline(caller, first, pair.baseline_runs if pair else [])
    given = {run.id: (await labels.list_scores(caller, run.id)).items for run in runs}
    return {"runs": runs, "answers": answers, "judged": judged, "given": given, "pair": pair, **beside}


async def _beside_baseline(caller: Caller, run: RunView, baseline_runs: list[RunView]) -> dict[str, Any]:
    trace = await trace_views.read_trace(caller, run.id)
    before = trace_views.counterpart(baseline_runs, run.outcome) if baseline_runs else None
    compared = None
    if before and trace.spans:
        compared = trace_views.compare(await trace_views.read_trace(caller, before.id), trace).view
    return {"trace": trace.view, "before": before, "traces": compared}


async def _header(caller: Caller, experiment: Experiment) -> dict[str, Any]:
    view = await views.view_of(caller, experiment)
    stored = await views.stored_eval(caller, experiment)
    recent = (await views.list_experiments(caller, Paging(15), of_eval=stored)).items if stored else []
    return {"experiment": view, "stored_eval": stored, "others": [each for each in recent if each.id != view.id]}


async def _about_failures(visit: Visit, experiment: Experiment, search: Search) -> dict[str, Any]:
    """Its themes, and what the dialogs need that find them and that run the listed runs again."""
    caller = visit.caller
    analysis = await themes.latest(caller.db, experiment)
    names = ("outcome", "change", "flaky", "label", "expected", "group")
    only = {name: getattr(search, name) for name in names} | {"q": search.text}
    # A score that only sorts the list leaves no run out.
    if search.result or search.change or search.label or not search.sort:
        only |= {"score": search.score, "result": search.result}
    only = {name: value for name, value in only.items() if value}
    return {
        "themes": analysis and themes.view(experiment, analysis),
        "models": await lookups.names(visit, Model),
        "again": only | {"baseline": search.baseline_id} if only else None,
        "versions": await versions.runnable_numbers(caller.db, await caller.db.get_one(Agent, experiment.agent_id)),
    }


@router.get("/{experiment_id}/failures")
async def failures_part(visit: Visit, experiment_id: str) -> Response:
    found = await views.find_of_kind(visit.caller, experiment_id, "eval")
    grouped = await failures.failures_of(visit.caller.db, found)
    return visit.render("experiments/failures.html", experiment_id=found.id, failures=grouped)


@router.get("/{experiment_id}")
async def experiment_page(
    visit: Visit,
    experiment_id: str,
    other: With = None,
    outcome: Outcome | None = None,
    score: str | None = None,
    result: Result | None = None,
    change: Change | None = None,
    flaky: bool = False,
    sort: Sort | None = None,
    label: str | None = None,
    expected: str | None = None,
    q: SearchText = None,
    group: str | None = None,
    by: str | None = None,
    item: QueryId = None,
) -> Response:
    caller = visit.caller
    found = await views.find_experiment(caller, experiment_id)
    if found.kind == "tests":
        agent = (await views.view_of(caller, found)).agent
        return RedirectResponse(visit.url("agents", agent, "test-runs", found.id), 303)
    found = await views.find_of_kind(caller, experiment_id, "eval")
    comparison = await lookups.comparison_of(caller, found, other)
    baseline = comparison.baseline.id if comparison and not comparison.baseline.saved else None
    header = await _header(caller, found)
    chosen = header["experiment"].summary.scores.get(score)
    # The form keeps its order when another score is chosen, and one that only has numbers has no failures to show.
    sort = (sort or ("value" if chosen.rate is None else None)) if chosen and chosen.range else None
    result = result or ("scored" if chosen and chosen.scored and not (sort or label or change) else None)
    search = Search(outcome, None, score, result, change, baseline, flaky, sort, label, expected, q, (), group)
    no_baseline = None if comparison else await baselines.why_none(caller.db, found)
    return visit.render(
        "experiments/experiment.html",
        **header,
        comparison=comparison,
        report=reports.report_of(header["experiment"], comparison, no_baseline),
        runs=await find_runs(caller, found, visit.paging, search),
        slices=await summaries.slices_of(caller.db, found, by) if by else None,
        opened=await _item(caller, found, item, baseline),
        corrected=(await correction.of_experiment(caller, found)).items,
        datasets=await lookups.names(visit, Dataset),
        **await _about_failures(visit, found, search),
    )


@router.get("/{experiment_id}/compare")
async def side_by_side_page(
    visit: Visit,
    experiment_id: str,
    other: With = None,
    score: str | None = None,
    change: Change | None = None,
    sort: Sort | None = None,
    item: QueryId = None,
) -> Response:
    caller = visit.caller
    found = await views.find_of_kind(caller, experiment_id, "eval")
    comparison = await comparisons.compare(caller, found, other)
    header, goal = await _header(caller, found), comparison.goal
    scores = header["experiment"].summary.scores
    score = score or (goal.name if goal and goal.name in scores else None)
    search = Search(
        score=score, change=change, baseline_id=other, sort=sort if score in scores and scores[score].range else None
    )
    return visit.render(
        "experiments/compare.html",
        **header,
        score=score,
        comparison=comparison,
        pairs=await side_by_side(caller, found, replace(visit.paging, limit=25), search),
        opened=await _item(caller, found, item, None if comparison.baseline.saved else comparison.baseline.id),
    )
