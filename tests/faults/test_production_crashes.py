"""What a crash may and may not repeat."""

import asyncio
import os
import signal

from aiohttp import web

from tests.support.production import asks_first, decide, deliveries, invoke
from tests.support.server import Server, eventually
from tests.support.stand_ins import echo


def test_a_killed_worker_repeats_only_what_is_safe(tmp_path, serve):
    hanging = serve(lambda call: asyncio.sleep(100))
    busy = serve(lambda call: web.Response(status=503, headers={"Retry-After": "60"}))
    receiver = serve(lambda event: web.Response(status=500))
    with Server(tmp_path, model_workers=0) as server:
        api = server.admin
        api.post("/webhooks", name="hook", url=receiver.url, events=["hold.created"])
        for name, agent in {"hanging": hanging, "busy": busy, "asks": serve(asks_first)}.items():
            api.add_agent(agent.url, name)
        asking = invoke(api, 1, "asks")
        unsafe, safe = (invoke(api, flag, "hanging", wait=0, idempotent=flag) for flag in (False, True))
        refused = invoke(api, "later", "busy", wait=0)
        calling = "SELECT calling FROM invocations WHERE run_id = %s"
        eventually(lambda: len(hanging.calls) == 2 and busy.calls and server.sql(calling, refused["id"]) == [(False,)])
        eventually(lambda: api.every("/webhooks/hook/deliveries")[0]["last_result"])

        server.kill("engine")
        hanging.behave = busy.behave = echo
        receiver.behave = lambda event: {}

        unsafe, safe, refused = (api.get(f"/runs/{run['id']}", wait=90) for run in (unsafe, safe, refused))
        assert (unsafe["status"], unsafe["error"]["code"]) == ("failed", "may_have_run")
        assert (safe["output"], refused["output"]) == (True, "later")
        assert sorted(call["input"] for call in hanging.calls) == [False, True, True]
        assert len({headers["Idempotency-Key"] for headers in hanging.headers}) == 2
        assert decide(api, asking, "approve")["status"] == "completed"
        assert deliveries(api, "hook", 1)[0]["attempts"] > 1


def test_a_run_and_a_decision_that_temporal_never_heard_of_go_on(tmp_path, serve):
    with Server(tmp_path, model_workers=0) as server:
        api = server.admin
        api.add_agent(serve(asks_first).url)
        asking = invoke(api, 1)

        frozen = server.kill("temporal", signal.SIGSTOP)
        try:
            [hold] = api.every("/holds")
            api.post(f"/holds/{hold['id']}/decide", decision="approve")
            unheard = invoke(api, 2, wait=0)
        finally:
            os.kill(frozen, signal.SIGKILL)

        assert [api.get(f"/runs/{run['id']}", wait=80)["status"] for run in (asking, unheard)] == [
            "completed",
            "waiting",
        ]
