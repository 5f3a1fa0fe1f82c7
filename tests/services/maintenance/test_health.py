"""A health check answers although the part that it asks does not."""

import asyncio
import time
from contextlib import asynccontextmanager

from api import monitoring as routes
from services.maintenance import monitoring


def test_health_checks_do_not_wait_for_a_postgres_that_stands_still(monkeypatch):
    asked = []

    async def check():
        thawed = asyncio.Event()

        @asynccontextmanager
        async def frozen():
            asked.append("Postgres")
            await thawed.wait()
            yield

        async def roles(_):
            return {"engine"}

        monkeypatch.setattr(monitoring, "transaction", frozen)
        monkeypatch.setattr(monitoring.workers, "roles_present", roles)
        monkeypatch.setattr(monitoring.temporal, "client", thawed.wait)
        monkeypatch.setattr(monitoring, "home_is_full", lambda: False)
        monkeypatch.setattr(monitoring, "CHECK_SECONDS", 0.1)
        replies = [await routes._ready(), await routes._healthy(), await routes._ready()]
        monitoring._has_temporal._asking.cancel()
        thawed.set()
        await asyncio.sleep(0)
        monkeypatch.setattr(monitoring, "CHECK_SECONDS", 30)
        return [*replies, await routes._ready()]

    replies = asyncio.run(asyncio.wait_for(check(), 30))

    assert [reply.status_code for reply in replies] == [503, 503, 503, 200]
    assert b"Waiting for Postgres and Temporal." in replies[1].body
    assert len(asked) == 2


def test_a_busy_process_does_not_blame_the_part_that_it_asks(monkeypatch):
    monkeypatch.setattr(monitoring, "CHECK_SECONDS", 0.5)

    async def ask():
        for _ in range(3):
            asyncio.get_running_loop().call_soon(time.sleep, 0.2)
            await asyncio.sleep(0)
        await asyncio.sleep(0.001)
        return "up"

    assert asyncio.run(monitoring.HealthCheck(ask)()) == "up"
