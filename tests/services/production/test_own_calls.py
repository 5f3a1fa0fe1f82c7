"""A run is left out of production only for something that the server issued, which no end user can make up."""

import asyncio
import os
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import httpx
import pytest
from fastapi import FastAPI

import shipworthy
from services.production.runs import run_id_for
from services.runs.trace_context import GOOD_FOR
from shipworthy.hosting.agents import start_python
from shipworthy.hosting.processes import SECRET_HEADER, Place
from shipworthy.sdk import callers, tools
from tests.support.api import numbered
from tests.support.endpoints import plain, sync_fastapi, wsgi
from tests.support.production import invoke, report, run
from tests.support.server import eventually
from tests.support.stand_ins import echo
from tests.support.traces import INSTRUMENTED, LLM, export, json_span

MADE_UP = f"9999999999.{'0' * 32}"
UNDER_TEST = {"Shipworthy-Mode": "simulated"}


@pytest.fixture
def issued(api, serve):
    """The headers and the body of a call that the server made in an experiment."""
    api.add_eval((agent := serve(echo)).url, numbered(1))
    api.run()
    return agent.headers[0], agent.calls[0]


@pytest.fixture
def refund(monkeypatch):
    monkeypatch.setattr(tools, "_declared", {})
    return shipworthy.tool("refund")(lambda: "Refunded.")


@pytest.mark.parametrize("hosted", [wsgi, plain, sync_fastapi])
def test_an_end_user_who_sends_our_headers_is_still_reported(api, hosted):
    reporter = shipworthy.Reporter("agent", url=api.url, token=api.token)
    signatures = [{}, {"Shipworthy-Signature": MADE_UP}, {"Shipworthy-Signature": b"\xff" * 3000}]

    with hosted(reporter.watch(lambda: {"output": 1})) as port:
        for signature in signatures:
            headers = {"Shipworthy-Mode": "production", **signature}
            httpx.post(f"http://127.0.0.1:{port}/", json={}, headers=headers, trust_env=False).raise_for_status()

    assert reporter.flush(60)
    assert (len(api.every("/runs")), reporter.dropped) == (3, 0)


def test_a_body_that_claims_to_be_ours_counts_only_if_it_names_our_run(api, issued):
    reporter, (headers, body) = shipworthy.Reporter("agent", url=api.url, token=api.token), issued
    [reported] = report(api, run(input="earlier"))
    requests = {
        "our body": (body, None),
        "our headers": ({}, headers),
        "a made-up run": ({"context": {"run_id": "exp_0123456789ab-run-1", "eval": {"mode": "dataset"}}}, None),
        "a reported run": ({"context": {"run_id": reported}}, None),
        "rubbish": ({"context": {"run_id": "\0\ud800" * 9999}}, {"Shipworthy-Signature": 5}),
    }

    for name, request in requests.items():
        with shipworthy.serving(*request), reporter.run(name):
            pass

    assert reporter.flush(60)
    assert {each["input"] for each in api.every("/runs")} == {"earlier", "a made-up run", "a reported run", "rubbish"}


def test_what_we_issued_is_good_only_for_work_that_starts_around_our_call(api, issued):
    signature, invoked = issued[0]["Shipworthy-Signature"], invoke(api, 1)["id"]
    too_late = {"started_at": (datetime.now(UTC) + GOOD_FOR + timedelta(minutes=1)).isoformat()}
    extended = f"9{signature}"
    claims = [{"signature": signature}, {"context_run_id": invoked}, {"context_run_id": issued[1]["context"]["run_id"]}]

    timely = report(api, *(run(number, **claim) for number, claim in enumerate(claims)))
    late = [run(number, **claim, **too_late) for number, claim in enumerate([*claims, {"signature": extended}])]

    assert (timely, api.post("/runs", runs=late)["stored"]) == ([None] * 3, 4)


def test_the_id_of_an_invoked_run_cannot_be_worked_out_from_its_key(api, serve, server):
    api.add_agent(serve(echo).url)
    request = {"headers": {"Idempotency-Key": "order-7"}, "params": {"wait": 60}}
    first, again = (api.ok("POST", "/agents/agent/runs", {"input": 1}, **request)["id"] for _ in range(2))
    [(environment_id,)] = server.sql("SELECT environment_id FROM production_runs WHERE id = %s", first)
    guess = run_id_for(environment_id, "invoked", "agent", "order-7")

    assert first == again
    # The first release used the whole hash, so a run that it started is found by the same beginning.
    assert first[:20] == guess[:20]
    assert api.post("/runs", runs=[run(context_run_id=guess)])["stored"] == 1


def test_only_a_signed_trace_is_left_out(api, issued):
    ours = issued[0]["tracestate"]
    states = {"a": f"other=1, {ours}", "b": "shipworthy=run", "c": f"shipworthy={MADE_UP}", "d": f"x{ours}"}
    claims = {"e": {"shipworthy.run_id": "exp_0123456789ab-run-1"}, "f": {"shipworthy.hosted": "true"}}

    export(
        api,
        *(json_span(1, None, LLM, trace * 32, traceState=state) for trace, state in states.items()),
        *(json_span(1, None, LLM | claim, trace * 32, traceState="shipworthy=run") for trace, claim in claims.items()),
    )

    assert sorted(each["key"][0] for each in eventually(lambda: api.every("/runs"))) == list("bcdef")


