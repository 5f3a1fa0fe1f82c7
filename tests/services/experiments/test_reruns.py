"""Re-score and retry pay for nothing twice."""

import asyncio

import httpx
import pytest
from aiohttp import web

from tests.support.api import EXACT
from tests.support.comparisons import by_model, compare, derive, judge, run, set_up
from tests.support.stand_ins import chat_reply, echo, verdicts

PASSES = by_model(base=lambda _: True)


def test_a_rescore_runs_only_the_changed_evaluator(api, serve):
    model = serve(lambda _: verdicts(tone=True, brief=True))
    api.add_model(model.url, input_price=1000, output_price=0)
    agent = set_up(
        api,
        serve,
        lambda call: PASSES(call) if call["input"] else web.Response(status=500),
        items=5,
        evaluators=[EXACT, judge(), judge("brief")],
        repeats=2,
    )
    source = run(api)
    api.refused(409, "POST", f"/experiments/{source['id']}/rescore")
    api.patch("/evaluators/brief", config=judge("brief", "It is very short.")["config"])
    model.calls.clear()
    model.behave = lambda _: verdicts(brief=False)

    rescored = derive(api, source, "rescore")

    assert (len(agent.calls), len(model.calls), rescored["source"]) == (10, 8, source["id"])
    assert rescored["spent"] == {"agent_calls": 0, "cost": pytest.approx(0.8)}
    scores = rescored["summary"]["scores"]
    assert (scores["tone"]["passed"], scores["brief"]["failed"], rescored["summary"]["outcomes"]["error"]) == (8, 8, 2)
    assert api.wait(source["id"])["summary"] == source["summary"]


def test_another_model_behind_the_judges_name_is_a_changed_evaluator(api, serve):
    model = serve(lambda _: verdicts(tone=True))
    api.add_model(model.url)
    set_up(api, serve, PASSES, items=2, evaluators=[judge()])
    baseline = run(api)
    api.put("/models/judge", model="openai/stricter", api_base=model.url)
    later = run(api)
    assert compare(api, later)["changed_evaluators"] == ["tone"]

    rescored = derive(api, baseline, "rescore")

    assert compare(api, later)["changed_evaluators"] == []
    assert rescored["summary"]["judge_tokens"] == baseline["summary"]["judge_tokens"]


def test_a_retry_redoes_what_was_spoiled_and_an_agents_failure_stands(api, serve):
    replies = {
        "crashes": lambda: web.Response(status=500),
        "wrong": lambda: {"output": "no"},
        "busy": lambda: web.Response(status=503),
        "stale": lambda: {"output": "stale", "image": "old"},
    }
    model = serve(lambda call: chat_reply("?") if "garbled" in str(call) else verdicts(tone=True))
    api.add_model(model.url)
    agent = serve(lambda call: replies[call["input"]]() if call["input"] in replies else echo(call))
    items = [{"input": name, "expected": name} for name in [*replies, "garbled", "fine"]]
    api.add_eval(agent.url, items, [EXACT, judge()], version={"image": "one", "target": {"patience": 0}})
    source = run(api)
    agent.behave, model.behave = echo, lambda _: verdicts(tone=True)
    agent.calls.clear()
    model.calls.clear()

    retried = derive(api, source, "retry")

    assert (sorted(call["input"] for call in agent.calls), len(model.calls)) == (["busy", "stale"], 3)
    assert [each["outcome"] for each in api.runs(retried)] == ["error", "failed", *["passed"] * 4]
    assert (retried["derived_by"], retried["spent"]["agent_calls"]) == ("retry", 2)
    assert "failure stands" in api.refused(409, "POST", f"/experiments/{retried['id']}/retry")["detail"]
    assert compare(api, run(api))["baseline"]["id"] == retried["id"]


def test_nothing_else_is_cached(api, serve):
    agent = set_up(api, serve, PASSES, items=3)
    run(api)
    agent.behave = lambda _: web.Response(status=500)

    assert run(api)["summary"]["outcomes"]["error"] == 3


def test_a_rescore_keeps_the_tool_calls(api, serve):
    async def looks_up(call):
        gateway = call["context"]["gateway"]
        options = {"headers": {"Authorization": f"Bearer {gateway['token']}"}, "trust_env": False}
        await asyncio.to_thread(
            httpx.post, f"{gateway['url']}/tools", json={"name": "look", "arguments": {}}, **options
        )
        return echo(call)

    set_up(api, serve, looks_up, [{"input": 1, "expected": 1, "tools": [{"name": "look", "result": "found"}]}])
    source = run(api)
    api.patch("/evaluators/right", config={"fields": "all", "mode": "number"})

    rescored = derive(api, source, "rescore")

    assert [call["name"] for call in api.runs(rescored)[0]["tool_calls"]] == ["look"]
