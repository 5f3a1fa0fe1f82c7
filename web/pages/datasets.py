"""Datasets: items, what needs a fix, candidates, documents and settings."""

from contextlib import suppress
from typing import Any

from fastapi import Response

from models.schemas.base import Paging, SearchText
from models.schemas.documents import NewGeneration
from models.tables.agents import Model
from models.tables.datasets import Dataset
from services.agents.versions import compiled
from services.core.errors import NotFound
from services.datasets import datasets, item_schemas, items
from services.datasets.importing import undo
from services.documents import generations, reader, sources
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


async def _item_forms(visit: Visit, dataset: Dataset, version: int | None, item_id: int | None) -> dict[str, Any]:
    """What the forms for a new item and for the opened one need."""
    db, schema = visit.caller.db, compiled(dataset.item_schema)
    revision = await datasets.revision_of(db, dataset, version)
    opened = next(iter(await items.items_at(db, dataset.id, revision, [item_id])), None) if item_id else None
    return {
        "opened": opened and opened.view(),
        "source": await collection.source_of_item(db, dataset, opened.id) if opened else None,
        "problems": items.schema_problems(schema, opened.content()) if schema and opened else [],
        "schemas": await item_schemas.fields_of(db, dataset) if visit.can("edit") else {},
    }


@router.get("/{name}")
async def items_tab(
    visit: Visit, name: str, version: QueryId = None, item: QueryId = None, q: SearchText = None
) -> Response:
    db, dataset = visit.caller.db, await visit.caller.find(Dataset, name)
    last_import = await undo.last_import(db, dataset)
    return await _dataset_tab(
        visit,
        dataset,
        "datasets/items.html",
        version=version,
        versions=(await datasets.list_versions(db, dataset, EVERYTHING)).items,
        items=await datasets.list_items(db, dataset, version, visit.paging, q),
        **await _item_forms(visit, dataset, version, item),
        last_import=last_import,
        is_last_change=last_import is not None and last_import.revision_after == dataset.revision,
    )


@router.get("/{name}/needs-fix")
async def needs_fix_tab(visit: Visit, name: str, item: QueryId = None) -> Response:
    dataset = await visit.caller.find(Dataset, name)
    fit = await item_schemas.check_fit(visit.caller.db, dataset, visit.paging.cursor or 0)
    forms = await _item_forms(visit, dataset, None, item)
    return await _dataset_tab(visit, dataset, "datasets/needs_fix.html", fit=fit, **forms)


@router.get("/{name}/candidates")
async def candidates_tab(visit: Visit, name: str, candidate: QueryId = None) -> Response:
    dataset = await visit.caller.find(Dataset, name)
    page = await collection.list_candidates(visit.caller.db, dataset, visit.paging)
    opened = next((each for each in page.items if each.id == candidate), None)
    return await _dataset_tab(visit, dataset, "datasets/candidates.html", candidates=page, opened=opened)


@router.get("/{name}/documents")
async def documents_tab(visit: Visit, name: str) -> Response:
    db, dataset = visit.caller.db, await visit.caller.find(Dataset, name)
    return await _dataset_tab(
        visit,
        dataset,
        "datasets/documents.html",
        documents=(await sources.list_documents(db, dataset, EVERYTHING)).items,
        generations=await generations.list_generations(db, dataset, visit.paging),
        models=await lookups.names(visit, Model),
        defaults=NewGeneration(),
        suffixes=list(reader.FORMATS),
    )


@router.get("/{name}/evals")
async def evals_tab(visit: Visit, name: str) -> Response:
    page = await evals.list_evals(visit.caller, visit.paging, dataset=name)
    standings = await lookups.standings(visit.caller, page.items)
    dataset = await visit.caller.find(Dataset, name)
    return await _dataset_tab(visit, dataset, "datasets/evals.html", page=page, standings=standings)


@router.get("/{name}/settings")
async def settings_tab(visit: Visit, name: str, propose: bool = False) -> Response:
    dataset, rule = await visit.caller.find(Dataset, name), None
    with suppress(NotFound):
        rule = await collection.get_rule(visit.caller.db, dataset)
    agents = [agent.name for agent in await lookups.all_agents(visit.caller)]
    proposed = await item_schemas.propose(visit.caller.db, dataset) if propose else None
    return await _dataset_tab(visit, dataset, "datasets/settings.html", rule=rule, agents=agents, proposed=proposed)
