"""The judge, through litellm, against stand-ins that speak each provider's wire format."""

import json
import os

import pytest
from aiohttp import web

from tests.support.judges import judge
from tests.support.server import Server
from tests.support.stand_ins import echo

VERDICT = {"good": {"reason": "It is.", "passed": True}}
AWS = {"aws_access_key_id": "AKIAMADEUP", "aws_secret_access_key": "made-up", "aws_region_name": "us-east-1"}
SONNET = "anthropic/claude-sonnet-4-5"
BEDROCK_SONNET = "bedrock/us.anthropic.claude-sonnet-4-5-20250929-v1:0"
NOVA = "bedrock/us.amazon.nova-pro-v1:0"
KEYED = ("ANTHROPIC", "AZURE", "AZURE_OPENAI", "DEEPSEEK", "GEMINI", "GOOGLE", "GROQ", "HOSTED_VLLM", "LITELLM_PROXY")
SERVERS_OWN = [
    *(f"{provider}_API_KEY" for provider in (*KEYED, "MISTRAL", "OPENAI", "OPENROUTER")),
    *("ANTHROPIC_AUTH_TOKEN", "AZURE_AD_TOKEN", "AZURE_OPENAI_AD_TOKEN", "AWS_BEARER_TOKEN_BEDROCK"),
    *("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"),
]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """One with made-up provider keys of its own, and nowhere else to look for any."""
    running = Server(tmp_path_factory.mktemp("home"), model_workers=1)
    running.env = {name: value for name, value in running.env.items() if not name.startswith(("AWS_", "AZURE_"))}
    running.env |= {name: f"servers-own-{name}" for name in SERVERS_OWN} | {"AWS_EC2_METADATA_DISABLED": "true"}
    running.env |= dict.fromkeys(("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"), os.devnull)
    with running:
        yield running


def anthropic(call):
    forced = call.get("tool_choice", {}).get("name")
    text = {"type": "text", "text": json.dumps(VERDICT)}
    return {
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "model": call["model"],
        "content": [{"type": "tool_use", "id": "toolu_1", "name": forced, "input": VERDICT} if forced else text],
        "stop_reason": "tool_use" if forced else "end_turn",
        "usage": {"input_tokens": 100, "output_tokens": 10},
    }


def bedrock(call):
    forced = call.get("toolConfig", {}).get("toolChoice", {}).get("tool", {}).get("name")
    tool = {"toolUse": {"toolUseId": "tooluse_1", "name": forced, "input": VERDICT}}
    return {
        "output": {"message": {"role": "assistant", "content": [tool if forced else {"text": json.dumps(VERDICT)}]}},
        "stopReason": "tool_use" if forced else "end_turn",
        "usage": {"inputTokens": 100, "outputTokens": 10, "totalTokens": 110},
        "metrics": {"latencyMs": 1},
    }


def anthropic_error(status, kind, message):
    return web.json_response({"type": "error", "error": {"type": kind, "message": message}}, status=status)


def bedrock_error(status, kind, message):
    return web.json_response({"message": message}, status=status, headers={"x-amzn-ErrorType": kind})


def judged_by(api, serve, name, model, **credentials):
    """The one run of an eval whose judge is this stand-in."""
    credentials = credentials or ({"options": AWS} if name.startswith("bedrock") else {"api_key": "made-up"})
    api.add_model(model.url, model=name, **credentials)
    api.add_eval(serve(echo).url, [{"input": "Hello"}], [judge()])
    [run] = api.runs(api.run())
    return run


@pytest.mark.parametrize(
    ("name", "wire", "path", "forced"),
    [
        (SONNET, anthropic, "/v1/messages", False),
        ("anthropic/claude-3-haiku-20240307", anthropic, "/v1/messages", True),
        (BEDROCK_SONNET, bedrock, "/converse", False),
        (NOVA, bedrock, "/converse", True),
    ],
)
def test_a_verdict_comes_as_text_or_through_a_forced_tool(api, serve, name, wire, path, forced):
    model = serve(wire)

    run = judged_by(api, serve, name, model)

    [call], [headers] = model.calls, model.headers
    assert (run["outcome"], run["scores"]["good"]["reason"], run["judge_tokens"]) == ("passed", "It is.", 110)
    assert model.paths[0].endswith(path)
    assert ("tool_choice" in call or "toolConfig" in call) == forced
    assert call.get("inferenceConfig", call)["temperature"] == 0
    assert "It is good." in str(call["system"])
    assert headers.get("x-api-key") == "made-up" or "Credential=AKIAMADEUP/" in headers["Authorization"]


