"""The API process."""

import asyncio
import gc
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from datetime import datetime
from importlib.metadata import version

import uvicorn
from fastapi import FastAPI

from api import monitoring, problems, reference
from api.exact import MAX_BODY_BYTES
from api.routers import traces
from models.discovery import modules_in
from models.tables.base import now
from runtime import logs, shutdown
from runtime.settings import settings
from services import access
from services.accounts import links
from services.database import OUTAGES, patiently, transaction
from services.production import calls
from services.schema import migrate
from web import site

PREFIX = "/api/v1"


@asynccontextmanager
async def _lifespan(_: FastAPI) -> AsyncIterator[None]:
    await migrate()
    await patiently(lambda db: access.ensure_first_token(db, settings().home / "token"))
    await patiently(links.offer_first_admin)
    gc.freeze()
    yield


def create_app() -> FastAPI:
    app = FastAPI(title="Shipworthy", version=version("shipworthy"), lifespan=_lifespan, docs_url=None, redoc_url=None)
    problems.install(app)
    reference.install(app)
    monitoring.install(app)
    refusals: dict[int | str, dict[str, object]] = {"4XX": {"model": problems.Problem, "description": "Refused"}}
    for module in modules_in("api.routers"):
        app.include_router(module.router, prefix=PREFIX, responses=refusals)
    app.include_router(traces.for_exporters)
    site.install(app)
    return app


class _Server(uvicorn.Server):
    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Goes on serving while production calls are in flight: they need the gateway, and a relay its connection."""
        asked_at = now()
        with suppress(TimeoutError, *OUTAGES):
            while not self.force_exit and await _has_calls_in_flight(asked_at):
                shutdown.ask_for_time()
                await asyncio.sleep(0.2)
        await super().shutdown(sockets)


async def _has_calls_in_flight(sent_by: datetime) -> bool:
    async with asyncio.timeout(5), transaction() as db:
        return await calls.in_flight(db, sent_by) > 0


def main(fd: int) -> None:
    """Serve on a socket that the supervisor has bound."""
    logs.configure()
    largest = 2 * MAX_BODY_BYTES  # A relay sends bodies in base64.
    config = uvicorn.Config(
        create_app(), log_config=None, access_log=False, timeout_graceful_shutdown=5, ws_max_size=largest
    )
    _Server(config).run([socket.socket(fileno=fd)])
