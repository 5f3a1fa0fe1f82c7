"""Datasets: items, what needs a fix, candidates and settings."""

from contextlib import suppress

from fastapi import Response

from models.schemas.base import Paging, SearchText
from models.tables.datasets import Dataset
from services.core.errors import NotFound
from services.datasets import datasets
from services.datasets.importing import undo
from services.evaluators import evals
from services.production import collection
from web import lookups
from web.visits import EVERYTHING, QueryId, Visit, page_router

router = page_router("/datasets")


@router.get("")
async def datasets_page(visit: Visit) -> Response:
    return visit.render("datasets/list.html", datasets=await datasets.list_datasets(visit.caller, visit.paging))


async def _dataset_tab(visit: Visit, dataset: Dataset, template: str, **values: object) -> Response:
    db = visit.caller.db
    return visit.render(
        template,
        dataset=await datasets.view(db, dataset),
        evals=(await evals.list_evals(visit.caller, EVERYTHING, dataset=dataset.name)).items,
        has_candidates=bool((await collection.list_candidates(db, dataset, Paging(1))).items),
        **values,
    )


@router.get("/{name}")
async def items_tab(
    visit: Visit, name: str, version: QueryId = None, item: QueryId = None, q: SearchText = None
) -> Response:
    db, dataset = visit.caller.db, await visit.caller.find(Dataset, name)
    from_item = (await datasets.list_items(db, dataset, version, Paging(1, item - 1))).items if item else []
    last_import = await undo.last_import(db, dataset)
    return await _dataset_tab(
        visit,
        dataset,
        "datasets/items.html",
        version=version,
        versions=(await datasets.list_versions(db, dataset, EVERYTHING)).items,
        items=await datasets.list_items(db, dataset, version, visit.paging, q),
        source=await collection.source_of_item(db, dataset, item) if item else None,
        opened=next((each for each in from_item if each.id == item), None),
        last_import=last_import,
        is_last_change=last_import is not None and last_import.revision_after == dataset.revision,
    )


@router.get("/{name}/needs-fix")
async def needs_fix_tab(visit: Visit, name: str) -> Response:
    return await _dataset_tab(visit, await visit.caller.find(Dataset, name), "datasets/needs_fix.html")


@router.get("/{name}/candidates")
async def candidates_tab(visit: Visit, name: str, candidate: QueryId = None) -> Response:
    dataset = await visit.caller.find(Dataset, name)
    page = await collection.list_candidates(visit.caller.db, dataset, visit.paging)
    opened = next((each for each in page.items if each.id == candidate), None)
    return await _dataset_tab(visit, dataset, "datasets/candidates.html", candidates=page, opened=opened)


@router.get("/{name}/evals")
async def evals_tab(visit: Visit, name: str) -> Response:
    page = await evals.list_evals(visit.caller, visit.paging, dataset=name)
    standings = await lookups.standings(visit.caller, page.items)
    dataset = await visit.caller.find(Dataset, name)
    return await _dataset_tab(visit, dataset, "datasets/evals.html", page=page, standings=standings)


@router.get("/{name}/settings")
async def settings_tab(visit: Visit, name: str) -> Response:
    dataset, rule = await visit.caller.find(Dataset, name), None
    with suppress(NotFound):
        rule = await collection.get_rule(visit.caller.db, dataset)
    agents = [agent.name for agent in await lookups.all_agents(visit.caller)]
    return await _dataset_tab(visit, dataset, "datasets/settings.html", rule=rule, agents=agents)
