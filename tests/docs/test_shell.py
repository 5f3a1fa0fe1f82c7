"""The examples for a terminal that work on what a server has stored."""

import json
import sys

from tests.support.api import numbered
from tests.support.judges import config, lenient_unless_strict
from tests.support.manual import Block, examples
from tests.support.server import eventually
from tests.support.stand_ins import chat_reply, echo

SEND_A_SPAN = """
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider, export

provider = TracerProvider()
provider.add_span_processor(export.SimpleSpanProcessor(OTLPSpanExporter()))
attributes = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "traced"}
provider.get_tracer("manual").start_span("answer", attributes=attributes).end()
"""


@examples(token="concepts.md#roles", listing="concepts.md#the-http-api")
def test_tokens_and_lists(token, listing, shell, api, support):
    shell(token)
    assert ("ci", "member") in [(each["name"], each["role"]) for each in api.every("/tokens")]
    assert [agent["name"] for agent in json.loads(shell(listing))["items"]] == ["support"]


@examples(register="models.md#models")
def test_registering_models(register, shell, api):
    shell(register)  # Registering a model does not call it.
    assert {each["name"]: each["has_credentials"] for each in api.every("/models")} == {"judge": True, "local": False}


@examples(
    nouns="cli.md#stored-things",
    command="importing.md#importing-test-cases",
    post="importing.md#importing-test-cases:2",
)
def test_importing(nouns, command, post, shell, project, api, support):
    (project.folder / "cases.csv").write_text("question,answer\nWhy?,Because.\n")
    assert "Because." in shell(nouns)
    shell(command)
    shell(post)
    assert [item["expected"] for item in api.every("/datasets/cases/items")] == ["Because."] * 2


@examples(start="experiments.md#experiments", schedule="experiments.md#schedules")
def test_experiments(start, schedule, shell, api, serve):
    api.add_eval(serve(echo).url, numbered(1))
    shell(start)
    assert api.every("/experiments")[0]["summary"]["outcomes"]["passed"] == 3
    shell(schedule)
    assert api.get("/schedules/nightly")["time_zone"] == "Europe/Berlin"
    api.delete("/schedules/nightly")


@examples(reviewing="judge-agreement.md#judge-agreement")
def test_judge_agreement(reviewing, shell, project, api, serve):
    judge = serve(lenient_unless_strict)
    api.add_model(judge.url)
    api.add_eval(serve(echo).url, numbered(2), [{"name": "tone", "kind": "ai_judge", "config": config()}])
    api.run()
    (project.folder / "stricter.json").write_text(json.dumps(config("Be strict.")))
    shell(reviewing, typed="y\nn\n")
    assert sorted(each["mark"]["right"] for each in api.every("/marks", evaluator="tone")) == [False, True]
    assert len(judge.calls) == 4


@examples(
    call="production.md#invoke-the-live-version",
    metrics="production.md#metrics",
    add="production.md#from-runs-to-test-cases",
    collect="production.md#from-runs-to-test-cases:2",
)
def test_production(call, metrics, add, collect, shell, api, support):
    shell(call)
    [run] = api.every("/runs")
    assert "support" in shell(metrics)
    shell(Block("sh", add.text.replace("run_3f...", run["id"])))
    assert [item["input"] for item in api.every("/datasets/cases/items")] == [{"question": "Where is order 7?"}]
    shell(collect)
    assert api.get("/datasets/cases/collect-rule")["when"] == "edited"


@examples(settings="production.md#send-traces")
def test_an_exporters_settings(settings, shell, project, api):
    (project.folder / "send.py").write_text(SEND_A_SPAN)
    shell(Block("sh", f"{settings.text}'{sys.executable}' send.py"))
    assert eventually(lambda: api.every("/runs"))[0]["agent"] == "traced"


@examples(searches="search.md#search")
def test_searches(searches, shell, api, support):
    asked = {"agent": "support", "input": "Refund order 1042", "output": "Done.", "started_at": "2026-03-02T00:00:00Z"}
    ids = api.post("/runs", runs=[asked | {"id": user, "user": user} for user in ("ann", "bo")])["ids"]
    api.post("/datasets/cases/items", items=[{"input": "A lamp?", "metadata": {"language": "tr"}}])
    shown = shell(searches)
    assert (ids[0] in shown, ids[1] in shown, "A lamp?" in shown) == (True, False, True)


@examples(themes="failures.md#themes", again="failures.md#on-the-server")
def test_themes_and_running_again(themes, again, shell, api, serve):
    api.add_eval(serve(lambda call: {"output": 1}).url, numbered(2))
    found = {"themes": [{"name": "Always one", "description": "It says 1.", "failures": [1]}]}
    api.add_model(serve(lambda call: chat_reply(json.dumps(found))).url)
    experiment = api.run()["id"]
    api.add_version(serve(echo).url)
    assert "Always one" in shell(Block("sh", themes.text.replace("exp_3f...", f"{experiment} --yes")))
    assert "1/1" in shell(Block("sh", again.text.replace("exp_3f...", experiment)))
