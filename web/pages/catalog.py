"""Renaming, archiving and deleting an agent, eval, dataset, evaluator or model; and the list of what is archived."""

from typing import Literal

from fastapi import Response

from models.tables.agents import Agent, Model
from models.tables.base import CatalogEntry
from models.tables.datasets import Dataset
from models.tables.evals import Eval, Evaluator
from services.catalog import entries
from services.catalog.dependents import dependents_of
from services.core.caller import page_of, require_present
from web.visits import EVERYTHING, Visit, page_router

Kind = Literal["agents", "evals", "datasets", "evaluators", "models"]
TABLES: dict[Kind, type[CatalogEntry]] = {
    "agents": Agent,
    "evals": Eval,
    "datasets": Dataset,
    "evaluators": Evaluator,
    "models": Model,
}

router = page_router()


@router.get("/manage/{kind}/{name:path}")
async def manage_page(visit: Visit, kind: Kind, name: str) -> Response:
    visit.require("edit")
    entry = await visit.caller.find(TABLES[kind], name)
    require_present(entry)
    return visit.render(
        "catalog/manage.html",
        kind=kind,
        managed=entry,
        allowed=visit.can("admin") or not entries.needs_admin(entry),
        dependents=await dependents_of(visit.caller, entry),
    )


@router.get("/archive")
async def archive_page(visit: Visit) -> Response:
    archived = [
        (kind, entry, visit.can("admin" if entries.needs_admin(entry) else "edit"))
        for kind, table in TABLES.items()
        for entry in (await page_of(visit.caller, table, EVERYTHING, lambda row: row, archived=True)).items
    ]
    return visit.render("catalog/archive.html", archived=archived)
