"""A registered model is pointed elsewhere while experiments run, and another worker takes them over."""

import signal

from tests.support.api import numbered
from tests.support.conversations import add_test, start_tests
from tests.support.judges import judge
from tests.support.server import eventually
from tests.support.stand_ins import after, echo, verdicts

ITEMS = 20


def approve(call):
    asked = call.get("response_format", {}).get("json_schema", {}).get("schema", {}).get("required", ())
    return verdicts(**dict.fromkeys(asked, True))


def add_work(api, agent):
    """The model `judge` as an eval's judge, as a prompt agent, and as the judge of tests."""
    api.add_eval(agent.url, numbered(ITEMS), [judge()])
    api.post("/agents", name="prompted")
    api.post("/agents/prompted/versions", target={"kind": "prompt", "model": "judge"})
    api.post("/evaluators", name="any", kind="assertion", config={"checks": [{"name": "any", "op": "exists"}]})
    api.post("/evals", name="prompted", agent="prompted", dataset="cases", evaluators=["any"])
    for number in range(ITEMS):
        add_test(api, {"op": "ai_judge", "model": "judge", "rubric": "It is good."}, name=f"test {number}")


def test_no_experiment_mixes_two_models(server, api, serve):
    first, second = serve(after(1, approve)), serve(approve)
    api.add_model(first.url)
    add_work(api, serve(echo))
    started = [api.start(name, concurrency=1) for name in ("answers", "prompted")]
    started.append(start_tests(api, concurrency=1))
    eventually(lambda: all(api.get(f"/experiments/{each}")["summary"]["finished"] for each in started), 120)

    api.put("/models/judge", model="openai/another", api_base=second.url)
    server.kill("model-1", signal.SIGTERM)

    judged, prompted, tested = (api.runs(api.wait(each)) for each in started)

    assert second.calls == []
    assert {(run["error"]["code"], run["error"]["fault"]) for run in prompted if run["outcome"] != "passed"} == {
        ("model_changed", "platform")
    }
    for runs in (judged, tested):
        scores = [score for run in runs if run["outcome"] != "passed" for score in run["scores"].values()]
        assert {(score["passed"], score["reason"]) for score in scores} == {
            (None, "The model judge was pointed elsewhere after the experiment began.")
        }
