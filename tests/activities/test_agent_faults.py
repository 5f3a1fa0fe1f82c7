"""Whatever an agent does, each run says what happened and whose fault it was."""

import asyncio
import socket
import threading
import time
from collections import Counter

import pytest
from aiohttp import web

from tests.support.api import numbered
from tests.support.server import eventually
from tests.support.stand_ins import StandIns, after, echo


def raw(text, status=200, **headers):
    return lambda: web.Response(body=text.encode(), status=status, headers=headers)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        return taken.getsockname()[1]


BAD_REPLIES = {
    "server error": (raw("oops", 500), "http_error"),
    "bad gateway": (raw("oops", 502), "http_error"),
    "redirect": (raw("", 307, Location="/0"), "http_error"),
    "html": (raw("<html>"), "malformed_reply"),
    "empty": (raw(""), "malformed_reply"),
    "no output": (raw('{"answer": 1}'), "malformed_reply"),
    "a list": (raw("[1]"), "malformed_reply"),
    "bad usage": (raw('{"output": 1, "usage": [{"input_tokens": -1}]}'), "malformed_reply"),
    "too deep": (raw('{"output": ' + "[" * 5000 + "]" * 5000 + "}"), "malformed_reply"),
    "too large": (raw('{"output": "' + "x" * 11 * 2**20 + '"}'), "reply_too_large"),
}


def test_a_bad_reply_is_that_runs_error_and_is_not_retried(api, serve):
    agent = serve(lambda call: BAD_REPLIES[call["input"]][0]() if call["input"] in BAD_REPLIES else echo(call))
    api.add_eval(agent.url, [{"input": name, "expected": name} for name in [*BAD_REPLIES, "fine"]])

    *bad, fine = api.runs(api.run(pack_size=20))

    assert {run["input"]: (run["error"]["code"], run["error"]["fault"]) for run in bad} == {
        name: (code, "agent") for name, (_, code) in BAD_REPLIES.items()
    }
    assert fine["outcome"] == "passed"
    assert set(Counter(call["input"] for call in agent.calls).values()) == {1}


def test_strange_outputs_are_kept_exactly(api, serve):
    values = ["a\x00b", "\ud800", {"\udc00": "\x00"}, 2**100, 0, False, "", [], "x" * 5 * 2**20]
    agent = serve(lambda call: {"output": values[call["input"]]})
    api.add_eval(agent.url, [{"input": index, "expected": value} for index, value in enumerate(values)])

    runs = api.runs(api.run(pack_size=20))

    assert [repr(run["output"]) for run in runs] == [repr(value) for value in values]
    assert [run["outcome"] for run in runs] == ["passed"] * len(values)


def test_nan_becomes_null_and_the_run_says_so(api, serve):
    api.add_eval(serve(lambda _: raw('{"output": [NaN, 1e400, -Infinity, 1.5]}')()).url, numbered(1))

    [run] = api.runs(api.run())

    assert run["output"] == [None, None, None, 1.5]
    assert "NaN" in run["notes"][0]


def test_a_time_out_is_an_error_and_is_not_retried(api, serve):
    agent = serve(after(60))
    api.add_eval(agent.url, numbered(1), version={"target": {"timeout": 1}})

    [run] = api.runs(api.run())

    assert (run["error"]["code"], len(agent.calls)) == ("timeout", 1)


@pytest.mark.parametrize("status", [429, 503])
def test_a_refused_call_waits_as_told_and_the_wait_is_not_its_duration(api, serve, status):
    times, is_free = [], threading.Event()

    def busy_at_first(call):
        times.append(time.monotonic())
        return echo(call) if is_free.is_set() else raw("", status, **{"Retry-After": "2"})()

    api.add_eval(serve(busy_at_first).url, numbered(1))

    started = api.start()
    eventually(lambda: str(status) in (api.get(f"/experiments/{started}")["message"] or ""))
    is_free.set()
    experiment = api.wait(started)

    assert experiment["summary"]["items_passed"] == 1
    assert times[1] - times[0] >= 2
    assert experiment["summary"]["p95_duration"] < times[-1] - times[0]


def test_patience_runs_out_once_for_all_runs(api, serve):
    agent = serve(lambda _: raw("", 503)())
    api.add_eval(agent.url, numbered(60), version={"target": {"patience": 0.5}})

    runs = api.runs(api.run(concurrency=2))

    assert {run["error"]["code"] for run in runs} == {"unreachable"}
    assert len(agent.calls) < 80


def test_an_agent_that_is_busy_with_our_other_calls_is_not_given_up_on(api, serve):
    async def one_at_a_time(call):
        if agent.in_flight > 1:
            return raw("", 503)()
        await asyncio.sleep(5 if len(agent.calls) == 1 else 0)
        return echo(call)

    agent = serve(one_at_a_time)
    api.add_eval(agent.url, numbered(2), version={"target": {"patience": 3.5}})

    assert api.run(pack_size=2)["summary"]["items_passed"] == 2


def test_an_agent_that_comes_up_late_loses_nothing(api):
    port = free_port()
    api.add_eval(f"http://127.0.0.1:{port}/0", numbered(3))
    started = api.start()
    eventually(lambda: "cannot be reached" in (api.get(f"/experiments/{started}")["message"] or ""))

    stand_ins = StandIns(port, [echo])
    experiment = api.wait(started)
    stand_ins.close()

    assert experiment["summary"]["items_passed"] == 3


def test_an_image_can_move_without_becoming_a_new_version(api, serve):
    api.add_eval(f"http://127.0.0.1:{free_port()}", numbered(2), version={"image": "abc"})
    started = api.start()
    eventually(lambda: api.get(f"/experiments/{started}")["message"])

    moved = api.add_version(serve(echo).url, image="abc")

    assert (moved["version"], api.wait(started)["summary"]["items_passed"]) == (1, 2)


@pytest.mark.parametrize("status", [200, 500])
def test_results_are_never_filed_under_another_image(api, serve, status):
    reply = raw('{"output": 0, "image": "new"}', status)
    api.add_eval(serve(lambda _: reply()).url, numbered(1), version={"image": "old"})

    [run] = api.runs(api.run())

    assert (run["outcome"], run["error"]["code"], run["output"]) == ("error", "wrong_image", None)


def test_a_limit_of_requests_a_minute_is_shared_by_experiments(api, serve):
    times = []
    api.add_eval(serve(lambda call: times.append(time.monotonic()) or echo(call)).url, numbered(4))
    api.patch("/agents/agent", requests_per_minute=150)

    began = time.monotonic()
    for started in [api.start(pack_size=4), api.start(pack_size=4)]:
        assert api.wait(started)["summary"]["items_passed"] == 4

    # Eight calls 0.4 s apart. Had each experiment a limit to itself, they would span under half of that.
    assert times[-1] - began > 2.7
