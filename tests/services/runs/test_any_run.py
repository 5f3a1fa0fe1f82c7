"""A run's id opens it, with its scores, tool calls, holds and spans, whether it is an experiment's or production's."""

import asyncio
import json

import psycopg
from sqlalchemy.ext.asyncio import create_async_engine

from scoring.scores import Score
from services.core.database import Session
from services.runs import scores
from services.runs.scores import Giver, RunScore
from tests.support.api import numbered
from tests.support.conversations import (
    TOOLS,
    add_test,
    pending_hold,
    reserves_and_pays,
    run_tests,
    says,
    start_tests,
    tool_agent,
)
from tests.support.server import eventually
from tests.support.stand_ins import echo
from tests.support.traces import CHAIN, export, json_span

AWKWARD = 'NUL \x00, half \ud83d, "quotes" and \\'


async def store(url, given):
    engine = create_async_engine("postgresql+psycopg://", async_creator=lambda: psycopg.AsyncConnection.connect(url))
    async with Session(engine) as db:
        await scores.store(db, given)
        await db.commit()
    await engine.dispose()


def give_trace(api, agent, call=0):
    """Exports a span under the trace context of one of the agent's calls."""
    export(api, json_span(1, 9, CHAIN, traceState=agent.headers[call]["tracestate"]))


def test_an_experiments_run_is_read_by_its_id(api, serve, server):
    grader = serve(lambda _: {"passed": False, "value": 0.5, "reason": "Too far."})
    code = {"name": "graded", "kind": "code", "config": {"url": grader.url}}
    api.add_eval((agent := serve(echo)).url, numbered(2), [code])
    experiment = api.run()
    listed = api.runs(experiment)[1]

    own = {"experiment": experiment["id"], "agent": "agent", "version": 1, "capability": "answer", "holds": []}
    assert api.get(f"/runs/{listed['id']}") == listed | own | {"status": "completed"}
    assert listed["scores"]["graded"].items() >= {"reason": "Too far.", "value": 0.5, "source": "evaluator"}.items()
    api.refused(404, "GET", f"/runs/{experiment['id']}-run-3")
    server.new_environment().refused(404, "GET", f"/runs/{listed['id']}")

    own_call = [call["context"]["run_id"] for call in agent.calls].index(listed["id"])
    give_trace(api, agent, 1 - own_call)
    give_trace(server.new_environment(), agent, own_call)
    assert api.every(f"/runs/{listed['id']}/spans") == []
    give_trace(api, agent, own_call)
    assert [span["input"] for span in api.every(f"/runs/{listed['id']}/spans")] == [{"question": "Why?"}]


def test_a_live_tests_run_shows_its_calls_and_holds_while_it_goes_on(api, serve):
    api.add_agent(tool_agent(serve, reserves_and_pays).url, tools=TOOLS)
    add_test(api, says("real pay"), type="live")
    start_tests(api)
    hold = pending_hold(api)

    waiting = api.get(f"/runs/{hold['run_id']}", wait=60)
    assert (waiting["status"], waiting["outcome"]) == ("waiting", None)
    assert [call["name"] for call in waiting["tool_calls"]] == ["reserve"]

    api.post(f"/holds/{hold['id']}/decide", decision="approve")
    done = eventually(lambda: (run := api.get(f"/runs/{hold['run_id']}"))["status"] == "completed" and run, 120)
    assert (done["outcome"], [each["decision"] for each in done["holds"]]) == ("passed", ["approve"])
    assert "sk-live-2" not in json.dumps(done)


def test_a_builder_gets_only_the_outcome_of_a_held_out_tests_run_and_removal_erases_its_trace(api, serve):
    api.add_agent((agent := serve(lambda _: {"output": "a secret reply"})).url)
    test = add_test(api, says("secret"), held_out=True)
    [run] = api.runs(run_tests(api))
    give_trace(api, agent)
    builder = api.as_role("builder")

    shown = builder.get(f"/runs/{run['id']}")
    assert (shown["outcome"], shown["sealed"], shown["scores"], shown["output"]) == ("passed", True, {}, None)
    assert (len(api.every(f"/runs/{run['id']}/spans")), builder.every(f"/runs/{run['id']}/spans")) == (1, [])

    api.delete(f"/agents/agent/tests/{test}")
    [score] = api.get(f"/runs/{run['id']}")["scores"].values()
    assert (score["passed"], score["reason"]) == (True, "The test was removed.")
    give_trace(api, agent)
    assert api.every(f"/runs/{run['id']}/spans") == []


def test_a_production_run_shows_each_givers_score_with_any_text(api, server):
    [run] = api.post("/runs", runs=[{"id": "1", "agent": "agent", "input": 1, "output": 2}])["ids"]
    assert api.get(f"/runs/{run}")["scores"] == {}
    given = [
        RunScore(run, Giver("person", account_id=1), Score("good", False, "No.")),
        RunScore(run, Giver("evaluator", "tone", 1), Score("good", True, "Yes.")),
        RunScore(run, Giver("end_user"), Score(AWKWARD, None, AWKWARD, value=0.1, label=AWKWARD)),
    ]
    asyncio.run(store(server.info()["database_url"], given))

    plain = {"evaluator": None, "broke": False, "value": None, "label": None, "other_run": None}
    assert (
        api.get(f"/runs/{run}")["scores"]
        == api.every("/runs")[0]["scores"]
        == {
            "good": plain | {"source": "evaluator", "evaluator": "tone", "passed": True, "reason": "Yes."},
            "good#2": plain | {"source": "person", "passed": False, "reason": "No."},
            AWKWARD: plain | {"source": "end_user", "passed": None, "reason": AWKWARD, "value": 0.1, "label": AWKWARD},
        }
    )
