"""The routes outside the API proper: health checks, Prometheus metrics, and the reference at /docs."""

import asyncio
import time
from functools import cache

from fastapi import FastAPI, Response
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.responses import HTMLResponse
from fastapi.staticfiles import StaticFiles
from prometheus_client import CONTENT_TYPE_LATEST, Histogram, generate_latest
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from api import problems
from api.auth import Reader
from api.lazy_route import LazyRoute
from api.routes import PREFIX
from models.jsontext import dumps
from services.accounts import tokens
from services.maintenance import monitoring
from services.maintenance.monitoring import installation_figures

OK = '{"status":"ok"}'
REQUESTS = Histogram(
    "shipworthy_http_request_seconds", "Time until this process began its reply.", ["method", "route", "status"]
)
ASSETS = "/docs/assets"


class _Timing:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began = time.perf_counter()

        async def timed(message: Message) -> None:
            # Labelled by the route's pattern, and only for a known method, so that callers cannot add series.
            route = scope.get("route")
            if message["type"] == "http.response.start" and route and scope["method"] in getattr(route, "methods", ()):
                labels = scope["method"], route.path.removeprefix(PREFIX), message["status"]
                REQUESTS.labels(*labels).observe(time.perf_counter() - began)
            await send(message)

        await self._app(scope, receive, timed)


async def _healthy() -> Response:
    """An experiment can run."""
    if missing := await monitoring.missing_parts():
        return problems.problem(503, f"Waiting for {' and '.join(missing)}.")
    return Response(OK, media_type="application/json")


async def _ready() -> Response:
    """This process can serve requests, whether or not Temporal and the workers are up."""
    if await monitoring.roles_present() is None:
        return problems.without_postgres()
    return Response(OK, media_type="application/json")


async def _metrics(caller: Reader) -> Response:
    await tokens.require_operator(caller)
    figures = await installation_figures(caller.db)
    return Response(generate_latest() + generate_latest(figures), media_type=CONTENT_TYPE_LATEST)


def install(app: FastAPI) -> None:
    app.add_middleware(_Timing)
    app.add_api_route("/healthz", _healthy, include_in_schema=False)
    app.add_api_route("/readyz", _ready, include_in_schema=False)
    app.add_api_route("/metrics", _metrics, include_in_schema=False)


async def _page() -> HTMLResponse:
    return get_swagger_ui_html(
        openapi_url="/openapi.json",
        title="Shipworthy API",
        swagger_js_url=f"{ASSETS}/swagger-ui-bundle.js",
        swagger_css_url=f"{ASSETS}/swagger-ui.css",
        swagger_favicon_url="data:,",
        swagger_ui_parameters={"validatorUrl": None},
    )


async def _build_schema(app: FastAPI) -> bytes:
    """Takes seconds, so it gives way to other requests. Routes are prepared here, since no two threads may do that."""
    for route in app.routes:
        if isinstance(route, LazyRoute):
            route.prepare()
            await asyncio.sleep(0)
    return await asyncio.to_thread(lambda: dumps(app.openapi()).encode())


def install_reference(app: FastAPI) -> None:
    building = cache(lambda: asyncio.create_task(_build_schema(app)))

    async def schema() -> Response:
        return Response(await asyncio.shield(building()), media_type="application/json")

    app.mount(ASSETS, StaticFiles(packages=[("fastapi_offline", "static")]))
    app.add_api_route("/docs", _page, include_in_schema=False)
    app.add_api_route("/openapi.json", schema, include_in_schema=False)
