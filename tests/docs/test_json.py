"""The examples in JSON: sent to their route, answered by a stand-in, or held against what the server really sends."""

import json

from tests.support.manual import examples
from tests.support.production import deliveries
from tests.support.stand_ins import chat_reply


def keys_of(value):
    return {key: keys_of(each) for key, each in value.items()} if isinstance(value, dict) else None


def send(api, block):
    """A block whose first line is a method and a path, and whose rest is the body."""
    line, _, body = block.runnable().partition("\n")
    method, path = line.split()
    return api.ok(method, path.removeprefix("/api/v1"), json.loads(body))


def scores_of(api):
    [run] = api.runs(api.run())
    return {name: score["passed"] for name, score in run["scores"].items()}


@examples(
    call="agent-contract.md#the-agent-contract",
    answer="agent-contract.md#the-agent-contract:2",
    hold="agent-contract.md#the-agent-contract:3",
    version="agent-contract.md#registering-a-version",
)
def test_the_agent_contract(call, answer, hold, version, api, serve):
    agent = serve(lambda _: answer.json)
    api.post("/agents", name="agent")
    api.post("/agents/agent/versions", **version.aimed_at(agent).json)
    api.add_dataset([{"input": call.json["input"]}])
    api.post("/evals", name="answers", agent="agent", dataset="cases")
    assert api.runs(api.run())[0]["output"] == answer.json["output"]

    assert keys_of(agent.calls[0]) == keys_of(call.json)

    agent.behave = lambda _: hold.json
    assert api.runs(api.run())[0]["outcome"] == "asked"


@examples(target="agent-contract.md#an-endpoint-that-you-cannot-change")
def test_a_template(target, api, serve):
    endpoint = serve(lambda body: {"choices": [{"text": body["q"]}]})
    api.add_eval(
        endpoint.url,
        [{"input": {"question": "Why?"}, "expected": "Why?"}],
        version={"target": target.aimed_at(endpoint).json},
    )
    assert scores_of(api) == {"output": True}


@examples(
    assertion="evaluators.md#assertion-rules-on-the-output",
    reference="evaluators.md#reference-the-expected-answer",
    ai_judge="judges.md#ai_judge-a-models-verdict",
    verdict="judges.md#ai_judge-a-models-verdict:2",
    mapping="evaluators.md#mapping",
)
def test_the_evaluators(assertion, reference, ai_judge, verdict, mapping, api, serve):
    output = {"order": {"id": "A-123456"}, "reply": "Sent.", "answer": {"city": "OSLO", "price": {"net": "9.99"}}}
    agent = serve(lambda _: {"output": output})
    api.add_model(serve(lambda _: chat_reply(verdict.text)).url)
    configs = {"assertion": assertion, "reference": reference, "ai_judge": ai_judge}
    evaluators = [{"name": kind, "kind": kind, "config": block.json} for kind, block in configs.items()]
    item = {"input": {"text": "Where?"}, "expected": {"city": "Oslo", "price": {"net": 10}}}
    api.add_eval(agent.url, [item], evaluators, mapping=mapping.json)
    assert scores_of(api) == dict.fromkeys(["order_id", "no_apology", "city", "price.net", "grounded"], True)
    assert agent.calls[0]["input"] == {"question": "Where?", "locale": "en"}


@examples(edit="shipping.md#the-draft")
def test_editing_the_draft(edit, api, support):
    assert sorted(send(api, edit)["changes"]) == ["params.old", "prompts.system"]


@examples(setup="web.md#the-grid-of-cases")
def test_an_eval_in_one_request(setup, api, support):
    support.behave = lambda _: {"output": "4"}
    assert api.wait(send(api, setup)["id"])["summary"]["items_passed"] == 1


@examples(batch="production.md#report-runs:3")
def test_reporting_runs(batch, api):
    api.post("/runs", **batch.json)
    assert [run["output"] for run in api.every("/runs")] == ["On its way."]


@examples(create="webhooks.md#webhooks", event="webhooks.md#webhooks:2", verify="webhooks.md#check-the-signature")
def test_a_webhook(create, event, verify, api, serve, terminal, python):
    receiver = serve(lambda _: {})
    terminal.follow(create.aimed_at(receiver))
    terminal.run("shipworthy webhooks ping alerts")
    deliveries(api, "alerts", 1)
    secret = api.post("/webhooks/alerts/secret")["secret"]
    api.post("/runs", runs=[{"id": "1", "agent": "support", "input": "Hello", "error": "It broke."}])
    deliveries(api, "alerts", 2)

    body = json.dumps(receiver.calls[-1], separators=(",", ":"))
    received = python(verify, secret=secret, raw_body=body, headers=dict(receiver.headers[-1]))["event"]
    assert keys_of(received) == keys_of(event.json)
