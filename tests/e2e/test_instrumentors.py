"""Agents with no code of ours, on their real libraries and instrumentors, hosted and in production."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from tests.support.hosts import EXAMPLES, with_frameworks
from tests.support.server import eventually
from tests.support.stand_ins import after, chat_reply

AGENTS = Path(__file__).with_name("untouched")
# How each is instrumented in production, by its instrumentor's own manual.
SET_UPS = {
    "openai_sdk": "from openinference.instrumentation.openai import OpenAIInstrumentor as I; I().instrument()",
    "openai_agents": "from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor as I; I().instrument()",  # noqa: E501
    "lang_graph": "from openinference.instrumentation.langchain import LangChainInstrumentor as I; I().instrument()",
    "pydantic_agent": "from pydantic_ai import Agent; Agent.instrument_all()",
}
SERVICE = """
import asyncio, inspect
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from agent import agent

provider = TracerProvider()
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
trace.set_tracer_provider(provider)
{set_up}
with trace.get_tracer("web").start_as_current_span("POST /ask"):
    answer = agent("Where is order 7?")
    asyncio.run(answer) if inspect.isawaitable(answer) else answer
"""


def model(request):
    """Looks up the order that it is asked about and repeats the result, in either of OpenAI's two APIs."""
    last = (request.get("messages") or request["input"])[-1]
    result = last["content"] if last.get("role") == "tool" else last.get("output")
    function = result or {
        "name": "find_order",
        "arguments": json.dumps({"order_id": re.search(r"\d+", last["content"])[0]}),
    }
    if "messages" in request:
        calls = None if result else [{"id": "call_1", "type": "function", "function": function}]
        return chat_reply(result and f"Order {result}.", calls) | {"model": "gpt-4o"}
    text = [{"type": "output_text", "text": f"Order {result}.", "annotations": []}]
    said = (
        {"type": "message", "role": "assistant", "content": text}
        if result
        else {"type": "function_call", "call_id": "call_1", **function}
    )
    details = {"input_tokens_details": {"cached_tokens": 0}, "output_tokens_details": {"reasoning_tokens": 0}}
    return {
        "id": "resp",
        "object": "response",
        "created_at": 0,
        "model": "gpt-4o",
        "status": "completed",
        "instructions": request["instructions"],
        "tools": [],
        "tool_choice": "auto",
        "parallel_tool_calls": True,
        "output": [{"id": "item", "status": "completed", **said}],
        "usage": {"input_tokens": 100, "output_tokens": 10, "total_tokens": 110, **details},
    }


@pytest.fixture(params=SET_UPS)
def framework(request, project, serve):
    project.env |= with_frameworks() | {
        "OPENAI_BASE_URL": serve(after(0.05, model)).url,
        "OPENAI_API_KEY": "none",
    }
    cases = [{"input": f"Where is order {n}?", "expected": f"Order {n} is in Lisbon."} for n in (7, 8, 9)]
    project.write((AGENTS / f"{request.param}.py").read_text(), cases)
    return request.param


def check_run(api, run, order):
    spans = api.every(f"/runs/{run['id']}/spans")
    assert (run["input"], run["output"]) == (f"Where is order {order}?", f"Order {order} is in Lisbon.")
    calls = [span for span in spans if span["kind"] == "model" and span["input"]]
    opening = [("system", "Be brief."), ("user", run["input"])]
    assert [(each["role"], each["content"]) for each in calls[0]["input"]] == opening
    assert [(call["name"], call["arguments"]) for call in calls[0]["tool_calls"]] == [
        ("find_order", {"order_id": order})
    ]
    assert (calls[-1]["input"][-1]["content"], calls[-1]["output"]) == (f"{order} is in Lisbon", run["output"])
    assert set(re.findall(r"order (\d)\?", json.dumps(spans))) == {order}, "concurrent runs must not mix"
    # Two calls, however many instrumentors saw each, at gpt-4o's $2.50 and $10 for a million tokens.
    assert run["cost"] == pytest.approx(0.0007)
    return spans


def test_a_hosted_agent_has_its_trace_and_its_cost(framework, project, api):
    summary = project.run()["summary"]
    assert (summary["items_passed"], summary["input_tokens"], summary["output_tokens"]) == (3, 600, 60)
    [experiment] = api.every("/experiments")
    for run, order in zip(api.runs(experiment), "789", strict=True):
        root, *steps = check_run(api, run, order)
        assert (root["kind"], root["input"], root["output"]) == ("agent", run["input"], run["output"])
        assert {step["parent"] for step in steps} <= {span["id"] for span in (root, *steps)}
    assert api.every("/runs") == []


def test_an_agent_in_production_becomes_a_run(framework, project, api):
    exporter = {
        "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": f"{api.url}/v1/traces",
        "OTEL_EXPORTER_OTLP_TRACES_HEADERS": f"Authorization=Bearer%20{api.token}",
    }
    command = [EXAMPLES / ".venv/bin/python", "-c", SERVICE.format(set_up=SET_UPS[framework])]
    subprocess.run(command, cwd=project.folder, env=project.env | exporter, check=True)
    [run] = eventually(lambda: api.every("/runs"))
    check_run(api, run, "7")
    assert (run["input_tokens"], run["output_tokens"]) == (200, 20)
    assert run["tool_calls"] == [{"name": "find_order", "arguments": {"order_id": "7"}, "result": "7 is in Lisbon"}]
