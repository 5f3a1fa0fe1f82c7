"""Labelling queues, the screen on which a run is labelled, and end users' feedback."""

from datetime import timedelta
from typing import Any, Literal

from fastapi import Response

from models import jsontext
from models.schemas.feedback import FeedbackFilter
from models.schemas.labelling import LabelStatus
from models.tables.agents import Agent
from models.tables.base import now
from models.tables.datasets import Dataset
from scoring.evaluators.judge import JudgeConfig
from services.annotations import correction, queues, results
from services.core.errors import NotFound
from services.experiments import views
from services.production import feedback
from web import forms, lookups
from web.pages.production import PERIODS, Days
from web.visits import QueryId, Visit, page_router

router = page_router()


@router.get("/labelling")
async def queues_page(visit: Visit) -> Response:
    return visit.render("labelling/list.html", queues=await queues.list_queues(visit.caller, visit.paging))


def _filter_in(text: str) -> dict[str, Any]:
    try:
        return dict(jsontext.loads(text))
    except (ValueError, TypeError):
        raise NotFound("There is no page at this address.") from None


@router.get("/new-queue")
async def new_queue_page(
    visit: Visit, experiment: str | None = None, agent: str | None = None, monitor: str | None = None, only: str = "{}"
) -> Response:
    """`only` is the filter of the list of runs that the person came from, as JSON."""
    visit.require("edit")
    found = await views.find_ended(visit.caller, experiment, "eval") if experiment else None
    [criteria] = (each for each in forms.controls(JudgeConfig) if each.key == "criteria")
    return visit.render(
        "labelling/new.html",
        experiment=found,
        chosen_agent=agent,
        monitor=monitor,
        only=_filter_in(only),
        criterion=criteria.row,
        agents=await lookups.names(visit, Agent),
    )


@router.get("/labelling/{name}")
async def queue_page(visit: Visit, name: str, status: LabelStatus | None = None) -> Response:
    caller = visit.caller
    queue = await queues.find_queue(caller, name)
    runs = await results.labelled_runs(caller.db, queue)
    return visit.render(
        "labelling/queue.html",
        queue=await correction.detail(caller, queue, runs),
        runs=results.page_of_runs(caller, queue, runs, visit.paging, status),
        status=status,
        datasets=await lookups.names(visit, Dataset),
    )


@router.get("/labelling/{name}/label")
async def labelling_screen(visit: Visit, name: str, run: QueryId = None, done: bool = False) -> Response:
    """Without `run` or `done`, its script asks for the person's next run."""
    visit.require("edit")
    queue = await queues.find_queue(visit.caller, name)
    return visit.render(
        "labelling/screen.html",
        queue=await queues.view(visit.caller, queue),
        run=await queues.run_to_label(visit.caller, queue, run) if run else None,
        done=done,
        skips=await queues.count_skips(visit.caller, queue),
        dispute=None,
    )


@router.get("/labelling/{name}/settle")
async def settling_screen(visit: Visit, name: str, run: QueryId = None, after: QueryId = None) -> Response:
    """That run, if it has all its labels; or else the first dispute, or the first one `after` a position."""
    visit.require("edit")
    caller = visit.caller
    queue = await queues.find_queue(caller, name)
    runs = await results.labelled_runs(caller.db, queue)
    wanted = ("agreed", "disputed", "settled") if run else ("disputed",)
    among = runs[run - 1 : run] if run else runs[after or 0 :]
    found = next((each for each in among if each.status(queue.labels_per_run) in wanted), None)
    return visit.render(
        "labelling/screen.html",
        queue=await queues.view(caller, queue),
        run=found and await queues.run_to_label(caller, queue, found.position),
        done=found is None,
        skips=None,
        dispute=found and results.run_view(caller, queue, found),
    )


@router.get("/feedback")
async def feedback_page(
    visit: Visit, days: Days = "30", agent: str | None = None, thumb: Literal["up", "down"] | None = None
) -> Response:
    period = FeedbackFilter(agent=agent, since=now() - timedelta(days=int(days)))
    listed = period.model_copy(update={"passed": thumb and thumb == "up"})
    return visit.render(
        "production/feedback.html",
        summary=await feedback.summarise(visit.caller, period),
        feedback=await feedback.list_feedback(visit.caller, listed, visit.paging),
        periods=PERIODS,
        days=int(days),
        thumb=thumb,
        agents=await lookups.names(visit, Agent),
    )
