"""The API process."""

import gc
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

import uvicorn
from fastapi import FastAPI, Response

from api import problems, reference
from models.discovery import modules_in
from runtime import logs
from runtime.settings import settings
from services import access, health
from services.database import patiently
from services.schema import migrate

PREFIX = "/api/v1"


@asynccontextmanager
async def _lifespan(_: FastAPI) -> AsyncIterator[None]:
    await migrate()
    await patiently(lambda db: access.ensure_first_token(db, settings().home / "token"))
    gc.freeze()
    yield


async def healthz() -> Response:
    """200 once an experiment can run."""
    if missing := await health.missing_parts():
        return problems.problem(503, f"Waiting for {' and '.join(missing)}.")
    return Response('{"status":"ok"}', media_type="application/json")


def create_app() -> FastAPI:
    app = FastAPI(title="Shipworthy", version=version("shipworthy"), lifespan=_lifespan, docs_url=None, redoc_url=None)
    problems.install(app)
    reference.install(app)
    app.add_api_route("/healthz", healthz, include_in_schema=False)
    refusals: dict[int | str, dict[str, object]] = {"4XX": {"model": problems.Problem, "description": "Refused"}}
    for module in modules_in("api.routers"):
        app.include_router(module.router, prefix=PREFIX, responses=refusals)
    return app


def main(fd: int) -> None:
    """Serve on a socket that the supervisor has bound."""
    logs.configure()
    config = uvicorn.Config(create_app(), log_config=None, access_log=False, timeout_graceful_shutdown=5)
    uvicorn.Server(config).run([socket.socket(fileno=fd)])
