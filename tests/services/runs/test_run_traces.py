"""The traces of the runs that we make ourselves: how their spans arrive, and which of them a run has."""

import asyncio
import json
import re
import threading
from functools import partial

import pytest
from aiohttp import web

from activities import contracts
from shipworthy.client.transport import Transport
from shipworthy.hosting.processes import SECRET_HEADER
from shipworthy.hosting.relay import LocalAgent, Relay, relaying
from tests.support.api import EXACT, numbered
from tests.support.hosts import hosting
from tests.support.judges import config, judged_eval
from tests.support.production import decide, invoke
from tests.support.production import gateway as send_to_gateway
from tests.support.prompt_agents import NO_APOLOGY, add_prompt_eval
from tests.support.relay import gateway
from tests.support.server import eventually
from tests.support.stand_ins import chat_reply, echo
from tests.support.traces import CHAIN, LLM, export, json_span

TOKENS = {"gen_ai.request.model": "gpt-4o", "gen_ai.usage.input_tokens": 1000, "gen_ai.usage.output_tokens": 100}


def span(name, parent=None, **more):
    return {"id": name, "parent": parent, "name": name, "start": 1.7e9 + bool(parent), "end": 1.7e9 + 5, **more}


def traced(call):
    steps = [span(f"run {call['input']}"), span("chat", f"run {call['input']}", attributes=TOKENS)]
    return {"output": call["input"], "spans": steps}


def spans_of(api, run):
    return api.every(f"/runs/{run['id']}/spans")


def names(api, run):
    return [each["name"] for each in spans_of(api, run)]


def test_a_reply_brings_its_trace_and_its_usage_unless_it_reports_its_own(api, serve):
    key = "sk-the-header-key"

    def agent(call):
        failed = {"error": "No.", "traceback": f"Traceback:\n  connect(password='hunter2', {key})", **traced(call)}
        return [
            traced(call),
            traced(call) | {"usage": [{"model": "gpt-4o", "input_tokens": 7, "output_tokens": 1}]},
            web.json_response(failed, status=500),
            {"output": 3, "spans": [[0, 4, "a named entity"]]},
            {"output": 4, "spans": [span("cut", attributes=TOKENS | {"shipworthy.cut": "spans"})]},
        ][call["input"]]

    api.add_eval(serve(agent).url, numbered(5), version={"target": {"headers": {"X-Key": key}}})
    plain, reporting, failing, malformed, cut = runs = api.runs(api.run(pack_size=1000))
    root, chat = spans_of(api, plain)
    assert (root["name"], chat["parent"], chat["kind"], chat["duration"]) == ("run 0", root["id"], "model", 4)
    assert [run["cost"] for run in runs] == pytest.approx([0.0035, 0.0000275, 0.0035, None, None])
    assert (names(api, reporting), names(api, failing)) == (["run 1", "chat"], ["run 2", "chat"])
    traceback = failing["error"]["traceback"]
    assert traceback.startswith("Traceback:\n  connect(") and "hunter2" not in traceback and key not in traceback
    assert (malformed["outcome"], names(api, malformed), names(api, cut)) == ("passed", [], ["cut"])
    assert "spans.0" in malformed["notes"][0]
    assert (api.every("/runs"), api.get("/metrics")["total"]["runs"]) == ([], 0)


