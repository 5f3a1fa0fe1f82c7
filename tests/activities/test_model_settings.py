"""What an experiment says that it tried is what the model was sent."""

import json

import pytest

from shipworthy.cli.app import config_of
from shipworthy.errors import ShipworthyError
from tests.support.conversations import add_test, run_tests
from tests.support.judges import judge
from tests.support.prompt_agents import add_prompt_eval
from tests.support.stand_ins import chat_reply, echo, model_error, verdicts

NO_TEMPERATURE = "The model refuses params.temperature, so it was called without it."
NO_SCHEMA = "The model refuses an output schema, so it was asked for it in words."
UNKNOWN = {"models": {"main": "typo"}}


def refusing(option, reply):
    return lambda call: model_error(400, f"Unsupported parameter: '{option}'") if option in call else reply


def test_a_refused_param_is_not_reported_as_used(api, serve):
    model = serve(refusing("temperature", chat_reply("Hello.")))
    add_prompt_eval(api, model, ["Hi", "Hey"], config={"params": {"temperature": 1, "seed": 1}})
    add_test(api, says=["One", "Two"])

    plain, tried = api.run(), api.run(override={"params": {"temperature": 0, "seed": 2}})

    assert tried["summary"]["override_use"] == {"params.temperature": "unused", "params.seed": "used"}
    assert plain["summary"]["refused_settings"] == ["params.temperature"]
    for experiment in (plain, tried, run_tests(api)):
        assert experiment["warnings"] == [NO_TEMPERATURE]
        assert {tuple(run["notes"]) for run in api.runs(experiment)} == {(NO_TEMPERATURE,)}


def test_a_refused_output_schema_is_asked_for_in_words(api, serve):
    schema = {"type": "object", "required": ["city"]}
    model = serve(refusing("response_format", chat_reply('{"city": "Oslo"}')))
    add_prompt_eval(api, model, ["Hi"], capabilities=[{"name": "answer", "output_schema": schema}])

    experiment = api.run()

    [run] = api.runs(experiment)
    refused, answered = (call["messages"][0]["content"] for call in model.calls)
    assert refused == "Be brief."
    assert answered.startswith("Be brief.")
    assert answered.endswith(json.dumps(schema))
    assert (run["output"], run["notes"], experiment["warnings"]) == ({"city": "Oslo"}, [NO_SCHEMA], [NO_SCHEMA])


def test_a_judge_that_refuses_the_format_says_so(api, serve):
    api.add_model(serve(refusing("response_format", verdicts(good=True))).url)
    api.add_eval(serve(echo).url, [{"input": 1}], [judge()])

    [run] = api.runs(api.run())

    assert run["outcome"] == "passed"
    assert "refuses a response format" in run["scores"]["good"]["reason"]


def test_an_unregistered_model_starts_nothing(api, serve):
    add_prompt_eval(api, serve(echo), ["Hi"])
    add_test(api)

    for path, body in [
        ("/evals/answers/experiments", {"override": UNKNOWN}),
        ("/agents/agent/test-runs", {"override": UNKNOWN}),
        ("/schedules", {"name": "nightly", "eval": "answers", "cron": "0 3 * * *", "options": {"override": UNKNOWN}}),
    ]:
        problem = api.refused(422, "POST", path, body)
        assert problem["errors"][0]["field"] == "override.models.main"
        assert "'typo'" in problem["detail"]
    assert api.every("/evals/answers/experiments") == []


def test_an_unregistered_model_never_goes_live(api, serve):
    model = serve(echo)
    add_prompt_eval(api, model, ["Hi"])
    api.patch("/agents/agent/draft", config=UNKNOWN)
    own = {"name": "own", "model": "openai/own", "api_base": model.url}
    agent = {"name": "agent", "target": {"kind": "prompt", "model": "own"}}
    of_branch = api.post("/apply", origin="shipworthy.yaml", branch="idea", models=[own], agent=agent)["version"]

    assert "'typo'" in api.refused(422, "POST", "/agents/agent/publish", {})["detail"]
    assert "'own'" in api.refused(422, "POST", f"/agents/agent/versions/{of_branch['version']}/promote")["detail"]
    assert api.get("/agents/agent")["live"] == 1


def test_a_key_that_is_set_twice_is_refused():
    assert config_of(["params.k=1", "prompts.k=2"]) == {"params": {"k": 1}, "prompts": {"k": "2"}}
    with pytest.raises(ShipworthyError, match=r"--set params\.k is given twice"):
        config_of(["params.k=1", "params.top=3", " params.k=2"])
