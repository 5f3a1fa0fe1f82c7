"""An agent's Tests and Runs tabs, and the conversations from which tests are saved."""

from dataclasses import replace
from typing import Annotated, Any

from fastapi import Query, Response

from models.schemas.agents import DraftView
from models.schemas.base import Page, Paging
from models.schemas.conversation_tests import ProposalView, TestResult
from models.schemas.experiments import RunView
from models.tables.agents import Agent, Model
from models.tables.experiments import Experiment
from services.agents import drafts
from services.annotations import agreement
from services.conversation_tests import builder, reports, store, views
from services.core.caller import Caller
from services.experiments import results
from services.production import conversations
from services.releases import deployments
from services.schedules import schedules
from web import lookups
from web.visits import PAGE_SIZE, PageVisit, PathId, QueryId, Visit, page_router

# Each run of a list is counted from its own rows, so these lists are shorter than others.
RUNS_SHOWN = 15

router = page_router("/agents/{name}")


async def _draft(caller: Caller, agent: Agent) -> DraftView | None:
    return None if agent.live is None else await drafts.view(caller, agent)


async def _open_proposals(caller: Caller, agent: Agent) -> list[ProposalView]:
    newest = await builder.list_proposals(caller, agent, Paging(PAGE_SIZE))
    return [proposal for proposal in newest.items if proposal.status not in ("accepted", "dismissed")]


async def _with_builder(visit: PageVisit, agent: Agent, shown: list[ProposalView]) -> dict[str, Any]:
    """What a page needs to show proposals, and to ask for one."""
    caller, tried = visit.caller, [proposal.experiment_id for proposal in shown if proposal.experiment_id]
    trials = {each: await reports.run_view(caller, await reports.find_test_run(caller, agent, each)) for each in tried}
    return {
        "proposals": shown,
        "trials": trials,
        "draft": await _draft(caller, agent),
        "models": await lookups.names(visit, Model),
        "describe": views.label_of,
    }


@router.get("/tests")
async def tests_tab(visit: Visit, name: str, test: QueryId = None) -> Response:
    caller = visit.caller
    agent = await caller.find(Agent, name)
    # Read first: once it has ended the page stops refreshing, so nothing else may be older.
    latest, outdated = await reports.latest_run(caller, agent)
    opened = None if test is None else await views.detail(caller, agent, await store.find_test(caller.db, agent, test))
    return visit.render(
        "tests/tests.html",
        agent=agent,
        tests=await views.list_tests(caller, agent, visit.paging),
        test=opened,
        latest=latest,
        outdated=outdated,
        **await _with_builder(visit, agent, await _open_proposals(caller, agent)),
    )


@router.get("/test-runs")
async def runs_tab(visit: Visit, name: str) -> Response:
    caller = visit.caller
    agent = await caller.find(Agent, name)
    test_runs = await reports.list_briefs(caller, agent, replace(visit.paging, limit=RUNS_SHOWN))
    readiness = None
    if agent.require_passing_tests and agent.live is not None:
        readiness = await deployments.readiness(caller, agent, await drafts.draft_content(caller, agent))
    return visit.render(
        "tests/runs.html",
        agent=agent,
        runs=test_runs,
        schedules=await schedules.list_schedules(caller, Paging(PAGE_SIZE), tests_of=agent),
        readiness=readiness,
        draft=await _draft(caller, agent),
    )


def _worst_first(results: list[TestResult], paging: Paging) -> Page[TestResult]:
    order = ("failed", "unfinished", "unscored", "passed")
    start = paging.cursor or 0
    end = start + paging.limit
    shown = sorted(results, key=lambda tested: order.index(tested.result))[start:end]
    return Page(items=shown, next=str(end) if end < len(results) else None)


async def _run_of(caller: Caller, experiment: Experiment, test: int, repeat: int | None) -> RunView | None:
    found = await results.list_runs(caller, experiment, Paging(), results.RunFilter(item_id=test))
    return next((run for run in found.items if repeat in (None, run.repeat)), None)


@router.get("/test-runs/{run_id}")
async def report_page(
    visit: Visit,
    name: str,
    run_id: str,
    other: Annotated[str | None, Query(alias="with")] = None,
    test: QueryId = None,
    repeat: QueryId = None,
) -> Response:
    caller = visit.caller
    agent = await caller.find(Agent, name)
    experiment = await reports.find_test_run(caller, agent, run_id)
    report = await reports.report(caller, agent, experiment, other)
    opened = next((tested for tested in report.tests if tested.test_id == test), None)
    fixes = [each for each in await _open_proposals(caller, agent) if run_id in (each.source_id, each.experiment_id)]
    run = opened and await _run_of(caller, experiment, opened.test_id, repeat)
    return visit.render(
        "tests/report.html",
        agent=agent,
        report=report,
        results=_worst_first(report.tests, visit.paging),
        earlier=(await reports.list_briefs(caller, agent, Paging(RUNS_SHOWN, experiment.number))).items,
        opened=opened,
        run=run,
        judged=await agreement.scores_of_runs(caller, [run.id]) if run and caller.reads_held_out else [],
        **await _with_builder(visit, agent, fixes),
    )


conversations_router = page_router("/conversations")


@conversations_router.get("")
async def conversations_page(visit: Visit, agent: str | None = None) -> Response:
    chosen = None if agent is None else await visit.caller.find(Agent, agent)
    return visit.render(
        "production/conversations.html",
        conversations=await conversations.list_conversations(visit.caller, chosen, visit.paging),
        agents=await lookups.names(visit, Agent),
    )


@conversations_router.get("/{name}/{number}")
async def conversation_page(visit: Visit, name: str, number: PathId) -> Response:
    agent = await visit.caller.find(Agent, name)
    found = await conversations.find_conversation(visit.caller, agent, number)
    return visit.render(
        "production/conversation.html",
        agent=agent,
        conversation=conversations.summary(found),
        steps=conversations.transcript(found),
        models=await lookups.names(visit, Model),
    )
