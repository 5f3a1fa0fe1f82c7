"""A relay, with its host inside the test and its agent a stand-in."""

import asyncio
import json
import os
import threading

import aiohttp
import pytest
from aiohttp import web
from websockets.sync.client import connect

from shipworthy.errors import ApiError
from tests.support.api import numbered
from tests.support.relay import IMAGE, gateway, hosting
from tests.support.server import eventually
from tests.support.stand_ins import after, echo, gated
from tests.support.wire import Wire


@pytest.fixture
def wire(server):
    with Wire(server.url) as between:
        yield between


def add_eval(api, items, tools=(), **target):
    api.add_eval(None, items, version={"image": IMAGE, "target": target, "tools": list(tools)})


def errors(api, experiment):
    return [run["error"] and (run["error"]["code"], run["error"]["fault"]) for run in api.runs(experiment)]


def test_replies_that_were_ready_while_the_connection_was_down_arrive_after_it(server, api, serve, wire):
    gate = threading.Event()
    agent = serve(gated(gate))
    add_eval(api, numbered(12))
    with hosting(api.as_role("member"), agent.url, via=wire.url) as (endpoint, _):
        started = api.start(endpoint=endpoint, concurrency=4, pack_size=12)
        eventually(lambda: agent.in_flight == 4)
        wire.cut(stay_down=True)
        gate.set()
        eventually(lambda: agent.in_flight == 0)
        assert api.get(f"/experiments/{started}", wait=1)["summary"]["finished"] == 0
        wire.blocked = False
        experiment = api.wait(started)

    assert experiment["summary"]["items_passed"] == 12
    assert sorted(call["input"] for call in agent.calls) == list(range(12))
    eventually(lambda: not server.sql("SELECT 1 FROM relay_calls WHERE endpoint_id = %s", endpoint))
    assert not server.sql("SELECT 1 FROM endpoints WHERE id = %s", endpoint)


def test_a_call_that_was_sent_into_a_dead_connection_runs_once(server, api, serve, wire):
    agent = serve(echo)
    add_eval(api, numbered(1))
    with hosting(api, agent.url, via=wire.url) as (endpoint, _):
        wire.swallow_answers = True
        started = api.start(endpoint=endpoint)
        eventually(lambda: server.sql("SELECT 1 FROM relay_calls WHERE endpoint_id = %s AND state = 'sent'", endpoint))
        wire.cut()
        assert api.wait(started)["summary"]["items_passed"] == 1
    assert len(agent.calls) == 1


def test_a_call_waits_for_a_host_that_is_away_as_for_a_refused_connection(api, serve, wire):
    add_eval(api, numbered(1))
    api.add_version(None, image=IMAGE, target={"patience": 0.3})
    with hosting(api, serve(echo).url, via=wire.url) as (endpoint, _):
        wire.cut(stay_down=True)
        assert errors(api, api.run(version=2, endpoint=endpoint)) == [("unreachable", "platform")]
        started = api.start(endpoint=endpoint)
        eventually(lambda: "relay is not connected" in (api.get(f"/experiments/{started}")["message"] or ""))
        wire.blocked = False
        assert api.wait(started)["summary"]["items_passed"] == 1


def test_a_call_whose_host_never_comes_back_is_our_fault_and_is_not_made_again(server, api, serve, wire):
    agent = serve(after(60))
    add_eval(api, numbered(1))
    with hosting(api, agent.url, via=wire.url) as (endpoint, _):
        started = api.start(endpoint=endpoint)
        eventually(lambda: agent.in_flight)
        wire.cut(stay_down=True)
        server.sql("UPDATE relay_calls SET grace = 0 WHERE endpoint_id = %s", endpoint)
        assert errors(api, api.wait(started)) == [("relay_lost", "platform")]
        wire.blocked = False
        eventually(lambda: agent.in_flight == 0)
    assert len(agent.calls) == 1


def test_a_tool_call_whose_answer_was_lost_takes_effect_once(server, api, serve, wire):
    async def use_tool_twice(call):
        wire.swallow_answers = True
        asked = [await gateway(call, "POST", "/tools", {"name": "next", "arguments": {}}) for _ in range(2)]
        return {"output": " ".join(json.loads(answer)["result"] for answer in asked)}

    api.add_agent(None, image=IMAGE, tools=[{"name": "next"}])
    script = [{"name": "next", "result": word} for word in ("one", "two", "three")]
    checks = [{"op": "tool_count", "tool": "next", "count": 2}]
    api.post("/agents/agent/tests", name="counts", type="simulated", says=["Go"], tools=script, checks=checks)
    with hosting(api, serve(use_tool_twice).url, via=wire.url) as (endpoint, _):
        started = api.post("/agents/agent/test-runs", endpoint=endpoint)["id"]
        noted = "SELECT 1 FROM relay_receipts WHERE endpoint_id = %s AND encrypted_answer IS NOT NULL"
        eventually(lambda: server.sql(noted, endpoint))
        wire.cut()
        [run] = api.runs(api.wait(started))
    assert (run["outcome"], run["output"]) == ("passed", "one two")