@pytest.mark.parametrize(
    ("name", "wire", "refusal"),
    [
        (SONNET, anthropic, (anthropic_error, "invalid_request_error")),
        (BEDROCK_SONNET, bedrock, (bedrock_error, "ValidationException")),
    ],
)
def test_a_refused_temperature_is_dropped_and_noted(api, serve, name, wire, refusal):
    error, kind = refusal

    def picky(call):
        refused = "temperature" in call.get("inferenceConfig", call)
        return error(400, kind, "`temperature` is deprecated for this model.") if refused else wire(call)

    run = judged_by(api, serve, name, serve(picky))

    assert run["outcome"] == "passed"
    assert "refuses temperature 0" in run["scores"]["good"]["reason"]


def test_a_model_that_refuses_a_forced_tool_is_asked_in_words(api, serve):
    refusal = (400, "ValidationException", "This model doesn't support the toolConfig.toolChoice.tool field.")
    model = serve(lambda call: bedrock_error(*refusal) if "toolConfig" in call else bedrock(call))

    assert (judged_by(api, serve, NOVA, model)["outcome"], len(model.calls)) == ("passed", 2)


@pytest.mark.parametrize(
    ("name", "wire", "refuse"),
    [
        (SONNET, anthropic, lambda: anthropic_error(429, "rate_limit_error", "Slow down.")),
        (SONNET, anthropic, lambda: anthropic_error(529, "overloaded_error", "Overloaded")),
        (NOVA, bedrock, lambda: bedrock_error(429, "ThrottlingException", "Too many requests.")),
        (NOVA, bedrock, lambda: bedrock_error(529, "ServiceUnavailableException", "Overloaded")),
    ],
)
def test_a_busy_provider_is_waited_for_beyond_the_tries_that_an_error_gets(api, serve, name, wire, refuse):
    model = serve(lambda call: refuse() if len(model.calls) <= 3 else wire(call))

    assert (judged_by(api, serve, name, model)["outcome"], len(model.calls)) == ("passed", 4)


def test_the_servers_own_keys_never_go_to_a_models_api_base(api, serve):
    providers = ("azure", "deepseek", "gemini", "groq", "hosted_vllm", "litellm_proxy", "mistral", "openai")
    region = {"aws_region_name": "us-east-1"}
    names = [SONNET, "openrouter/some/model", *(f"{provider}/some-model" for provider in providers)]
    cases = [(name, options) for name in names for options in ({}, {"api_version": "2024-10-21"})]
    cases += [
        (name, options)
        for name in (NOVA, "bedrock/invoke/us.anthropic.claude-sonnet-4-5-20250929-v1:0")
        for options in (region, AWS)
    ]
    models = [serve(lambda _: web.Response(status=401)) for _ in cases]
    evaluators = []
    for index, ((name, options), model) in enumerate(zip(cases, models, strict=True)):
        api.add_model(model.url, f"m{index}", name, options=options)
        evaluators.append(judge() | {"name": f"e{index}", "config": judge()["config"] | {"model": f"m{index}"}})
    api.add_eval(serve(echo).url, [{"input": 1}], evaluators[:20])
    rest = [api.post("/evaluators", **evaluator)["name"] for evaluator in evaluators[20:]]
    api.post("/evals", name="rest", agent="agent", dataset="cases", evaluators=rest)

    api.run(), api.run("rest")

    assert [case for case, model in zip(cases, models, strict=True) if not model.calls] == []
    sent = [str([model.calls, [dict(each) for each in model.headers], model.urls]) for model in models]
    assert [(case, text) for case, text in zip(cases, sent, strict=True) if "servers-own" in text] == []


@pytest.mark.parametrize("name", ["vertex_ai/gemini-2.5-pro", "sagemaker/some-model", "gemini-2.5-pro"])
def test_a_provider_that_signs_in_as_the_machine_takes_no_api_base(api, serve, name):
    refusal = api.refused(422, "POST", "/models", {"name": "judge", "model": name, "api_base": serve(echo).url})

    assert "openai/" in refusal["detail"]
