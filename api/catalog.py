"""The routes that agents, evals, datasets, evaluators and models all have."""

import inspect
from collections.abc import Awaitable, Callable
from typing import Annotated, Any

from fastapi import APIRouter, Path, Query

from api.auth import Admin, Member
from api.routes import edits
from models.schemas.catalog import Dependents, NewModelName, NewName
from models.tables.agents import Model
from models.tables.base import CatalogEntry
from services.catalog import entries
from services.catalog.dependents import dependents_of
from services.core.caller import Caller

Archived = Annotated[bool, Query(description="List the archived ones, in place of the others.")]


def add_catalog_routes(
    router: APIRouter, path: str, table: type[CatalogEntry], get: Callable[[Caller, str], Awaitable[Any]]
) -> None:
    """`get` is the function of the route `GET path`, and gives the entry's view."""
    noun, signature = table.__name__.lower(), inspect.signature(get)
    who: Any = Admin if table is Model else Member
    named: Any = Annotated[str, Path(alias=list(signature.parameters)[1])]
    renaming: Any = NewModelName if table is Model else NewName
    view: dict[str, Any] = {"response_model": signature.return_annotation}

    async def read(caller: Caller, entry: str) -> Any:
        return await get(caller, (await entries.to_change(caller, table, entry)).name)

    @router.get(f"{path}/dependents", name=f"list_dependents_of_{noun}")
    async def list_dependents(caller: who, entry: named) -> Dependents:
        """What keeps it from being deleted, and what a deletion would erase and keep."""
        return await dependents_of(caller, await caller.find(table, entry))

    @router.post(f"{path}/rename", name=f"rename_{noun}", **view)
    async def rename(caller: who, entry: named, body: renaming) -> Any:
        """It still answers to its former name, and keeps its results and baselines."""
        return await get(caller, (await entries.rename(caller, table, entry, body.name)).name)

    @router.post(f"{path}/archive", name=f"archive_{noun}", **view)
    async def archive(caller: who, entry: named) -> Any:
        """It is left out of lists, and its schedules rest. All else that uses it goes on working."""
        return await get(caller, (await entries.set_archived(caller, table, entry, True)).name)

    @router.post(f"{path}/restore", name=f"restore_{noun}", **view)
    async def restore(caller: who, entry: named) -> Any:
        """Undoes `archive`."""
        return await get(caller, (await entries.set_archived(caller, table, entry, False)).name)

    @router.delete(path, status_code=204, name=f"delete_{noun}")
    @edits(read, locks=None)
    async def delete(caller: who, entry: named) -> None:
        """409 with `in_use_by` while anything depends on it. Past results stay."""
        await entries.delete(caller, table, entry)