def test_half_a_trace_is_no_evidence_and_half_a_report_is_not_the_cost(api, serve):
    key, first = "sk-proj-0123456789abcdefghijklmn", {"model": "gpt-4o", "input_tokens": 1000, "output_tokens": 100}
    replied = TOKENS | {"gen_ai.output.messages": [{"role": "assistant", "content": "Done."}]}
    replied |= {"gen_ai.operation.name": "chat"}

    def agent(call):
        ours = stand_in.headers[stand_in.calls.index(call)]["traceparent"].split("-")[2]
        whole = [span("run", ours), span("chat", "run", attributes=replied)]
        silent = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-4o"}
        return [
            {"output": 0, "spans": whole},
            {"output": 1, "spans": whole[1:]},
            {"output": 2, "spans": [*whole, span("inner", "lost")]},
            {"output": 3, "spans": [*whole, span("again", "run", attributes=replied)], "usage": [first]},
            {"output": 4, "spans": [*whole, span("stream", "run", attributes=silent)]},
            web.json_response({"error": f"Bad key {key} for db://u:hunter2@host"}, status=500),
        ][call["input"]]

    stand_in = serve(agent)
    items = [{"input": number, "expected": []} for number in range(6)]
    api.add_eval(stand_in.url, items, [{"name": "calls", "kind": "trajectory", "config": {}}])
    *runs, failed = api.runs(experiment := api.run(pack_size=1000))
    assert [run["outcome"] for run in runs] == ["passed", "no_scores", "no_scores", "passed", "no_scores"]
    assert [run["cost"] for run in runs] == pytest.approx([0.0035, None, None, 0.007, None])
    assert experiment["summary"]["tokens_per_item"] == (1100 + 2200) / 2
    assert re.search(r"Bad key sk-\[hidden:\w+] for db://u:\[hidden:\w+]@host", failed["error"]["message"])


def test_an_estimate_does_not_go_by_calls_that_failed(api, serve):
    api.add_eval((agent := serve(traced)).url, numbered(2))
    working = api.run(pack_size=1000)
    agent.behave = lambda _: web.json_response({"error": "Wrong key.", "usage": [{"cost": 0}]}, status=500)
    api.run(pack_size=1000)
    estimate = api.post("/evals/answers/estimate")
    assert (estimate["based_on"], estimate["cost"]) == (working["id"], pytest.approx(0.007))


def test_a_retry_keeps_the_traces_that_it_takes_over_and_shows_no_older_attempt(api, serve):
    agent = serve(
        lambda call: (
            traced(call)
            if call["input"]
            else web.json_response({"host_stopped": True, "spans": [span("lost")]}, status=500)
        )
    )
    api.add_eval(agent.url, numbered(2))
    first = api.run(pack_size=1000)
    agent.behave = traced
    retried = api.wait(api.post(f"/experiments/{first['id']}/retry")["id"])
    assert [names(api, run) for run in api.runs(first)] == [["lost"], ["run 1", "chat"]]
    assert [names(api, run) for run in api.runs(retried)] == [["run 0", "chat"], ["run 1", "chat"]]

    api.patch("/evals/answers", evaluators=[api.post("/evaluators", **NO_APOLOGY)["name"]])
    rescored = api.wait(api.post(f"/experiments/{retried['id']}/rescore")["id"])
    assert [spans_of(api, run) for run in api.runs(rescored)] == [spans_of(api, run) for run in api.runs(retried)]


def test_an_invoked_run_has_its_spans_from_before_and_after_a_hold_and_its_traceback(api, serve):
    def agent(call):
        if not call["context"]["holds"]:
            return {"hold": {"key": "go", "question": "Go on?"}, "spans": [span("before", attributes=TOKENS)]}
        after = span("after", attributes=TOKENS, start=1.7e9 + 2)
        return web.json_response({"error": "No.", "traceback": "Line 1", "spans": [after]}, status=500)

    api.add_agent(serve(agent).url)
    run = decide(api, invoke(api, 1), "approve")
    assert (names(api, run), run["input_tokens"], run["error"]["traceback"]) == (["before", "after"], 2000, "Line 1")


def test_a_prompt_agent_and_its_tools_record_their_steps(api, serve):
    asked = {"id": "call_1", "type": "function", "function": {"name": "find", "arguments": '{"api_key": "k-123"}'}}
    model = serve(lambda call: chat_reply("Found.") if len(call["messages"]) > 2 else chat_reply(None, [asked]))
    tool = {"name": "find", "url": serve(lambda _: {"place": "Oslo"}).url, "read_only": True}
    add_prompt_eval(api, model, ["Where?"], tools=[tool])
    [run] = api.runs(api.run())
    root, first, call, last = spans = spans_of(api, run)
    assert (root["input"], root["output"], {each["parent"] for each in spans[1:]}) == ("Where?", "Found.", {root["id"]})
    assert [each["content"] for each in first["input"]] == ["Be brief.", "Where?"]
    assert ([each["name"] for each in first["tool_calls"]], first["usage"]["input_tokens"]) == (["find"], 100)
    assert (call["answered_by"], call["output"], call["error"]) == ("live", {"place": "Oslo"}, None)
    assert (last["output"], "k-123" in json.dumps(spans)) == ("Found.", False)


