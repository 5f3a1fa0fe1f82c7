"""The AI judge, through litellm, against a stand-in model."""

import json

import pytest
from aiohttp import web

from tests.support.api import EXACT, numbered
from tests.support.judges import JUDGE
from tests.support.stand_ins import chat_reply, echo, model_error, verdicts


def material(call):
    return json.loads(call["messages"][-1]["content"])


def test_one_call_grades_all_criteria_and_its_cost_is_counted_apart(api, serve):
    model = serve(lambda call: verdicts(kind=True, brief=material(call)["output"] == 0))
    api.add_model(model.url, api_key="sk-judge", input_price=1, output_price=10)
    api.add_eval(serve(echo).url, numbered(2), [JUDGE])

    experiment = api.run()

    summary = experiment["summary"]
    assert [run["outcome"] for run in api.runs(experiment)] == ["passed", "failed"]
    assert [call["temperature"] for call in model.calls] == [0, 0]
    assert model.headers[0]["Authorization"] == "Bearer sk-judge"
    assert (summary["judge_tokens"], summary["judge_cost"]) == (220, pytest.approx(0.0004))
    assert (summary["input_tokens"], summary["cost"]) == (None, None)


@pytest.mark.parametrize(
    ("reply", "cause", "calls"),
    [
        (lambda: chat_reply("Looks good to me!"), "no verdict", 1),
        (lambda: model_error(500, "overloaded"), "overloaded", 3),
        (lambda: model_error(401, "bad key sk-judge"), "bad key [hidden]", 1),
    ],
)
def test_a_broken_judge_is_never_a_pass(api, serve, reply, cause, calls):
    model = serve(lambda _: reply())
    api.add_model(model.url, api_key="sk-judge")
    api.add_eval(serve(echo).url, numbered(1), [EXACT, JUDGE])

    experiment = api.run()

    [run] = api.runs(experiment)
    assert (run["outcome"], run["scores"]["kind"]["passed"], len(model.calls)) == ("incomplete", None, calls)
    assert cause in run["scores"]["kind"]["reason"]
    assert (experiment["summary"]["items_passed"], experiment["summary"]["faults"]["judge"]) == (0, 1)


def test_a_rate_limited_judge_is_waited_for(api, serve):
    model = serve(lambda _: model_error(429, "slow down") if len(model.calls) < 5 else verdicts(kind=True, brief=True))
    api.add_model(model.url)
    api.add_eval(serve(echo).url, numbered(1), [JUDGE])

    assert api.run()["summary"]["items_passed"] == 1


@pytest.mark.parametrize("name", ["openai/stand-in", "openai/o3"])
def test_a_model_that_refuses_temperature_is_called_without_it(api, serve, name):
    def picky(call):
        return (
            model_error(400, "Unsupported value: 'temperature'")
            if "temperature" in call
            else verdicts(kind=True, brief=True)
        )

    api.add_model(serve(picky).url, model=name)
    api.add_eval(serve(echo).url, numbered(1), [JUDGE])

    [run] = api.runs(api.run())

    assert run["outcome"] == "passed"
    assert "temperature" in run["scores"]["kind"]["reason"]


def test_a_judge_that_reports_no_usage_has_an_unknown_cost(api, serve):
    reply = {key: value for key, value in verdicts(kind=True, brief=True).items() if key != "usage"}
    api.add_model(serve(lambda _: reply).url, input_price=1, output_price=1)
    api.add_eval(serve(echo).url, numbered(1), [JUDGE])

    assert api.run()["summary"]["judge_cost"] is None


def test_secrets_reach_neither_the_database_nor_logs_nor_temporal_nor_replies(server, api, serve):
    model = serve(lambda _: model_error(401, "unknown key sk-model-5ecret"))
    agent = serve(lambda call: echo(call) if call["input"] else web.Response(status=403, text="hdr-5ecret is wrong"))
    api.add_model(model.url, api_key="sk-model-5ecret")
    items = [{"input": "content-of-a-user"}, {"input": ""}]
    api.add_eval(agent.url, items, [JUDGE], version={"target": {"headers": {"Authorization": "Bearer hdr-5ecret"}}})

    experiment = api.run()

    tables = [name for (name,) in server.sql("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")]
    stored = str([server.sql(f"SELECT 1 FROM {name} t WHERE strpos(t::text, '5ecret') > 0") for name in tables])
    replies = str([api.get("/models"), api.get("/agents/agent/versions"), experiment, api.runs(experiment)])
    workflows = [experiment["id"], *server.children_of(experiment["id"])]
    histories = b"".join(event.SerializeToString() for each in workflows for event in server.history(each).events)
    assert (len(model.calls), agent.headers[0]["Authorization"], len(workflows)) == (1, "Bearer hdr-5ecret", 3)
    assert "1" not in stored
    assert "5ecret" not in replies + server.logs()
    assert b"5ecret" not in histories
    assert b"content-of-a-user" not in histories
