"""OpenTelemetry traces as runs."""

import gzip
import json

import pytest
from google.rpc.status_pb2 import Status
from hypothesis import given
from hypothesis import strategies as st
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.propagate import extract
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SimpleSpanProcessor

from scoring.redaction import Redactor
from scoring.traces.spans import Span
from services.production.spans import assemble
from services.runs.span_reader import read_span
from tests.support import spans
from tests.support.api import EXACT, numbered
from tests.support.production import deliveries, invoke
from tests.support.server import eventually
from tests.support.stand_ins import echo
from tests.support.traces import CHAIN, LLM, TRACE, export, json_span

JSON, PROTOBUF = {"Content-Type": "application/json"}, {"Content-Type": "application/x-protobuf"}


def said(role, text):
    return {"role": role, "parts": [{"type": "text", "content": text}]}


def chat(answer, tokens):
    return {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": "gpt-4o-mini",
        "gen_ai.usage.input_tokens": tokens,
        "gen_ai.usage.output_tokens": 10,
        "gen_ai.input.messages": json.dumps([said("system", "Be brief."), said("user", "Where is order 7?")]),
        "gen_ai.output.messages": json.dumps([said("assistant", answer)]),
    }


@pytest.mark.parametrize(
    ("processor", "compression"),
    [(BatchSpanProcessor, Compression.Gzip), (SimpleSpanProcessor, Compression.NoCompression)],
)
def test_a_trace_from_the_real_exporter_becomes_a_run_and_then_a_test_case(api, serve, processor, compression):
    headers = {"Authorization": f"Bearer {api.token}"}
    provider = TracerProvider(resource=Resource({"service.name": "shop"}))
    provider.add_span_processor(
        processor(OTLPSpanExporter(f"{api.url}/v1/traces", headers=headers, compression=compression))
    )
    span = provider.get_tracer("test").start_as_current_span
    agent = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "support", "gen_ai.usage.input_tokens": 300}
    tool = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": "find",
        "gen_ai.tool.call.arguments": '{"order": 7, "api_key": "sk-12345"}',
        "gen_ai.tool.call.result": "sent",
    }
    with span("GET /healthz"):
        pass
    with span("POST /chat"), span("invoke_agent support", attributes=agent):
        for name, attributes in [("chat", chat("", 100)), ("find", tool), ("chat", chat("On its way.", 200))]:
            with span(name, attributes=attributes):
                pass
    provider.shutdown()

    [run] = eventually(lambda: api.every("/runs"))

    assert (run["agent"], run["input"], run["output"]) == ("support", "Where is order 7?", "On its way.")
    assert (run["input_tokens"], run["output_tokens"], run["cost"]) == (300, 20, pytest.approx(57e-6))
    assert [(call["name"], call["arguments"]["order"], call["result"]) for call in run["tool_calls"]] == [
        ("find", 7, "sent")
    ]
    spans = api.every(f"/runs/{run['id']}/spans", limit=2)
    assert [each["kind"] for each in spans] == ["other", "agent", "model", "tool", "model"]
    assert "sk-12345" not in json.dumps([run, spans])

    api.post("/datasets", name="cases")
    api.post("/datasets/cases/runs", run=run["id"])
    api.add_version(serve(lambda call: {"output": "On its way."}).url, "support")
    api.post("/evaluators", **EXACT)
    api.post("/evals", name="answers", agent="support", dataset="cases", evaluators=["right"])
    assert [(each["input"], each["outcome"]) for each in api.runs(api.run())] == [("Where is order 7?", "passed")]


def test_an_instrumented_endpoint_adds_no_run_when_we_call_it(api, serve, server):
    provider, headers = TracerProvider(), {"Authorization": f"Bearer {api.token}"}
    provider.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter(f"{api.url}/v1/traces", headers=headers)))

    def traced(request_headers):
        provider.get_tracer("test").start_span("chat", extract(request_headers), attributes=chat("Hi.", 1)).end()

    agent = serve(lambda call: traced(agent.headers[-1]) or {"output": 1})
    api.add_agent(agent.url)
    invoke(api, 1)
    traced({})

    eventually(lambda: api.every("/runs", source="trace"))
    assert server.sql("SELECT 1 FROM traces WHERE id = %s", agent.headers[0]["traceparent"].split("-")[1]) == []


