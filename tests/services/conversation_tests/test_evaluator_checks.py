"""A check that is a stored evaluator."""

from tests.support.conversations import add_test, run_tests
from tests.support.stand_ins import echo


def results(api):
    report = api.get(f"/agents/agent/test-runs/{run_tests(api)['id']}")
    return {test["name"]: test["result"] for test in report["tests"]}


def test_rules_and_code_score_the_last_reply(api, serve):
    api.add_agent(serve(echo).url)
    code = serve(lambda case: {"passed": case["output"] == case["input"] == "Bye"})
    api.post("/evaluators", name="mine", kind="code", config={"url": code.url})
    api.post("/evaluators", name="right", kind="reference", config={"mode": "normalized"})
    for name, check in {
        "right": {"evaluator": "right", "expected": "bye"},
        "wrong": {"evaluator": "right", "expected": "hello"},
        "nothing expected": {"evaluator": "right"},
        "code": {"evaluator": "mine"},
    }.items():
        add_test(api, {"op": "evaluator", **check}, name=name, says=["Hello", "Bye"])

    assert results(api) == {"right": "passed", "wrong": "failed", "nothing expected": "unfinished", "code": "passed"}
    body = {"name": "x", "type": "simulated", "says": ["Hi"], "checks": [{"op": "evaluator", "evaluator": "absent"}]}
    assert api.refused(422, "POST", "/agents/agent/tests", body)["errors"][0]["field"] == "checks.0.evaluator"


def test_a_pass_no_longer_counts_once_the_evaluator_is_edited(api, serve):
    api.add_agent(serve(echo).url)
    api.post("/evaluators", name="right", kind="reference", config={"mode": "normalized"})
    add_test(api, {"op": "evaluator", "evaluator": "right", "expected": "HELLO"})
    assert results(api) == {"a test": "passed"}

    api.patch("/evaluators/right", config={"mode": "exact"})

    assert api.every("/agents/agent/tests")[0]["changed"]
    assert results(api) == {"a test": "failed"}
    assert not api.every("/agents/agent/tests")[0]["changed"]