def test_a_tool_call_that_the_agent_recorded_too_shows_once(api, serve):
    async def agent(call):
        for name in ("recorded", "unrecorded"):
            await gateway(call, "POST", "/tools", {"name": name, "arguments": {"n": 1}})
        return {"output": 0, "spans": [span("own", attributes={"gen_ai.tool.name": "recorded"})]}

    api.add_eval(serve(agent).url, [{"input": 0, "tools": [{"name": "recorded", "result": "ok"}]}], [])
    [run] = api.runs(api.run())
    shown = [(each["name"], each["answered_by"], each["input"], each["output"]) for each in spans_of(api, run)]
    assert shown == [("own", "script", {"n": 1}, "ok"), ("unrecorded", "refused", {"n": 1}, None)]


def exporting(api, serve, delay):
    """An agent whose exporter sends a call's spans this long after the reply or, for None, before it."""

    async def agent(call):
        headers = stand_in.headers[stand_in.calls.index(call)]
        place = {"traceState": headers["tracestate"]}
        root = json_span(1, int(headers["traceparent"].split("-")[2], 16), CHAIN, **place)
        spans = (json_span(2, 1, LLM | {"llm.model_name": "gpt-4o"}, **place), root)
        if stand_in.delay is None:
            await asyncio.to_thread(export, api, *spans)
        else:
            threading.Timer(stand_in.delay, export, (api, *spans)).start()
        return {"output": call["input"]}

    stand_in = serve(agent)
    stand_in.delay = delay
    return stand_in


def test_usage_comes_from_exported_spans_even_if_they_are_late(api, serve):
    api.add_eval((agent := exporting(api, serve, None)).url, numbered(2))
    assert api.run(pack_size=1000)["summary"]["input_tokens"] == 60
    agent.delay = 0.5
    for options in ({}, {"max_cost": 1}):
        experiment = api.run(pack_size=1000, **options)
        assert (experiment["summary"]["items_passed"], experiment["summary"]["cost"]) == (2, pytest.approx(0.00023))
    assert (experiment["stop_reason"], api.every("/runs")) == (None, [])

    invoked = invoke(api, 1)
    eventually(lambda: api.get(f"/runs/{invoked['id']}")["input_tokens"] == 30)
    totals = api.get("/metrics")["total"]
    assert (totals["runs"], totals["input_tokens"], len(spans_of(api, invoked))) == (1, 30, 2)


def test_a_trace_that_names_its_run_in_an_attribute_is_that_runs(api, serve):
    api.add_eval(serve(lambda call: {"output": 0}).url, numbered(1))
    [run] = api.runs(api.run())
    export(api, json_span(1, None, CHAIN | {"shipworthy.run_id": run["id"]}))
    assert eventually(lambda: names(api, run)) == ["step"]
    assert api.every("/runs") == []


STUCK = """
import asyncio, time, shipworthy

@shipworthy.step
def stuck(): time.sleep(600)

@shipworthy.step
async def slow(): await asyncio.sleep(600)

def agent(kind):
    return {"sync": stuck, "async": slow, "raise": lambda: 1 / 0}[kind]()
"""


