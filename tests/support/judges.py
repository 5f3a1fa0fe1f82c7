"""A judge whose verdicts the tests choose."""

import json

from tests.support.stand_ins import echo, verdicts

CRITERIA = [{"name": "kind", "rubric": "It is kind."}, {"name": "brief", "rubric": "It is brief."}]
JUDGE = {"name": "tone", "kind": "ai_judge", "config": {"model": "judge", "criteria": CRITERIA}}


def material(call):
    return json.loads(call["messages"][-1]["content"])


def config(rubric="It is good.", name="good"):
    return {"model": "judge", "criteria": [{"name": name, "rubric": rubric}]}


def judge(rubric="It is good."):
    return {"name": "tone", "kind": "ai_judge", "config": config(rubric)}


def lenient_unless_strict(call):
    """Passes numbers below 8 or, under a rubric that says "strict", below 4."""
    strict = "strict" in call["messages"][0]["content"]
    return verdicts(good=material(call)["output"] < (4 if strict else 8))


def judged_eval(api, serve, count=10, behave=lenient_unless_strict, **settings):
    """The stand-in agent and model of an eval whose agent echoes the numbers below `count`."""
    agent, model = serve(echo), serve(behave)
    api.add_model(model.url, input_price=1, output_price=1)
    api.add_eval(agent.url, [{"input": number} for number in range(count)], [judge()], **settings)
    return agent, model


def mark_all(api, experiment, should_pass):
    for run in api.runs(experiment):
        api.put(
            "/marks", run=run["id"], score="good", right=run["scores"]["good"]["passed"] == should_pass(run["input"])
        )


def try_config(api, **request):
    started = api.post("/agreement/trials", evaluator="tone", **request)
    return api.get(f"/agreement/trials/{started['id']}", wait=600)


def approve(call):
    return verdicts(**dict.fromkeys(call["response_format"]["json_schema"]["schema"]["required"], True))


def run_judged_test(api, serve):
    """A held-out test with one judged check, and its test run."""
    api.add_model(serve(approve).url)
    api.add_agent(serve(lambda _: {"output": "Hello."}).url)
    check = {"op": "ai_judge", "model": "judge", "rubric": "A rubric to forget."}
    test = api.post("/agents/agent/tests", name="greets", type="simulated", says=["Hi"], checks=[check], held_out=True)
    return test, api.wait(api.post("/agents/agent/test-runs")["id"])
