"""Keeps an on-demand server up while it is in use, by touching a file that the supervisor watches."""

import asyncio

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from runtime import home
from services.core.database import transaction
from services.core.errors import isolated
from services.maintenance.activity import running_work

_ONLY_WATCHING = ("/healthz", "/readyz", "/metrics", "/api/v1/server")


class UseReporter:
    """Middleware. A request counts while it is open, and afterwards unless it was refused."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._open = 0
        self._answered = False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._live(scope, receive, send)
        if scope["path"] in _ONLY_WATCHING:
            return await self._app(scope, receive, send)

        async def noted(message: Message) -> None:
            self._answered |= message["type"] == "http.response.start" and message["status"] < 400
            await send(message)

        self._open += 1
        try:
            return await self._app(scope, receive, noted)
        finally:
            self._open -= 1

    async def _live(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Reports from the end of the start, which migrates the database, until the stop."""
        reporting = []

        async def noted(message: Message) -> None:
            if message["type"] == "lifespan.startup.complete":
                reporting.append(asyncio.create_task(self._report()))
            await send(message)

        await self._app(scope, receive, noted)
        for task in reporting:
            task.cancel()

    async def _report(self) -> None:
        while True:
            with isolated("report that the server is in use"):
                answered, self._answered = self._answered, False
                if answered or self._open or await _has_work():
                    home.path(home.USED_FILE).touch(0o600)
            await asyncio.sleep(1)


async def _has_work() -> bool:
    async with transaction() as db:
        return bool(await running_work(db))