def test_a_hosted_call_that_times_out_or_raises_keeps_its_steps(api, tmp_path):
    with hosting(tmp_path, {"agent.py": STUCK}) as host:
        version = {"target": {"timeout": 4, "headers": {SECRET_HEADER: host.secret}}}
        api.add_eval(host.url, [{"input": kind} for kind in ("sync", "async", "raise")], [], version)
        runs = api.runs(api.run(pack_size=1000))
        assert [run["error"]["code"] for run in runs] == ["timeout", "timeout", "http_error"]
        traces = [eventually(lambda run=run: spans_of(api, run)) for run in runs]
    assert [[each["name"] for each in spans] for spans in traces] == [
        ["answer", "stuck"],
        ["answer", "slow"],
        ["answer"],
    ]
    assert all(each["error"] for spans in traces for each in spans)
    assert runs[2]["error"]["traceback"].endswith("ZeroDivisionError: division by zero\n")


def test_old_traces_go_but_a_baselines_stay(api, serve, server):
    api.add_eval(serve(traced).url, numbered(1), version={"config": {"params": {"k": 0}}})
    experiments = [api.run(pack_size=1000) for _ in range(3)]
    experiments.append(api.run(pack_size=1000, override={"params": {"k": 1}}))
    ids = [each["id"] for each in experiments]
    server.sql(
        "UPDATE traces SET created_at = now() - interval '91 days' WHERE split_part(run_id, '-', 1) = ANY(%s)", ids
    )
    # The third was compared with the second, and did so of late.
    server.sql(
        "UPDATE experiment_progress SET finished_at = now() - interval '91 days' WHERE experiment_id = ANY(%s)",
        [ids[0], ids[1], ids[3]],
    )
    place = {"id": f"purge-{ids[0]}", "task_queue": contracts.ENGINE_QUEUE}
    server.temporal(lambda client: client.execute_workflow(contracts.PURGE_WORKFLOW, **place))
    assert [len(spans_of(api, api.runs(each)[0])) for each in experiments] == [0, 2, 2, 0]


def test_scoring_waits_for_a_trace_that_it_needs_even_the_first_time(api, serve):
    grader = serve(lambda call: {"passed": [each["kind"] for each in call["trace"]] == ["step", "model"]})
    code = {"name": "steps", "kind": "code", "config": {"url": grader.url, "reads": ["trace"]}}
    api.add_eval(exporting(api, serve, 0.5).url, numbered(2), [code])
    assert api.run(pack_size=1000)["summary"]["items_passed"] == 2


def test_a_judges_calls_are_in_the_trace_until_it_scores_again(api, serve):
    judged_eval(api, serve, count=1)
    first = api.run()
    api.post("/evaluators", **EXACT)
    api.patch("/evals/answers", evaluators=["tone", "right"])
    reusing = api.wait(api.post(f"/experiments/{first['id']}/rescore")["id"])
    api.patch("/evaluators/tone", config=config("It is strict."))
    again = api.wait(api.post(f"/experiments/{reusing['id']}/rescore")["id"])
    [old], [kept], [new] = (spans_of(api, api.runs(each)[0]) for each in (first, reusing, again))
    assert (old["evaluator"], old["usage"]["input_tokens"], kept) == ("tone", 100, old)
    assert ["It is strict." in each["input"][0]["content"] for each in (old, new)] == [False, True]


def test_the_gateway_takes_spans_for_a_while_after_the_run(api, serve, server):
    api.add_agent((agent := serve(echo)).url)
    run = invoke(api, 1)
    post = partial(send_to_gateway, agent.calls[0], "POST", "/spans")
    assert [post({"spans": spans}).status_code for spans in ([span("late")], [{"name": "timeless"}])] == [200, 422]
    server.sql("UPDATE production_runs SET finished_at = now() - interval '4 hours' WHERE id = %s", run["id"])
    assert (post({"spans": [span("too late")]}).status_code, names(api, run)) == (409, ["late"])


def test_a_hosted_agents_trace_comes_over_the_relay(api, tmp_path):
    with hosting(tmp_path, {"agent.py": "import shipworthy\nagent = shipworthy.step('own')(lambda x: x)"}) as host:
        api.add_agent(None, image=host.image)
        local = LocalAgent(host.url, {SECRET_HEADER: host.secret})
        with relaying(Relay(Transport(api.url, api.token), "agent", host.image, local, True)):
            assert names(api, invoke(api, 1)) == ["answer", "own"]
