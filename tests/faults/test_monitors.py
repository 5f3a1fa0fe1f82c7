"""Each sampled run is scored once, whatever is killed."""

import asyncio

from tests.support.faults import kill
from tests.support.monitors import POLITE, add_monitor, settled
from tests.support.production import report, run
from tests.support.server import eventually


def test_a_killed_worker_loses_no_run_and_scores_none_twice(server, api, serve):
    async def answer_then_hang(_):
        await asyncio.sleep(0 if len(code.calls) <= 30 else 600)
        return {"passed": True}

    code = serve(answer_then_hang)
    add_monitor(api, [POLITE, {"name": "own", "kind": "code", "config": {"url": code.url}}])
    ids = report(api, *map(run, range(100)))
    eventually(lambda: len(code.calls) == 30 + 16)

    kill(server, "engine")
    code.behave = lambda _: {"passed": True}

    assert settled(api)["counts"]["scored"] == 100
    counted = "SELECT count(*), count(DISTINCT (run_id, name)) FROM scores WHERE run_id = ANY(%s)"
    assert server.sql(counted, ids) == [(200, 200)]
    assert len(code.calls) == 100 + 16
