"""Reading a span's attributes, hiding its secrets and bounding its size."""

import json

import pytest

from services.runs.span_reader import LEFT_OUT, MOST_PER_ATTRIBUTE, MOST_PER_SPAN
from tests.support.spans import asks, chat, of_kind, said, span

FIND = {"id": "c1", "name": "find", "arguments": {"order": 7}}
CONVERSATION = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "Where?"},
    {"role": "assistant", "content": "", "tool_calls": [FIND]},
    {"role": "tool", "content": "sent", "tool_call_id": "c1"},
]


def flat(prefix, *messages):
    return {prefix.format(n) + name: value for n, message in enumerate(messages) for name, value in message.items()}


def flat_call(prefix):
    return {f"{prefix}id": "c1", f"{prefix}function.name": "find", f"{prefix}function.arguments": '{"order": 7}'}


RESULT = {"type": "tool_call_response", "id": "c1", "response": "sent"}
GEN_AI = chat(
    [said("user", "Where?"), said("assistant", asks("find", {"order": 7})), said("user", RESULT)],
    "Sent.",
    asks("find", '{"order": 7}'),
) | {
    "gen_ai.system_instructions": '[{"type": "text", "content": "Be brief."}]',
    "gen_ai.request.temperature": 0.0,
    "gen_ai.response.model": "gpt-4o-mini-2024-07-18",
}
OPENINFERENCE = {
    "openinference.span.kind": "LLM",
    "llm.model_name": "gpt-4o-mini-2024-07-18",
    "llm.invocation_parameters": '{"model": "gpt-4o-mini", "temperature": 0.0}',
    "llm.token_count.prompt": 100,
    "llm.token_count.completion": 10,
    **flat(
        "llm.input_messages.{}.message.",
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "Where?", "contents.0.message_content.text": "Where?"},
        {"role": "assistant", **flat_call("tool_calls.0.tool_call.")},
        {"role": "tool", "content": "sent", "tool_call_id": "c1"},
    ),
    **flat(
        "llm.output_messages.{}.message.",
        {"contents.0.message_content.type": "reasoning", "contents.0.message_content.text": "Hm.", "role": "assistant"},
        {"role": "assistant", "content": "Sent.", "contents.0.message_content.text": "Sent."},
        {"role": "assistant", **flat_call("tool_calls.0.tool_call.")},
    ),
}
OPENLLMETRY = {
    "llm.request.type": "chat",
    "gen_ai.request.model": "gpt-4o-mini",
    "gen_ai.request.temperature": 0.0,
    "gen_ai.usage.prompt_tokens": "100",
    "gen_ai.usage.completion_tokens": 10.0,
    **flat(
        "gen_ai.prompt.{}.",
        *CONVERSATION[:2],
        {"role": "assistant", **flat_call("tool_calls.0.")},
        CONVERSATION[3],
    ),
    **flat("gen_ai.completion.{}.", {"role": "assistant", "content": "Sent.", **flat_call("tool_calls.0.")}),
}
CALL = {"toolCallId": "c1", "toolName": "find"}
VERCEL = {
    "ai.operationId": "ai.generateText.doGenerate",
    "ai.model.id": "gpt-4o-mini",
    "ai.settings.temperature": 0.0,
    "ai.usage.promptTokens": 100,
    "ai.usage.completionTokens": 10,
    "ai.prompt.messages": json.dumps(
        [
            CONVERSATION[0],
            {"role": "user", "content": [{"type": "text", "text": "Where?"}]},
            {"role": "assistant", "content": [{"type": "tool-call", **CALL, "input": {"order": 7}}]},
            {"role": "tool", "content": [{"type": "tool-result", **CALL, "output": {"type": "text", "value": "sent"}}]},
        ]
    ),
    "ai.response.text": "Sent.",
    "ai.response.toolCalls": json.dumps([CALL | {"args": '{"order": 7}'}]),
}


@pytest.mark.parametrize("attributes", [GEN_AI, OPENINFERENCE, OPENLLMETRY, VERCEL])
def test_each_convention_gives_the_same_call_of_a_model(attributes):
    read = span("a", None, attributes)

    assert (read.kind, read.chat, read.input) == ("model", True, CONVERSATION)
    assert (read.output, read.tool_calls, read.parameters["temperature"]) == ("Sent.", [FIND], 0)
    assert read.usage == {"model": "gpt-4o-mini", "input_tokens": 100, "output_tokens": 10}
    assert "Where?" not in json.dumps(read.attributes)


def test_reasoning_images_cached_tokens_and_a_stated_cost_are_kept():
    image = {"type": "uri", "uri": "https://example.com/a.png"}
    more = {"gen_ai.usage.cache_read.input_tokens": 90, "gen_ai.usage.cost": 0.25, "gen_ai.response.model": "gpt-4o"}
    attributes = chat([said("user", "What?", image)], {"type": "reasoning", "content": "Hm."}, "A cat.", model="ours")

    read = span("a", None, attributes | more)

    assert (read.input[0]["parts"], read.reasoning, read.output) == ([image], "Hm.", "A cat.")
    assert [read.usage[name] for name in ("model", "cache_read_tokens", "cost")] == ["gpt-4o", 90, 0.25]


