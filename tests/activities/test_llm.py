"""The model client against stand-ins that refuse, stall and answer as each provider documents."""

import asyncio
import importlib
import json
import tomllib

import pytest
from aiohttp import web

from models.tables.agents import Model
from services.agents.prices import Prices
from tests.support.conversations import tool_call
from tests.support.data import ROOT
from tests.support.prompt_agents import add_prompt_eval
from tests.support.stand_ins import chat_reply

HELLO = [{"role": "user", "content": "Hello"}]
FIND = {"type": "function", "function": {"name": "find", "parameters": {"type": "object"}, "strict": True}}


@pytest.fixture(scope="module")
def llm():
    """Imported late, since it takes seconds. litellm keeps its connections, so all calls share one loop."""
    from activities import llm

    with asyncio.Runner() as runner:
        llm.run = runner.run
        yield llm
        runner.run(llm.litellm.close_litellm_async_clients())


async def no_pause(reason, seconds):
    pass


def client(llm, name, stand_in):
    return llm.ModelClient(Model(id=1, environment_id=1, name="m", model=name, api_base=stand_in.url), no_pause)


def error(status, message, **more):
    return web.json_response({"error": {"message": message, **more}}, status=status)


def gemini(**reply):
    return reply | {"usageMetadata": {"promptTokenCount": 9, "candidatesTokenCount": 1, "totalTokenCount": 10}}


def claude(*content, stop="end_turn", **usage):
    usage = {"input_tokens": 10, "output_tokens": 5, **usage}
    return {"type": "message", "model": "claude", "content": content, "stop_reason": stop, "usage": usage}


def test_a_reasoning_model_on_azure_is_called_as_it_demands_and_priced_as_what_answered(llm, serve):
    def azure(call):
        if "max_tokens" in call:
            advice = "Use 'max_completion_tokens' instead."
            return error(400, f"Unsupported parameter: 'max_tokens' is not supported with this model. {advice}")
        if "temperature" in call:
            return error(400, "Unsupported value: 'temperature' does not support 0 with this model.")
        return chat_reply("Fine.", usage=(1000, 100)) | {"model": "gpt-5.5-2026-04-23"}

    model = serve(azure)
    judge = client(llm, "azure/my-judge", model)

    for _ in range(2):
        reply = llm.run(judge.complete(HELLO, max_tokens=50, temperature=0, reasoning_effort="low"))

    assert (reply.text, reply.dropped, len(model.calls)) == ("Fine.", {"temperature"}, 4)
    assert (model.calls[-1]["max_completion_tokens"], model.calls[-1]["reasoning_effort"]) == (50, "low")
    registered = Model(environment_id=1, name="m", model="azure/my-judge")
    assert Prices([registered]).cost([reply.usage]) == pytest.approx(0.008)


def test_an_embedding_on_azure_is_waited_for_and_priced_alike(llm, serve):
    reply = {"object": "list", "model": "text-embedding-3-small", "usage": {"prompt_tokens": 500, "total_tokens": 500}}
    reply["data"] = [{"object": "embedding", "index": 0, "embedding": [1.0]}]
    model = serve(lambda _: error(429, "Slow down.") if len(model.calls) < 5 else reply)

    vectors, usage = llm.run(client(llm, "azure/my-vectors", model).embed(["Hello"]))

    registered = Model(environment_id=1, name="m", model="azure/my-vectors")
    assert (vectors, Prices([registered]).cost([usage])) == ([[1.0]], pytest.approx(0.000011))


def test_an_account_without_credit_is_not_waited_for(llm, serve):
    model = serve(lambda _: error(429, "You exceeded your current quota.", code="insufficient_quota"))

    with pytest.raises(llm.ModelFailure, match="run out of credit"):
        llm.run(client(llm, "openai/gpt-5.5", model).complete(HELLO))

    assert len(model.calls) == 1


@pytest.mark.parametrize(
    ("status", "message"),
    [(503, "The model is overloaded. Please try again later."), (429, "You exceeded your current quota.")],
)
def test_a_busy_gemini_is_waited_for(llm, serve, status, message):
    answer = gemini(candidates=[{"content": {"role": "model", "parts": [{"text": "Hi"}]}, "finishReason": "STOP"}])
    model = serve(lambda _: error(status, message, code=status) if len(model.calls) < 5 else answer)

    assert llm.run(client(llm, "gemini/gemini-2.5-pro", model).complete(HELLO)).text == "Hi"


