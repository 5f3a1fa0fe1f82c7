"""The time in which a worker stands still is not the agent's."""

import asyncio
import os
import signal
import threading
import time
from contextlib import contextmanager

import pytest

from shipworthy.clock import Stopwatch
from tests.support.api import numbered
from tests.support.production import invoke
from tests.support.server import eventually
from tests.support.stand_ins import chat_reply, gated


@contextmanager
def frozen(server, child):
    pid = server.kill(child, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def test_a_frozen_worker_gives_no_time_outs_and_no_long_durations(server, api, serve):
    gate = threading.Event()
    agent = serve(gated(gate))
    api.add_eval(agent.url, numbered(4), version={"target": {"timeout": 5}})
    started = api.start(concurrency=4, pack_size=4)
    eventually(lambda: agent.in_flight == 4)

    with frozen(server, "engine"):
        gate.set()
        time.sleep(6)

    experiment = api.wait(started)
    assert experiment["summary"]["items_passed"] == 4
    assert experiment["summary"]["p95_duration"] < 5
    assert all("stood still" in run["notes"][0] for run in api.runs(experiment))


def test_a_production_call_outlives_a_freeze_that_temporal_notices(server, api, serve):
    gate = threading.Event()
    agent = serve(gated(gate))
    api.add_agent(agent.url, target={"timeout": 10})
    run = invoke(api, "pay", wait=0)
    eventually(lambda: agent.in_flight)

    def attempt():
        described = server.temporal(lambda client: client.get_workflow_handle(run["id"]).describe())
        return described.raw_description.pending_activities[0].attempt

    with frozen(server, "engine"):
        eventually(lambda: attempt() > 1)
        time.sleep(1)
    time.sleep(2)  # The second attempt begins while the agent is still at work.
    gate.set()

    run = api.get(f"/runs/{run['id']}", wait=60)
    assert (run["status"], run["output"], len(agent.calls)) == ("completed", "pay", 1)
    assert run["duration"] < 10


def test_a_blocked_event_loop_does_not_run_a_limit_out():
    async def blocked():
        watch = Stopwatch()
        async with watch.limit(1):
            asyncio.get_running_loop().call_soon(time.sleep, 1.5)
            await asyncio.sleep(1.6)
        assert watch.seconds < 1 < watch.stalled
        with pytest.raises(TimeoutError):
            async with watch.limit(1):
                await asyncio.sleep(60)
        assert watch.seconds >= 1

    asyncio.run(blocked())


def test_a_frozen_model_worker_does_not_lengthen_a_prompt_agents_call(server, api, serve):
    gate = threading.Event()
    model = serve(gated(gate, lambda _: chat_reply("hi")))
    api.add_model(model.url, "small")
    version = {"target": {"kind": "prompt"}, "config": {"models": {"main": "small"}}}
    api.post("/agents", name="agent")
    api.post("/agents/agent/versions", **version)
    run = invoke(api, "hi", wait=0)
    eventually(lambda: model.in_flight, 120)

    with frozen(server, "model-1"):
        gate.set()
        time.sleep(4)

    run = api.get(f"/runs/{run['id']}", wait=60)
    assert (run["output"], len(model.calls)) == ("hi", 1)
    assert run["duration"] < 4