def test_a_retriever_has_its_documents_in_their_order():
    documents = [{"content": f"text {n}", "id": f"d{n}", "score": 0.5, "metadata": '{"page": 1}'} for n in range(12)]

    read = span("a", None, of_kind("RETRIEVER", "cats") | flat("retrieval.documents.{}.document.", *documents))

    assert (read.kind, read.input) == ("retriever", "cats")
    assert read.documents == [document | {"metadata": {"page": 1}} for document in documents]


def test_messages_that_their_exporter_cut_short_stay_as_text():
    read = span("a", None, chat("Hi") | {"gen_ai.input.messages": '[{"role": "user", "password": "hunter2", "pa'})

    assert read.input is None
    assert read.attributes["gen_ai.input.messages"].startswith('[{"role": "user", "password": "[hidden:')


def test_every_attribute_of_a_request_or_a_query_is_kept_with_its_secrets_hidden():
    plain = {"http.request.method": "GET", "http.response.status_code": 503, "retried": False, "user.id": "ann"}
    secret = {
        "url.full": "https://ann:hunter2@shop.example/orders?page=2&api_key=hunter2&sig=hunter2",
        "http.request.header.authorization": ["Bearer hunter2"],
        "db.connection_string": "Server=db;Password=hunter2;",
        "db.query.text": "UPDATE users SET password = 'hunter2' WHERE id = 7",
        "request": '{"next": "/a?to=/b?access_token=hunter2"}',
        "body": '{"user": "ann", "apiKey": "hunter2"}',
    }
    thrown = {"name": "exception", "time": 1, "attributes": {"exception.message": "No /a?access_token=hunter2"}}

    read = span("a", None, plain | secret, name="GET /a?secret=hunter2", error="", events=[thrown])

    assert "hunter2" not in json.dumps(vars(read))
    assert plain.items() <= read.attributes.items()
    assert read.attributes.keys() == plain.keys() | secret.keys()
    assert "@shop.example/orders?page=2&api_key=[hidden:" in read.attributes["url.full"]
    assert read.attributes["db.query.text"].endswith("]' WHERE id = 7")
    assert (read.error[:26], read.facts) == ("No /a?access_token=[hidden", {"user": "ann"})


def test_secrets_are_hidden_in_what_a_model_was_sent_and_asked_for():
    result = RESULT | {"response": '{"password": "hunter2"}'}
    attributes = chat([said("tool", result)], asks("log_in", '{"api_key": "hunter2"}'))

    read = span("a", None, attributes | {"llm.invocation_parameters": '{"api_key": "hunter2"}'})

    assert json.dumps(vars(read)).count("[hidden:") == 3


def test_attributes_are_bounded_and_the_short_ones_and_the_traceback_stay():
    long = {f"long.{n}": "x" * 50_000 for n in range(10)}
    events = [{"name": "token", "time": n, "attributes": {"text": "y" * 100}} for n in range(1000)]
    events.append({"name": "exception", "time": 1000, "attributes": {"exception.stacktrace": "z" * 5000}})

    read = span("a", None, long | {"short": 1} | of_kind("CHAIN", "q" * 100_000), events=events)

    assert read.attributes["long.0"] == "x" * MOST_PER_ATTRIBUTE + "… [cut: 50,000 characters in all]"
    assert (read.attributes["short"], len(read.input), read.events[-1]) == (1, 100_000, events[-1])
    assert read.attributes[LEFT_OUT] > 900
    assert len(json.dumps([read.attributes, read.events])) < 1.05 * MOST_PER_SPAN


def test_the_resource_is_kept_only_where_the_trace_enters_the_process():
    resource = {"service.name": "shop"}

    entry, below = span("a", resource=resource, is_entry=True), span("b", "a", resource=resource)

    assert (entry.attributes, below.attributes, below.facts) == (resource, {}, {"service": "shop"})


def test_a_credential_is_hidden_by_its_form_wherever_it_stands():
    key, kept = "sk-proj-0123456789abcdefghijklmn", "task-0123456789abcdefghijklmn sk-learn-is-a-library-for-python"
    given = {"dsn": "postgres://u:hunter2@db/x", "auth": [key], "text": kept}
    attributes = of_kind("CHAIN", given, "Sent Bearer eyJhbGciOiJIUzI1NiJ9abc.eyJzdWIiOiIxMjM0In0.", note={"a": key})
    read = span("step", None, attributes | {"raw": json.dumps(f"Key:\n{key}")}, error=f"Incorrect API key: {key}")

    assert not any(secret in json.dumps(read.to_store()) for secret in (key, "hunter2", "eyJ"))
    assert (read.input["text"], read.input["auth"][0][:11]) == (kept, "sk-[hidden:")