@pytest.mark.parametrize(
    ("name", "reply", "code"),
    [
        ("anthropic/claude-sonnet-4-5", lambda: claude(stop="refusal"), "refused"),
        ("gemini/gemini-2.5-pro", lambda: gemini(promptFeedback={"blockReason": "SAFETY"}), "filtered"),
        ("azure/my-judge", lambda: error(400, "The prompt was stopped.", code="content_filter"), "filtered"),
    ],
)
def test_a_refusal_or_a_filter_is_no_answer(llm, serve, name, reply, code):
    with pytest.raises(llm.ModelFailure) as raised:
        llm.run(client(llm, name, serve(lambda _: reply())).complete(HELLO))

    assert (raised.value.failure.code, raised.value.failure.fault) == (code, "agent")


def test_a_reply_that_trickles_is_timed_as_a_whole(llm, serve, monkeypatch):
    async def spaces():
        while True:
            yield b" "
            await asyncio.sleep(0.02)

    monkeypatch.setattr(llm, "TIMEOUT_SECONDS", 0.2)
    model = serve(lambda _: web.Response(body=spaces(), content_type="application/json"))

    with pytest.raises(llm.ModelFailure, match="did not answer within"):
        llm.run(client(llm, "openai/gpt-5.5", model).complete(HELLO))


def test_anthropics_cached_tokens_are_counted_once(llm, serve):
    reply = claude({"type": "text", "text": "Hi"}, cache_read_input_tokens=1000, cache_creation_input_tokens=100)

    usage = llm.run(client(llm, "anthropic/claude-sonnet-4-5", serve(lambda _: reply)).complete(HELLO)).usage

    counts = {"input_tokens": 1110, "output_tokens": 5, "cache_read_tokens": 1000, "cache_write_tokens": 100}
    assert usage == {"model": "m", **counts}


def test_what_vertex_signs_in_with_is_installed():
    importlib.import_module("google.auth.transport.requests")
    dependencies = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    assert any(each.startswith("google-auth") for each in dependencies)


def thinking_deepseek(call):
    if len(call["messages"]) == 2:
        reply = chat_reply(None, [tool_call("find", "{}")])
        reply["choices"][0]["message"]["reasoning_content"] = "I should look."
        return reply
    if call["messages"][2].get("reasoning_content") != "I should look.":
        return error(400, "The `reasoning_content` in the thinking mode must be passed back to the API.")
    return chat_reply("Found.")


def takes_no_reasoning_back(call):
    if len(call["messages"]) == 2:
        return thinking_deepseek(call)
    if "reasoning_content" in call["messages"][2]:
        return error(400, "'messages.2' : property 'reasoning_content' is unsupported")
    return chat_reply("Found.")


def thinking_claude(call):
    thought = {"type": "thinking", "thinking": "I should look.", "signature": "c2lnbmVk"}
    if len(call["messages"]) == 1:
        return claude(thought, {"type": "tool_use", "id": "toolu_1", "name": "find", "input": {}}, stop="tool_use")
    if call["messages"][1]["content"][0] != thought:
        return error(400, "Expected `thinking` or `redacted_thinking`, but found `tool_use`.")
    return claude({"type": "text", "text": "Found."})


def thinking_gemini(call):
    part = {"functionCall": {"name": "find", "args": {}}, "thoughtSignature": "c2lnbmVk"}
    if len(call["contents"]) > 1:
        if "c2lnbmVk" not in json.dumps(call["contents"][1]):
            return error(400, "Function call is missing a thought_signature.")
        part = {"text": "Found."}
    return gemini(candidates=[{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}])


def reasons_only_without_tools(call):
    if call.get("reasoning_effort") != "none":
        refusal = "Function tools with reasoning_effort are not supported for gpt-5.6 in /v1/chat/completions."
        return error(400, f"{refusal} To use function tools, use /v1/responses or set reasoning_effort to 'none'.")
    assert call["tools"] == [FIND | {"function": FIND["function"] | {"description": ""}}]
    return chat_reply(None, [tool_call("find", "{}")]) if len(call["messages"]) == 2 else chat_reply("Found.")


@pytest.mark.parametrize(
    ("name", "wire"),
    [
        ("deepseek/deepseek-reasoner", thinking_deepseek),
        ("openai/behind-a-gateway", takes_no_reasoning_back),
        ("anthropic/claude-sonnet-4-5", thinking_claude),
        ("gemini/gemini-3-pro-preview", thinking_gemini),
        ("openai/gpt-5.6", reasons_only_without_tools),
        ("azure/my-agent", reasons_only_without_tools),
    ],
)
def test_a_reasoning_model_gets_through_a_tool_round(api, serve, name, wire):
    model = serve(wire)
    add_prompt_eval(api, model, ["Where is it?"], tools=[FIND])
    api.ok("PUT", "/models/main", {"model": name, "api_base": model.url})

    [run] = api.runs(api.run())

    assert (run["error"], run["output"]) == (None, "Found.")
    assert any("reasoning_effort of none" in note for note in run["notes"]) == (wire is reasons_only_without_tools)
