"""The API process."""

import asyncio
import gc
import socket
import sys
import warnings
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from datetime import datetime
from importlib.metadata import version

import uvicorn
from fastapi import APIRouter, FastAPI
from pydantic.warnings import UnsupportedFieldAttributeWarning

from api import monitoring, problems, temporal_ui
from api.bodies import MAX_BODY_BYTES, ImpatientProtocol
from api.lingering import UseReporter
from models.discovery import instances_in
from models.tables.base import now
from runtime import home, logs
from runtime.notices import Notice
from runtime.settings import settings
from services.accounts import people, tokens
from services.agents import endpoints
from services.core.database import OUTAGES, migrate, transaction, with_db_retry
from web import site


@asynccontextmanager
async def _lifespan(_: FastAPI) -> AsyncIterator[None]:
    # More threads than connections, so that requests that compute for long leave some for the others.
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(40))
    await migrate()
    await with_db_retry(lambda db: tokens.ensure_first_token(db, settings().home / "token"))
    await with_db_retry(people.offer_first_admin)
    gc.freeze()
    gc.enable()
    yield


def create_app() -> FastAPI:
    # FastAPI silences this while it prepares a body's schema, but ours are built later, at their first use.
    warnings.filterwarnings("ignore", "The 'alias' attribute", UnsupportedFieldAttributeWarning)
    app = FastAPI(title="Shipworthy", version=version("shipworthy"), lifespan=_lifespan, openapi_url=None)
    problems.install(app)
    monitoring.install_reference(app)
    monitoring.install(app)
    if home.read_json(home.SERVER_FILE).get("linger"):
        app.add_middleware(UseReporter)
    for router in instances_in("api.routers", APIRouter):
        app.router.routes += router.routes
    temporal_ui.install(app)
    site.install(app)
    return app


class _Server(uvicorn.Server):
    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Goes on serving while production calls are in flight: they need the gateway, and a relay its connection."""
        asked_at = now()
        with suppress(TimeoutError, *OUTAGES):
            while not self.force_exit and await _has_calls_in_flight(asked_at):
                Notice.MORE_TIME.send()
                await asyncio.sleep(0.2)
        await super().shutdown(sockets)


async def _has_calls_in_flight(sent_by: datetime) -> bool:
    async with asyncio.timeout(5), transaction() as db:
        return await endpoints.production_calls_in_flight(db, sent_by) > 0


def main(fd: int) -> None:
    """Serve on a socket that the supervisor has bound."""
    logs.configure()
    # While a thread computes, the event loop waits this long after each system call. Python's own choice is 5 ms.
    sys.setswitchinterval(0.0005)
    largest = 2 * MAX_BODY_BYTES  # A relay sends bodies in base64.
    config = uvicorn.Config(
        create_app(),
        log_config=None,
        access_log=False,
        timeout_graceful_shutdown=5,
        ws_max_size=largest,
        http=ImpatientProtocol,
    )
    _Server(config).run([socket.socket(fileno=fd)])