def test_late_and_resent_spans_correct_one_run(api, serve):
    api.post("/webhooks", name="hook", url=serve(lambda event: {}).url)
    export(api, json_span(1, None, CHAIN))
    [early] = eventually(lambda: api.every("/runs"))
    assert (early["agent"], early["input"], early["output"]) == ("My agent", {"question": "Why?"}, "Because ?")

    export(api, json_span(2, 1, LLM), json_span(1, None, CHAIN))
    export(api, json_span(2, 1, LLM))

    [run] = eventually(lambda: [each for each in api.every("/runs") if each["input_tokens"]])
    assert (run["id"], run["key"], run["input_tokens"], run["output"]) == (early["id"], TRACE, 30, "Because ?")
    total = api.get("/metrics", since="2026-03-01", until="2026-03-02")["total"]
    assert (total["runs"], total["input_tokens"], total["latency"]["p50"]) == (1, 30, 9)
    assert len(deliveries(api, "hook", 1)) == 1
    assert [each["opening"] for each in api.every("/agents/My agent/conversations")] == ["Why?"]


def test_a_trace_without_its_root_waits_and_one_of_our_own_runs_is_left_out(api, serve, server):
    api.add_eval(serve(echo).url, numbered(1))
    [ours] = api.runs(api.run())
    export(api, json_span(2, 1, LLM, "a" * 32))
    export(api, json_span(1, None, LLM | {"shipworthy.run_id": ours["id"]}, "b" * 32))
    export(api, json_span(1, None, {"gen_ai.operation.name": "chat"}, "c" * 32, status={"code": 2, "message": "boom"}))
    export(api, json_span(1, None, {"gen_ai.operation.name": "chat"}, "d" * 32))
    eventually(lambda: len(api.every("/runs")) == 2)
    assert [each["error"]["message"] for each in api.every("/runs", status="failed")] == ["boom"]
    [silent] = api.every("/runs", status="completed")
    assert "no input" in api.refused(422, "POST", "/datasets/cases/runs", {"run": silent["id"]})["detail"]

    server.sql("UPDATE traces SET due_at = now() WHERE id = %s", "a" * 32)

    eventually(lambda: len(api.every("/runs")) == 3)
    assert [api.every("/runs")[0][side] for side in ("input", "output")] == ["Why?", "Since."]


def test_bad_exports_are_refused_as_otlp_has_it(api):
    assert api.ok("POST", "/traces", {}) == {}
    assert export(api, json_span(1, None, {}, "abcd"))["partialSuccess"]["rejectedSpans"] == "1"
    zipped = PROTOBUF | {"Content-Encoding": "gzip"}
    for status, headers, body in [
        (400, PROTOBUF, b"\xff\xff"),
        (400, JSON, b"[1]"),
        (400, JSON, b'{"resourceSpans": [{"scopeSpans": [{"spans": [{"traceId": "xyz"}]}]}]}'),
        (400, zipped, b"plain"),
        (413, zipped, gzip.compress(bytes(33 * 2**20), 1)),
        (415, {"Content-Type": "text/plain"}, b""),
    ]:
        api.refused(status, "POST", "/traces", content=body, headers=headers)
    api.as_role("viewer").refused(403, "POST", "/traces", {})
    stranger = api.send("POST", f"{api.url}/v1/traces", content=b"", headers=PROTOBUF | {"Authorization": "Bearer no"})
    assert (stranger.status_code, Status.FromString(stranger.content).message[:10]) == (401, "This token")


@given(st.data())
def test_any_spans_make_the_same_run_in_any_order(data):
    values = st.sampled_from(["chat", "TOOL", "AGENT", "[1]", '[{"parts": 3}]', 5, -1, 1.5, True, ["x"], {"a": 1}, ""])
    names = st.sampled_from(sorted({*CHAIN, *LLM, *chat("", 0), "gen_ai.tool.name"}))
    small = st.integers(0, 5)
    drawn = data.draw(st.lists(st.tuples(small, small, small, st.dictionaries(names, values)), max_size=6))
    spans = [
        read_span(Span(str(index), str(parent), "step", start, start + took), attributes, Redactor(str))
        for index, (parent, start, took, attributes) in enumerate(drawn)
    ]
    assert assemble(data.draw(st.permutations(spans))) == assemble(spans)


@pytest.mark.parametrize(
    ("stated", "version"), [(2, 2), ("2", 2), ("v2", None), (0, None), (2**31, None), (True, None)]
)
def test_a_trace_may_state_its_version(stated, version):
    assert assemble([spans.span("root", None, chat("Hi", 1) | {"shipworthy.version": stated})]).version == version