HOSTED = (
    INSTRUMENTED.partition("@reporter")[0]
    + """
shipworthy.tool("unused")(lambda: None)

@reporter.watch
def agent(given: int):
    provider.get_tracer("t").start_span("chat", attributes={"gen_ai.operation.name": "chat"}).end()
    return {"sent": reporter.flush(60), "starlette": "starlette" in __import__("sys").modules}
"""
)


@pytest.mark.parametrize("caller", ["this server", "another server"])
def test_a_hosted_agent_adds_nothing_to_production_whichever_server_calls_it(api, server, project, caller):
    # A resource that is built by hand leaves the signature as the only mark.
    by_hand = 'TracerProvider(resource=__import__("opentelemetry.sdk.resources").sdk.resources.Resource({}))'
    code = HOSTED.replace("TracerProvider()", by_hand) if caller == "this server" else HOSTED
    (project.folder / "agent.py").write_text(code)
    environment = {name: value for name, value in project.env.items() if name != "VIRTUAL_ENV"}
    place = Place(project.folder, environment | {"URL": api.url, "TOKEN": api.token}, project.folder.parent / "log")
    host = start_python("agent.py:agent", place)
    try:
        host.ready()
        api.add_agent(host.url, target={"headers": {SECRET_HEADER: host.secret}})
        if caller == "this server":
            outputs = [invoke(api, 1)["output"] for _ in range(2)]
        else:
            headers = {SECRET_HEADER: host.secret, "Shipworthy-Signature": MADE_UP}
            body = {"capability": "answer", "input": 1}
            outputs = [httpx.post(host.url, json=body, headers=headers, trust_env=False).json()["output"] for _ in "12"]
    finally:
        host.stop()

    assert outputs == [{"sent": True, "starlette": False}] * 2
    assert api.every("/runs", source="reported") == []
    query = """
        SELECT content FROM trace_spans JOIN environments ON environments.id = environment_id
        WHERE name = %s AND trace_id NOT LIKE 'run%%'
    """
    assert ["at load" in content for (content,) in server.sql(query, api.get("/me")["environment"])] == [True]


def test_a_tool_is_refused_under_test_when_serving_got_a_body_without_a_context(refund):
    with shipworthy.serving({"question": "Why?"}, UNDER_TEST), pytest.raises(shipworthy.ShipworthyError):
        refund()
    with shipworthy.serving({}, UNDER_TEST), shipworthy.serving({}), pytest.raises(shipworthy.ShipworthyError):
        refund()
    with shipworthy.serving({}, {"Accept": "*/*"}):
        assert refund() == "Refunded."


def test_a_wsgi_app_runs_no_tool_under_test_whatever_it_calls_its_environ(refund):
    def like_falcon(env):
        return refund()

    def like_gunicorn(given):
        environ = dict(given)
        return (lambda anything: refund())(environ)

    for serve in (like_falcon, like_gunicorn):
        assert serve({}) == "Refunded."
        with pytest.raises(shipworthy.ShipworthyError, match="under test"):
            serve({"HTTP_SHIPWORTHY_MODE": "replay"})


def post(app, headers):
    async def send():
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://app") as client:
            return (await client.post("/", headers=headers)).json()

    return send()


def test_the_stack_is_not_searched_where_the_headers_are_known(refund, monkeypatch):
    monkeypatch.setattr(callers, "_search_stack", pytest.fail)
    app = FastAPI()
    app.post("/")(refund)

    assert asyncio.run(post(app, {})) == "Refunded."
    with shipworthy.serving({}, {}):
        assert refund() == "Refunded."


def test_a_second_app_in_the_process_runs_no_tool_under_test(refund):
    outer, inner = FastAPI(), FastAPI()
    inner.post("/")(refund)

    @outer.post("/")
    async def forward():
        return await post(inner, {})

    with pytest.raises(shipworthy.ShipworthyError, match="under test"):
        asyncio.run(post(outer, UNDER_TEST))


STRICT = """
import sys, shipworthy
refund = shipworthy.tool("refund")(lambda: "Refunded.")
shipworthy.Reporter("agent")
for headers in (None, {"Shipworthy-Mode": "replay"}, {}):
    try:
        with shipworthy.serving({}, headers):
            print(refund())
    except shipworthy.ShipworthyError:
        print("refused")
print("starlette" in sys.modules)
"""


def test_a_process_that_requires_serving_is_not_patched_and_runs_no_tool_without_it():
    environment = os.environ | {"SHIPWORTHY_REQUIRE_SERVING": "1"}
    printed = subprocess.check_output([sys.executable, "-c", STRICT], env=environment, text=True)
    assert printed.split() == ["refused", "refused", "Refunded.", "False"]
