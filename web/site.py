"""Mounts the pages and their static files."""

from pathlib import Path

from fastapi import APIRouter, FastAPI, Response
from fastapi.staticfiles import StaticFiles
from starlette.types import Scope

from models.discovery import instances_in
from services.core.errors import NotFound
from web.visits import Visit, page_router


class _Assets(StaticFiles):
    async def get_response(self, path: str, scope: Scope) -> Response:
        """Browsers ask again each time, so that an upgrade never meets a stale script."""
        response = await super().get_response(path, scope)
        response.headers["Cache-Control"] = "no-cache"
        return response


async def _missing(visit: Visit) -> Response:
    raise NotFound("There is no page at this address.")


def install(app: FastAPI) -> None:
    app.mount("/static", _Assets(directory=Path(__file__).parent / "static"))
    for router in instances_in("web.pages", APIRouter):
        app.router.routes += router.routes
    last = page_router()
    last.get("/{rest:path}")(_missing)
    app.router.routes += last.routes
