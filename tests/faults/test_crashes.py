"""What a crash may and may not repeat."""

import asyncio
import os
import signal
import threading

from aiohttp import web

from tests.support.api import numbered
from tests.support.conversations import add_test, pending_hold, says, start_tests, tool_call
from tests.support.faults import ended
from tests.support.production import asks_first, decide, deliveries, invoke
from tests.support.relay import IMAGE, hosting
from tests.support.server import eventually
from tests.support.stand_ins import chat_reply, echo, gated


def test_a_killed_worker_repeats_only_what_is_safe(server, api, serve):
    hanging = serve(lambda call: asyncio.sleep(100))
    busy = serve(lambda call: web.Response(status=503, headers={"Retry-After": "60"}))
    receiver = serve(lambda event: web.Response(status=500))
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

    unsafe, safe, refused = (api.get(f"/runs/{run['id']}", wait=600) for run in (unsafe, safe, refused))
    assert (unsafe["status"], unsafe["error"]["code"]) == ("failed", "may_have_run")
    assert (safe["output"], refused["output"]) == (True, "later")
    assert sorted(call["input"] for call in hanging.calls) == [False, True, True]
    assert len({headers["Idempotency-Key"] for headers in hanging.headers}) == 2
    assert decide(api, asking, "approve")["status"] == "completed"
    assert deliveries(api, "hook", 1)[0]["attempts"] > 1


def test_a_run_and_a_decision_that_temporal_never_heard_of_go_on(server, api, serve):
    api.add_agent(serve(asks_first).url)
    asking = invoke(api, 1)

    frozen = server.kill("temporal", signal.SIGSTOP)
    try:
        [hold] = api.every("/holds")
        api.post(f"/holds/{hold['id']}/decide", decision="approve")
        unheard = invoke(api, 2, wait=0)
    finally:
        os.kill(frozen, signal.SIGKILL)

    assert [api.get(f"/runs/{run['id']}", wait=600)["status"] for run in (asking, unheard)] == [
        "completed",
        "waiting",
    ]


def test_no_tool_runs_twice_when_the_workers_are_killed(server, api, serve):
    async def hangs(_):
        await asyncio.sleep(120)
        return web.Response()

    def model(call):
        if call["messages"][-1]["role"] == "tool":
            return chat_reply("Paid.")
        return chat_reply(
            None, [tool_call("reserve", "{}", "a"), tool_call(call["messages"][-1]["content"], "{}", "b")]
        )

    reserve, pay, stuck, llm = serve(lambda _: "ok"), serve(lambda _: "ok"), serve(hangs), serve(model)
    tools = [
        {"name": "reserve", "url": reserve.url},
        {"name": "pay", "url": pay.url, "requires_approval": True},
        {"name": "stuck", "url": stuck.url},
    ]
    api.add_model(llm.url, name="main")
    api.post("/agents", name="agent")
    api.post("/agents/agent/versions", target={"kind": "prompt", "model": "main"}, tools=tools)
    for tool in ("pay", "stuck"):
        add_test(api, says("paid"), type="live", says=[tool])
    experiment, hold = start_tests(api), pending_hold(api)
    eventually(lambda: stuck.calls)

    for child in ("engine", "model-1"):
        server.kill(child)
    api.post(f"/holds/{hold['id']}/decide", decision="approve")

    paid, lost = api.runs(api.wait(experiment))
    assert (paid["outcome"], lost["error"]["code"]) == ("passed", "may_have_run")
    assert [len(each.calls) for each in (reserve, pay, stuck, llm)] == [2, 1, 1, 3]
    assert paid["usage"] == [{"model": "main", "input_tokens": 100, "output_tokens": 10}] * 2


def test_relayed_calls_in_flight_outlive_the_api_process(server, api, serve):
    gate = threading.Event()
    agent = serve(gated(gate))
    api.add_eval(None, numbered(8), version={"image": IMAGE})
    with hosting(api, agent.url) as (endpoint, _):
        started = api.start(endpoint=endpoint, concurrency=4, pack_size=8)
        eventually(lambda: agent.in_flight == 4)
        server.kill("api")
        gate.set()
        assert ended(api, started)["summary"]["items_passed"] == 8
    assert len(agent.calls) == 8
