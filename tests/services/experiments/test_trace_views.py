"""A run's trace in outline, in full and beside the baseline's: in the API, the terminal and over MCP."""

import json

import pytest

from shipworthy.mcp.tools import Tools
from shipworthy.reports import traces
from tests.support.server import eventually
from tests.support.spans import chat
from tests.support.traced_agent import CAREFUL, COST, HASTY, POLICY, add_traced_eval, break_item, spans_of
from tests.support.traces import export, json_span


def text_of(lines):
    return "\n".join(text for text, _ in lines)


def test_a_trace_that_starts_with_a_search_keeps_its_question_its_duration_and_each_step(api):
    export(api, *spans_of("Where is order 7?"))

    [run] = eventually(lambda: api.every("/runs"))

    assert (run["input"], run["output"], run["duration"]) == ("Where is order 7?", "sent", 1.5)
    trace = api.get(f"/runs/{run['id']}/trace")
    assert (trace["input_tokens"], trace["cost"], run["cost"]) == (300, pytest.approx(COST), pytest.approx(COST))
    assert [(step["depth"], step["kind"], step["input_tokens"], step["gist"]) for step in trace["steps"]] == [
        (0, "other", None, ""),
        (1, "retriever", None, "2 documents"),
        (1, "model", 100, "calls find_order"),
        (1, "tool", None, '{"status": "sent"}'),
        (2, "other", None, ""),
        (1, "model", 200, "sent"),
    ]
    _, search, _, _, request, call = spans = [api.get(f"/runs/{run['id']}/spans/{s['id']}") for s in trace["steps"]]
    assert spans == api.every(f"/runs/{run['id']}/spans")
    assert search["documents"][0] == {"content": POLICY, "id": "shipping.md"}
    assert request["attributes"]["url.full"].startswith("https://shop.example/orders?api_key=[hidden:")
    assert text_of(traces.details(call)).splitlines()[1:6] == [
        f"system: {CAREFUL}",
        "user: Where is order 7?",
        'assistant calls find_order({"order": 7})',
        'tool: {"status": "sent"}',
        "reply: sent",
    ]
    assert "  2    search [retriever]        |==                  |   140 ms  2 documents" in text_of(
        traces.outline(trace)
    )
    api.refused(404, "GET", f"/runs/{run['id']}/spans/none")
    api.refused(422, "GET", f"/runs/{run['id']}/trace/compare")


def test_a_failed_call_counts_against_its_own_model(api):
    refused = {"status": {"code": 2, "message": "429"}}
    for trace, root in (("a" * 32, {}), ("b" * 32, refused)):
        failed = json_span(2, 1, chat("?", tokens=None, model="gpt-4o"), trace, **refused)
        export(api, json_span(1, None, {}, trace, **root), failed, json_span(3, 1, chat("?", "Hi."), trace))
    eventually(lambda: len(api.every("/runs")) == 2)

    metrics = api.get("/metrics", since="2026-03-01", until="2026-03-02")

    assert {each["name"]: each["errors"] for each in metrics["by_model"]} == {"gpt-4o": 2, "gpt-4o-mini": 0}
    assert (metrics["total"]["unpriced"], metrics["total"]["input_tokens"]) == (0, 200)


def test_a_span_that_the_first_release_stored_opens(api, server):
    export(api, json_span(1, None, chat("Why?", "Since."), "e" * 32))
    [run] = eventually(lambda: api.every("/runs"))
    stored = {"id": "1", "parent": None, "name": "chat", "start": 0, "end": 10**9, "error": None, "kind": "model"}
    stored |= {"facts": {"session": "s"}, "usage": {"model": "gpt-4o", "input_tokens": 3, "output_tokens": 1}}
    stored |= {"tool": None, "input": [{"role": "user", "content": "Why?"}], "output": "Since.", "chat": True}
    server.sql("UPDATE trace_spans SET content = %s WHERE trace_id = %s", json.dumps(stored), "e" * 32)

    [span], [step] = api.every(f"/runs/{run['id']}/spans"), api.get(f"/runs/{run['id']}/trace")["steps"]

    assert (span["input"], span["attributes"], step["input_tokens"], step["gist"]) == (stored["input"], {}, 3, "Since.")


def test_a_broken_run_is_compared_with_a_passing_run_of_the_baseline(api, serve, monkeypatch):
    add_traced_eval(api, serve)
    baseline, changed = break_item(api)
    [passed, failed], before = ([run["id"] for run in api.runs(each)] for each in (changed, baseline))

    found = api.get(f"/runs/{failed}/trace/compare")

    first, effect = found["first_difference"], found["first_effect"]
    assert (found["baseline_run"], found["message"]) == (
        before[0],
        "Step 3, chat completions, was given other instructions.",
    )
    assert (first["before"], first["after"]) == (CAREFUL, HASTY)
    assert (effect["aspect"], effect["after"]) == ("tool_calls", [{"name": "find_order", "arguments": {"order": 8}}])
    assert [row["differs"] for row in found["rows"]][:4] == [
        [],
        [],
        ["instructions", "tool_calls"],
        ["input", "output"],
    ]
    assert f"  baseline: {CAREFUL}\n  this run: {HASTY}\nFirst effect" in text_of(traces.side_by_side(found))
    assert api.get(f"/runs/{failed}/trace/compare", **{"with": passed})["first_difference"]["aspect"] == "tool_calls"
    same = api.get(f"/runs/{before[1]}/trace/compare", **{"with": baseline["id"]})
    assert (same["first_difference"], len(same["rows"])) == (None, 6)

    monkeypatch.setenv("SHIPWORTHY_URL", api.url)
    monkeypatch.setenv("SHIPWORTHY_TOKEN", api.as_role("builder").token)
    tools = Tools()
    [run] = tools.read_failures(changed["id"])["runs"]
    step = tools.compare_traces(run["id"])["first_difference"]["step"]
    assert tools.read_trace(run["id"])["steps"][2]["id"] == step
    assert tools.read_trace(run["id"], step)["input"][0] == {"role": "system", "content": HASTY}


def test_an_agent_that_reports_no_usage_costs_what_its_exported_spans_say(api, serve):
    add_traced_eval(api, serve)

    experiment = api.run(repeats=2, concurrency=1)

    assert (experiment["summary"]["cost"], experiment["summary"]["input_tokens"]) == (pytest.approx(2 * COST), 600)
    assert api.run(repeats=10, concurrency=1, max_cost=2.5 * COST)["stop_reason"] == "max_cost"