def test_an_agent_that_gave_up_on_the_gateway_during_a_drop_is_not_blamed(api, serve, wire):
    async def impatient(call):
        wire.cut(stay_down=True)
        try:
            await asyncio.wait_for(gateway(call, "GET", "/memory"), 1)
        except TimeoutError:
            wire.blocked = False
        return {"output": "Sorry, my tools are down."}

    add_eval(api, numbered(1))
    with hosting(api, serve(impatient).url, via=wire.url) as (endpoint, _):
        assert errors(api, api.run(endpoint=endpoint)) == [("relay_lost", "platform")]


def test_files_and_memory_travel_over_the_connection_and_nothing_else_of_the_api_does(api, serve):
    content = os.urandom(3 * 2**20)
    file = api.ok("POST", "/files", content=content)["id"]

    async def read(call):
        await gateway(call, "PUT", "/memory/a%20b", {"value": "kept"})
        recalled = json.loads(await gateway(call, "GET", "/memory/a%20b"))["value"]
        outside = call["context"]["gateway"]["url"] + "/../me"
        url = aiohttp.client.URL(outside, encoded=True)
        async with aiohttp.request("GET", url, headers={"Authorization": f"Bearer {api.token}"}) as refused:
            return {"output": [await gateway(call, "GET", f"/files/{file}") == content, recalled, refused.status]}

    agent = serve(read)
    add_eval(api, [{"input": {"file": file}}])
    with hosting(api, agent.url) as (endpoint, _):
        [run] = api.runs(api.run(endpoint=endpoint))
    assert run["output"] == [True, "kept", 404]
    assert not agent.calls[0]["context"]["gateway"]["url"].startswith(api.url)


def test_the_agents_own_faults_read_as_they_do_without_a_relay(api, serve):
    refusals = iter([web.Response(status=429, headers={"Retry-After": "0"})])

    async def behave(call):
        match call["input"]:
            case "slow":
                await asyncio.sleep(60)
            case "busy":
                return next(refusals, None) or echo(call)
            case "large":
                return {"output": "x" * 11 * 2**20}
        return web.Response(status=401, text="Bad key hunter22")

    add_eval(api, [{"input": name, "expected": name} for name in ("slow", "busy", "large", "denied")], timeout=6)
    with hosting(api, serve(behave).url, headers={"Authorization": "Bearer hunter22"}) as (endpoint, _):
        runs = {run["input"]: run["error"] or {} for run in api.runs(api.run(endpoint=endpoint))}

    codes = {name: error.get("code") for name, error in runs.items()}
    assert codes == {"slow": "timeout", "busy": None, "large": "reply_too_large", "denied": "http_error"}
    assert runs["denied"]["message"].endswith("Bad key [hidden]")


def test_a_cancel_reaches_the_agent(api, serve):
    agent = serve(after(60))
    add_eval(api, numbered(1))
    with hosting(api, agent.url) as (endpoint, _):
        started = api.start(endpoint=endpoint)
        eventually(lambda: agent.in_flight)
        api.post(f"/experiments/{started}/cancel")
        eventually(lambda: agent.in_flight == 0, 20)


def test_a_members_relay_gets_neither_production_nor_other_experiments(api, serve):
    private, shared, member = serve(echo), serve(echo), api.as_role("member")
    add_eval(api, numbered(1), patience=0.2)

    def invoke():
        return api.ok("POST", "/agents/agent/runs", {"input": 1}, params={"wait": 60})

    with hosting(member, private.url):
        assert errors(api, api.run()) == [("unreachable", "platform")]
        assert invoke()["error"]["code"] == "unreachable"
        with hosting(api, shared.url, shared=True):
            assert api.run()["summary"]["items_passed"] == 1
            assert invoke()["output"] == 1
    assert (len(private.calls), len(shared.calls)) == (0, 2)

    for caller, status in ((member, 403), (api.as_role("builder"), 403), (type(api)(api.url, "sw_unknown"), 401)):
        with pytest.raises(ApiError) as refusal, hosting(caller, private.url, shared=caller is member):
            pass
        assert refusal.value.status == status


def test_a_revoked_token_ends_the_connection(api, serve):
    agent, member = serve(echo), api.as_role("member")
    add_eval(api, numbered(1), patience=0.2)
    with hosting(member, agent.url) as (endpoint, relay):
        api.delete(f"/tokens/{api.every('/tokens')[-1]['id']}")
        assert errors(api, api.run(endpoint=endpoint)) == [("unreachable", "platform")]
        assert eventually(lambda: relay.error).status == 401
    assert agent.calls == []


@pytest.mark.parametrize("message", ["{", b"\xff", '{"agent": "agent"}'])
def test_a_malformed_message_is_refused_in_words(api, message):
    url, headers = api.url.replace("http", "ws") + "/api/v1/relay", {"Authorization": f"Bearer {api.token}"}
    with connect(url, additional_headers=headers, proxy=None) as socket:
        socket.send(message)
        assert json.loads(socket.recv())["status"] == 422


def test_a_relayed_call_is_marked_as_ours(api, serve):
    agent = serve(echo)
    add_eval(api, numbered(1))
    with hosting(api, agent.url) as (endpoint, _):
        api.run(endpoint=endpoint)
    sent = agent.headers[0]
    assert (sent["tracestate"], sent["Shipworthy-Mode"]) == (f"shipworthy={sent['Shipworthy-Signature']}", "dataset")
