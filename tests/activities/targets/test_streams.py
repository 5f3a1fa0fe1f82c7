"""Endpoints that stream, answer in plain text or redirect."""

import asyncio
import json

import pytest
from aiohttp import web
from hypothesis import given, settings
from hypothesis import strategies as st

from activities.targets.streams import Received, read_answer
from tests.support.production import invoke
from tests.support.prompt_agents import NO_APOLOGY
from tests.support.relay import IMAGE, hosting

SSE, LINES, CHAT = "text/event-stream", "application/x-ndjson", "choices.0.delta.content"


def events(*each, ending="\n"):
    return "".join(f"data: {one if isinstance(one, str) else json.dumps(one)}{ending * 2}" for one in each)


def chunk(reason=None, **delta):
    return {"object": "chat.completion.chunk", "model": "m", "choices": [{"delta": delta, "finish_reason": reason}]}


def claude(reason):
    return [
        {"type": "message_start", "message": {"model": "m", "usage": {"input_tokens": 9, "output_tokens": 1}}},
        {"type": "content_block_delta", "delta": {"text": "Paris"}},
        {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": 2}},
        {"type": "message_stop"},
    ]


OPENAI = [chunk(content=""), chunk(content="Par"), chunk(content="is"), chunk("stop", content=None)]
OPENAI_USAGE = {"choices": [], "usage": {"prompt_tokens": 9, "completion_tokens": 2}}
RESPONSES = [
    {"type": "response.created", "response": {"model": "m", "usage": None}},
    {"type": "response.reasoning_summary_text.delta", "delta": "Let me think."},
    {"type": "response.output_text.delta", "delta": "Paris"},
    {"type": "response.completed", "response": {"usage": {"input_tokens": 9, "output_tokens": 2, "total_tokens": 11}}},
]
GEMINI_TEXT = "candidates.0.content.parts.0.text"
GEMINI = [
    {"candidates": [{"content": {"parts": [{"text": "Par"}]}}]},
    {"candidates": [{"content": {"parts": [{"text": "is"}]}, "finishReason": "STOP"}]},
]
VERCEL = [{"type": "start"}, {"type": "text-start"}, {"type": "text-delta", "delta": "Paris"}, {"type": "text-end"}]
AZURE = [{"object": "", "choices": [], "prompt_filter_results": []}, *OPENAI]


def read(kind, body, path, **more):
    body = body if isinstance(body, bytes) else body.encode()
    return read_answer(
        Received(200, body, kind, **more), None, None if path is None else path.split(".") if path else []
    )


@pytest.mark.parametrize(
    ("kind", "body", "path", "output"),
    [
        (SSE, events({"text": "Par"}, {"text": "is"}, "[DONE]"), "text", "Paris"),
        ("", events({"text": "Par"}, {"text": "is"}), "text", "Paris"),
        (SSE, '\ufeff: hi\r\n\r\nid: 1\r\ndata:{"text":\r\ndata: "Paris"}', "text", "Paris"),
        (SSE, events("It is", " ", "42") + "event: done\ndata: bye\n\n", "", "It is 42"),
        (SSE, events('"Par"', '"is"'), "", "Paris"),
        (SSE, events({"state": {"step": 1}}, {"state": {"step": 2}}), "state", {"step": 2}),
        (SSE, events({"output": "Par"}, {"output": "is"}, {"read": []}), None, "Paris"),
        (LINES, '{"response": "Par", "done": false}\n{"response": "is", "done": true}', "response", "Paris"),
        (SSE, events(*GEMINI), GEMINI_TEXT, "Paris"),
        (SSE, events(*VERCEL), "delta", "Paris"),
        (SSE, events(*AZURE), CHAT, "Paris"),
        (SSE, events("Paris") + "event: done\ndata: bye", "", "Paris"),
        ("text/plain", "Paris", "text", "Paris"),
        ("text/plain", "42", "text", "42"),
        ("text/plain", '{"text": "Paris"}', "text", "Paris"),
        ("text/html", "[urgent] Paris", "", "[urgent] Paris"),
        ("text/plain; charset=ISO-8859-1", "Orléans".encode("latin-1"), "", "Orléans"),
    ],
)
def test_the_answer_is_put_together(kind, body, path, output):
    answer = read(kind, body, path)
    assert (answer.failure, answer.output) == (None, output)


@pytest.mark.parametrize(
    ("sent", "path"),
    [([*OPENAI, OPENAI_USAGE, "[DONE]"], CHAT), (claude("end_turn"), "delta.text"), (RESPONSES, "delta")],
)
def test_a_providers_stream_gives_its_usage_too(sent, path):
    answer = read(SSE, events(*sent), path)
    assert (answer.output, answer.usage) == ("Paris", [{"model": "m", "input_tokens": 9, "output_tokens": 2}])


@pytest.mark.parametrize(
    ("kind", "body", "path", "code"),
    [
        (SSE, events({"text": "Par"}, {"error": "overloaded"}), "text", "error_reply"),
        (SSE, events("Par") + "event: error\ndata: overloaded\n\n", "", "error_reply"),
        (SSE, events(chunk(content="Par"), chunk("length"), "[DONE]"), CHAT, "cut_off"),
        (SSE, events(chunk(refusal="No."), chunk("stop"), "[DONE]"), CHAT, "refused"),
        (SSE, events(*claude("max_tokens")), "delta.text", "cut_off"),
        (SSE, events(*OPENAI[:2]), CHAT, "cut_off"),
        (SSE, events(*claude("end_turn")[:2]), "delta.text", "cut_off"),
        (SSE, events(*RESPONSES[:3]), "delta", "cut_off"),
        (SSE, events({"text": "Par"}) + 'data: {"te', "text", "cut_off"),
        (LINES, '{"response": "Par", "done": false}\n', "response", "cut_off"),
        (SSE, events(GEMINI[0]), GEMINI_TEXT, "cut_off"),
        (SSE, events(*VERCEL[:3]), "delta", "cut_off"),
        (SSE, events(*VERCEL, *VERCEL[1:3]), "delta", "cut_off"),
        (SSE, events(*AZURE[:3]), CHAT, "cut_off"),
        (SSE, events({"id": 1}, {"text": "Par", "finished": False}), "text", "cut_off"),
        (SSE, events("It is") + "data: Par", "", "cut_off"),
        (SSE, events({"token": "Par"}), "text", "malformed_reply"),
        (SSE, events({"text": "Par"}, {"text": "is"}), "", "malformed_reply"),
        (SSE, "", "", "malformed_reply"),
        (SSE, events({"text": "Par"}), None, "malformed_reply"),
        ("text/html", "<!doctype html><title>Sign in</title>", "", "malformed_reply"),
        ("text/plain", '{"text": "Par', "text", "malformed_reply"),
        ("text/plain", "", "text", "malformed_reply"),
        ("application/json", "Paris", "text", "malformed_reply"),
    ],
)
def test_what_is_no_whole_answer_is_an_error(kind, body, path, code):
    answer = read(kind, body, path)
    assert (answer.failure.code, answer.output) == (code, None)


@settings(max_examples=100)
@given(st.lists(st.text(), min_size=1), st.sampled_from(["\n", "\r\n", "\r"]))
def test_any_pieces_are_joined_as_they_were(pieces, ending):
    body = events(*(json.dumps({"text": piece}, ensure_ascii=False) for piece in pieces), ending=ending)
    assert read(SSE, body, "text").output == "".join(pieces)


def test_the_first_token_is_the_first_text_and_not_the_first_byte():
    parts = [events(each) for each in OPENAI]
    arrivals = [(len("".join(parts[:count])), count / 10) for count in range(1, 5)]
    assert read(SSE, "".join(parts), CHAT, arrivals=arrivals).time_to_first_token == 0.2


def streams(_):
    async def slowly():
        for each in (*OPENAI, "[DONE]"):
            yield events(each).encode()
            await asyncio.sleep(0.03)

    return web.Response(body=slowly(), content_type=SSE)


def test_a_streamed_run_has_its_time_to_first_token(api, serve):
    api.add_eval(serve(streams).url, [{"input": "?"}], [NO_APOLOGY], version={"target": {"output_path": CHAT}})

    experiment = api.run()

    [run] = api.runs(experiment)
    for each in (run, invoke(api, "?")):
        assert each["output"] == "Paris"
        assert 0 < each["time_to_first_token"] <= each["duration"]
    assert experiment["summary"]["p95_time_to_first_token"] == run["time_to_first_token"]


def test_streams_and_redirects_come_through_a_relay_as_they_do_directly(api, serve):
    moved = {"Location": "https://user:secret@agent.example.com/v2/ask?key=secret"}
    agent = serve(lambda said: streams(said) if said == "stream" else web.Response(status=308, headers=moved))
    version = {"image": IMAGE, "target": {"output_path": CHAT}}
    api.add_eval(None, [{"input": "stream"}, {"input": "moved"}], [NO_APOLOGY], version=version)

    with hosting(api, agent.url, shared=True):
        streamed, redirected = api.runs(api.run())

    assert (streamed["output"], streamed["time_to_first_token"] > 0) == ("Paris", True)
    assert "308, a redirect to https://agent.example.com/v2/ask." in redirected["error"]["message"]


def test_a_redirect_names_its_address_and_is_not_followed(api, serve):
    elsewhere = serve(lambda _: {"output": "Hi"})
    agent = serve(lambda _: web.Response(status=307, headers={"Location": f"{elsewhere.url}/?key=secret"}))
    api.add_eval(agent.url, [{"input": "?"}], [NO_APOLOGY])

    [run] = api.runs(api.run())

    assert (run["error"]["code"], elsewhere.calls) == ("http_error", [])
    assert f"a redirect to {elsewhere.url}/. " in run["error"]["message"]
