"""The examples for a terminal that work on what a server has stored."""

import json
import sys

from tests.support.judges import config, judged_eval, mark_all
from tests.support.manual import Block, examples
from tests.support.server import eventually

SEND_A_SPAN = """
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider, export

provider = TracerProvider()
provider.add_span_processor(export.SimpleSpanProcessor(OTLPSpanExporter()))
attributes = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "traced"}
provider.get_tracer("manual").start_span("answer", attributes=attributes).end()
"""


@examples(token="concepts.md#roles", listing="concepts.md#the-http-api")
def test_tokens_and_lists(token, listing, terminal, api, support):
    terminal.follow(token, listing)
    assert ("ci", "member") in [(each["name"], each["role"]) for each in api.every("/tokens")]


@examples(register="models.md#models")
def test_registering_models(register, terminal, api):
    terminal.follow(register)  # Registering a model does not call it.
    assert {each["name"]: each["has_credentials"] for each in api.every("/models")} == {"judge": True, "local": False}


@examples(reading="judge-agreement.md#judge-agreement", trying="judge-agreement.md#trying-a-rubric")
def test_judge_agreement(reading, trying, shell, terminal, project, api, serve):
    judged_eval(api, serve, 10)
    experiment = api.run(pack_size=10)
    shell(Block("sh", "shipworthy agreement review tone"), typed="y\n" * 10)
    assert len(api.every("/marks", evaluator="tone")) == 10
    mark_all(api, experiment, should_pass=lambda number: number < 6)
    (project.folder / "stricter.json").write_text(json.dumps(config("Be strict.")))
    terminal.follow(reading, trying)


@examples(
    call="production.md#invoke-the-live-version",
    metrics="production.md#metrics",
    add="production.md#from-runs-to-test-cases",
    collect="production.md#from-runs-to-test-cases:2",
)
def test_production(call, metrics, add, collect, terminal, api, support):
    usage = [{"model": "gpt-5.4-mini", "input_tokens": 900, "output_tokens": 80}]
    support.behave = lambda _: {"output": "In the depot.", "usage": usage}
    terminal.follow(call, metrics)
    terminal.ids["run_3f..."] = api.every("/runs")[0]["id"]
    terminal.follow(add, collect)
    assert [item["input"] for item in api.every("/datasets/cases/items")] == [{"question": "Where is order 7?"}]
    assert api.get("/datasets/cases/collect-rule")["when"] == "edited"


@examples(settings="production.md#send-traces")
def test_an_exporters_settings(settings, shell, project, api):
    (project.folder / "send.py").write_text(SEND_A_SPAN)
    shell(Block("sh", f"{settings.text}'{sys.executable}' send.py"))
    assert eventually(lambda: api.every("/runs"))[0]["agent"] == "traced"


@examples(searches="search.md#search")
def test_searches(searches, terminal, api, support):
    asked = {"agent": "support", "input": "Refund order 1042", "output": "Done.", "started_at": "2026-03-02T00:00:00Z"}
    api.post("/runs", runs=[asked | {"id": user, "user": user} for user in ("ann", "bo")])
    api.post("/datasets/cases/items", items=[{"input": "A lamp?", "metadata": {"language": "tr"}}])
    terminal.follow(searches)
