"""Runs that we make of the live version."""

import asyncio
import base64
import threading

from aiohttp import web

from tests.support.production import asks_first, decide, gateway, invoke, use_tool
from tests.support.server import eventually
from tests.support.stand_ins import echo, gated


def test_the_live_version_answers_and_temporal_sees_no_content(api, serve, server):
    live, candidate = serve(echo), serve(echo)
    api.add_agent(live.url, config={"params": {"tone": "dry"}})
    api.add_version(candidate.url)

    run = invoke(api, "a private question")

    assert (run["status"], run["output"], run["version"]) == ("completed", "a private question", 1)
    [call] = live.calls
    assert (call["context"]["eval"], call["context"]["config"]["params"]) == (None, {"tone": "dry"})
    assert gateway(call, "GET", "/memory").status_code == 409
    started = server.history(run["id"]).events[0].workflow_execution_started_event_attributes
    assert started.input.payloads[0].data == b'{"queue":"shipworthy","run_id":"%s"}' % run["id"].encode()
    assert base64.b64encode(b'"a private')[:12].decode() not in server.history(run["id"]).to_json()


def test_what_cannot_run_is_refused_and_a_failure_is_counted(api, serve):
    api.post("/agents", name="empty")
    api.refused(409, "POST", "/agents/empty/runs", {"input": 1})
    agent = serve(lambda call: web.Response(status=500, text="boom"))
    api.add_agent(agent.url, capabilities=[{"name": "add", "input_schema": {"type": "integer"}}])
    assert "input" in api.refused(422, "POST", "/agents/agent/runs", {"input": "one"})["detail"]
    assert "add" in api.refused(422, "POST", "/agents/agent/runs", {"input": 1, "capability": "sub"})["detail"]

    assert invoke(api, 1)["error"] == {
        "code": "http_error",
        "message": "The agent answered 500: boom",
        "traceback": None,
    }
    assert (api.get("/metrics")["total"]["errors"], len(agent.calls)) == (1, 1)


def test_an_idempotency_key_starts_one_run(api, serve):
    agent = serve(echo)
    api.add_agent(agent.url)
    key = {"headers": {"Idempotency-Key": "order-7"}}
    first, second = (api.ok("POST", "/agents/agent/runs?wait=60", {"input": 1}, **key) for _ in range(2))
    assert (first, len(agent.calls)) == (second, 1)
    api.refused(409, "POST", "/agents/agent/runs", {"input": 2}, **key)


def test_a_run_goes_on_after_each_kind_of_decision(api, serve):
    api.add_agent(serve(asks_first).url)
    for decision, fields, item in [("approve", {}, 5), ("reject", {}, 5), ("edit", {"item": 3}, 3)]:
        waiting = invoke(api, 5)
        assert waiting["status"] == "waiting"
        run = decide(api, waiting, decision, **fields)
        assert (run["status"], run["output"]["decision"], run["output"]["item"]) == ("completed", decision, item)
        assert (run["holds"], run["input_tokens"], run["cost"]) == ([run["output"]], 20, 1.0)


def test_a_real_tool_runs_once_across_a_hold(api, serve):
    paid = []

    def behave(call):
        use_tool(call, "pay", {"amount": 5}, paid.append)
        return asks_first(call)

    api.add_agent(serve(behave).url)
    run = decide(api, invoke(api, 5), "approve")
    assert (run["status"], paid, len(run["tool_calls"])) == ("completed", [{"amount": 5}], 1)


def test_cancel_empties_the_queue_and_drops_a_late_answer(api, serve):
    api.add_agent(serve(asks_first).url)
    gate = threading.Event()
    slow = serve(gated(gate))
    api.add_agent(slow.url, "slow")
    waiting, running = invoke(api, 5), invoke(api, 5, "slow", wait=0)
    eventually(lambda: slow.calls)

    assert [api.post(f"/runs/{run['id']}/cancel")["status"] for run in (waiting, running)] == ["cancelled"] * 2

    assert (api.every("/holds"), gateway(slow.calls[0], "GET", "/memory").status_code) == ([], 409)
    gate.set()
    eventually(lambda: not slow.in_flight)
    assert api.get(f"/runs/{running['id']}")["output"] is None


def test_a_session_gets_its_messages_one_turn_at_a_time(api, serve):
    agent = serve(lambda call: {"hold": {}} if call["input"] == "ask" else {"output": call["input"].upper()})
    api.add_agent(agent.url)
    for said in ("hi", "bye", "ask"):
        invoke(api, said, session="s")

    assert [message["content"] for message in agent.calls[1]["messages"]] == ["hi", "HI", "bye"]
    api.refused(409, "POST", "/agents/agent/runs", {"input": "more", "session": "s"})
    assert [each["length"] for each in api.every("/agents/agent/conversations")] == [4]


def test_memory_is_the_agents_own_and_empty_in_each_experiment_run(api, serve, server):
    def counts(call):
        known = gateway(call, "GET", "/memory/visits/ann")
        visits = 1 if known.status_code == 404 else known.json()["value"] + 1
        gateway(call, "PUT", "/memory/visits/ann", {"value": visits}).raise_for_status()
        gateway(call, "PUT", "/memory/api_key", {"value": "sk-12345"}).raise_for_status()
        return {"output": gateway(call, "GET", "/memory").json()["items"][0]["value"]}

    agent = serve(lambda call: asyncio.to_thread(counts, call))
    api.add_eval(agent.url, [{"input": 0, "expected": 1}], repeats=3)
    api.add_agent(agent.url, "other")
    assert [invoke(api, 0, name)["output"] for name in ("agent", "agent", "other")] == [1, 2, 1]

    experiment = api.run()

    assert experiment["summary"]["outcomes"]["passed"] == 3
    visits, key = api.every("/agents/agent/memory")
    assert (visits["value"], key["value"][:8]) == (2, "[hidden:")
    eventually(lambda: not server.sql("SELECT 1 FROM memory WHERE experiment_id = %s", experiment["id"]))
    api.delete("/agents/agent/memory/visits/ann")
    assert invoke(api, 0)["output"] == "sk-12345"


def test_a_builder_reads_nothing_of_a_session(api, serve):
    api.add_agent(serve(asks_first).url)
    in_session, alone = invoke(api, 1, session="s"), invoke(api, 2)
    builder = api.as_role("builder")
    builder.refused(404, "GET", f"/runs/{in_session['id']}")
    assert [run["id"] for run in builder.every("/runs")] == [alone["id"]]
    assert [hold["item"] for hold in builder.every("/holds")] == [2]
