"""A graceful stop lets production calls finish, in every layer. A second signal does not."""

import asyncio
import json
import signal
import subprocess
import threading
import time
from contextlib import contextmanager

import httpx
import pytest
import yaml
from aiohttp import web

from activities.definition import DRAIN_SECONDS
from runtime import processes
from shipworthy import Client, launcher
from shipworthy.hosting.endpoints import drained
from tests.faults.hosts import callee, prepare
from tests.support.api import Api, numbered
from tests.support.data import ROOT
from tests.support.production import invoke
from tests.support.projects import Project
from tests.support.relay import IMAGE, gateway, hosting
from tests.support.server import Server, eventually
from tests.support.stand_ins import echo, gated


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("stops")


async def remembers(call):
    await gateway(call, "PUT", "/memory/paid", {"value": "yes"})
    return {"output": json.loads(await gateway(call, "GET", "/memory/paid"))["value"]}


def test_serve_waits_for_an_approved_run_and_for_nothing_else(home, serve):
    gate = threading.Event()
    pays, asks = gated(gate, remembers), {"hold": {"key": "pay", "question": "Pay?"}}
    paying = serve(lambda call: pays(call) if call["context"]["holds"] else asks)
    slow = serve(lambda call: asyncio.sleep(600))
    busy = serve(lambda call: web.Response(status=503, headers={"Retry-After": "300"}))
    with Server(home, model_workers=0) as server:
        api = server.new_environment()
        api.add_eval(slow.url, numbered(1))
        api.add_agent(paying.url, "pays")
        api.add_agent(busy.url, "busy")
        experiment, paid, later = api.start(), invoke(api, 1, "pays"), invoke(api, 2, "busy", wait=0)
        api.post(f"/holds/{api.every('/holds')[0]['id']}/decide", decision="approve")
        eventually(lambda: paying.in_flight and slow.in_flight and busy.calls)

        server.process.terminate()
        time.sleep(max(DRAIN_SECONDS, processes.DRAIN_SECONDS) + 2)
        assert (paying.in_flight, slow.in_flight) == (1, 0)
        gate.set()
        assert api.get(f"/runs/{paid['id']}", wait=30)["output"] == "yes"
        assert server.process.wait(60) == 0

        slow.behave = busy.behave = echo
        server.start(httpx.URL(server.url).port)
        assert api.get(f"/runs/{later['id']}", wait=60)["output"] == 2
        assert api.wait(experiment)["summary"]["items_passed"] == 1
    assert len(paying.calls) == 2


def test_a_second_signal_stops_at_once(home, serve):
    agent = serve(lambda call: asyncio.sleep(600))
    with Server(home, model_workers=0) as server:
        api = server.new_environment()
        api.add_agent(agent.url, target={"timeout": 600})
        run = invoke(api, 1, wait=0)
        eventually(lambda: agent.in_flight)

        earlier = server.logs().count("Waiting for production calls")
        server.process.terminate()
        eventually(lambda: server.logs().count("Waiting for production calls") > earlier)
        server.process.send_signal(signal.SIGINT)
        assert server.process.wait(60) == 0

        server.start(httpx.URL(server.url).port)
        assert api.get(f"/runs/{run['id']}", wait=60)["error"]["code"] == "may_have_run"


@contextmanager
def stopping_host(project, api, kind):
    """`agent serve`, told to stop in the middle of a production run; and that run."""
    prepare(project, api, kind, "direct", [1], "patience: 0")
    host = project.start("agent", "serve", "shipworthy.yaml")
    try:
        host.stdout.readline()
        run = invoke(api, "first", "a", wait=0)
        callee(project, 1)
        host.terminate()
        eventually(lambda: "Waiting for production calls" in host.stderr.readline())
        yield host, run
    finally:
        host.kill()
        host.communicate()


@pytest.mark.parametrize("kind", ["python", "command"])
def test_a_hosted_agent_finishes_its_production_calls_and_takes_no_more(project, api, kind):
    with stopping_host(project, api, kind) as (host, run):
        assert invoke(api, "second", "a")["error"]["code"] == "unreachable"
        (project.folder / "go.log").touch()

        assert api.get(f"/runs/{run['id']}", wait=60)["output"] == "first"
        assert host.wait(60) == 0


def test_a_relayed_agent_finishes_its_production_calls(api, serve):
    gate = threading.Event()
    agent = serve(gated(gate, remembers))
    api.add_agent(None, image=IMAGE)
    with hosting(api, agent.url, shared=True) as (endpoint, _):
        with drained(Client(api.url, api.token).agents, "agent", lambda: endpoint):
            run = invoke(api, 1, wait=0)
            eventually(lambda: agent.in_flight)
            threading.Timer(1, gate.set).start()
        assert api.get(f"/runs/{run['id']}")["output"] == "yes"


def test_a_second_signal_stops_a_hosted_agent_at_once(project, api):
    with stopping_host(project, api, "python") as (host, run):
        host.terminate()

        assert host.wait(60) == 0
        assert api.get(f"/runs/{run['id']}", wait=60)["error"]["code"] == "host_stopped"


def test_serve_with_a_file_keeps_its_agent_for_a_production_call(home, tmp_path, env):
    project = Project(tmp_path / "project", env | {"SHIPWORTHY_HOME": str(home)})
    prepare(project, None, "python", "direct", [1], "")
    served = project.start("serve", "shipworthy.yaml", "--port", 0)
    try:
        eventually(lambda: "is hosted" in served.stdout.readline(), 300)
        api = Api(Server(home).info()["url"], (home / "token").read_text().strip())
        run = invoke(api, "kept", "a", wait=0)
        callee(project, 1)

        served.send_signal(signal.SIGINT)
        threading.Timer(2, (project.folder / "go.log").touch).start()

        assert api.get(f"/runs/{run['id']}", wait=60)["output"] == "kept"
        assert served.wait(60) == 0
    finally:
        served.kill()
        served.communicate()


def test_worker_waits_for_a_production_call(home, serve):
    gate = threading.Event()
    agent = serve(gated(gate))
    with Server(home, model_workers=0) as server:
        api = server.new_environment()
        api.add_agent(agent.url)
        workers = subprocess.Popen(launcher.command("worker"), env=server.env, stderr=subprocess.PIPE, text=True)
        try:
            eventually(lambda: server.sql("SELECT count(*) FROM workers WHERE expires_at > now()") == [(2,)])
            # Enough that both workers get some.
            first = [invoke(api, number, wait=0) for number in range(12)]
            eventually(lambda: agent.in_flight == 12)
            workers.terminate()
            time.sleep(DRAIN_SECONDS + 1)
            gate.set()
            assert [api.get(f"/runs/{run['id']}", wait=60)["output"] for run in first] == list(range(12))
            assert workers.wait(60) == 0
        finally:
            workers.kill()
            workers.communicate()


def test_compose_waits_longer_than_the_longest_call():
    compose = yaml.safe_load((ROOT / "compose.yaml").read_text())
    assert {compose["services"][name]["stop_grace_period"] for name in ("server", "worker")} == {"65m"}
