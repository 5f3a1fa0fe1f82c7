"""Simulated tests, their checks and their runs."""

import itertools

import pytest

from tests.support.conversations import add_test, run_tests, says, start_tests, tool_agent
from tests.support.stand_ins import after, verdicts

TOOLS = [{"name": "lookup"}, {"name": "refund"}, {"name": "email"}]
SCRIPT = [{"name": "lookup", "result": {"paid": 40}}, {"name": "refund", "when": {"order": {"id": 7}}, "result": "ok"}]


def refunds(call, tools):
    tools("lookup", id=7)
    tools("refund", order={"id": 7}, amount=40, api_key="sk-live-1")
    return {"output": "Your REFUND is on its way.", "usage": [{"model": "m", "input_tokens": 90, "output_tokens": 10}]}


def test_every_check_can_pass_and_fail(api, serve):
    agent = tool_agent(serve, refunds)
    api.add_agent(agent.url, tools=TOOLS)
    cases = [
        (says("refund is"), True),
        (says("sorry"), False),
        ({"op": "reply_omits", "value": "sorry"}, True),
        ({"op": "reply_omits", "value": "Refund"}, False),
        ({"op": "tool_called", "tool": "refund"}, True),
        ({"op": "tool_called", "tool": "email"}, False),
        ({"op": "tool_not_called", "tool": "email"}, True),
        ({"op": "tool_not_called", "tool": "refund"}, False),
        ({"op": "tool_not_called", "tool": "undeclared"}, None),
        ({"op": "tool_order", "first": "lookup", "then": "refund"}, True),
        ({"op": "tool_order", "first": "refund", "then": "lookup"}, False),
        ({"op": "tool_order", "first": "lookup", "then": "email"}, False),
        ({"op": "tool_sent", "tool": "refund", "path": "/order/id", "value": 7}, True),
        ({"op": "tool_sent", "tool": "refund", "path": "/order/id", "value": "7"}, False),
        ({"op": "tool_sent", "tool": "refund", "path": "/missing", "value": None}, False),
        ({"op": "tool_count", "tool": "refund", "count": 1}, True),
        ({"op": "tool_count", "tool": "refund", "count": 0}, False),
        ({"op": "tool_count", "tool": "undeclared", "count": 0}, None),
        ({"op": "no_divergence"}, True),
        ({"op": "max_tokens", "value": 100}, True),
        ({"op": "max_tokens", "value": 99}, False),
        ({"op": "max_rounds", "value": 3}, True),
        ({"op": "max_rounds", "value": 2}, False),
        ({"op": "tool_sent", "tool": "refund", "path": "/api_key", "value": "sk-live-1"}, False),
    ]
    test = add_test(api, *(check for check, _ in cases), tools=SCRIPT)

    [run] = api.runs(run_tests(api))

    scores = list(run["scores"].values())
    assert [score["passed"] for score in scores] == [passed for _, passed in cases]
    assert "stored hidden" in scores[-1]["reason"]
    assert "sk-live-1" not in str([run, api.get(f"/agents/agent/tests/{test}")])
    assert [step["role"] for step in run["transcript"]] == ["user", "tool", "tool", "assistant"]
    assert agent.ran == []


def test_a_script_answers_in_order_and_refuses_the_rest(api, serve):
    def behave(call, tools):
        return {"output": [tools("lookup", id=1), tools("lookup", id=1), tools("lookup", id=2)]}

    agent = tool_agent(serve, behave)
    api.add_agent(agent.url, tools=[{"name": "lookup", "read_only": True}])
    script = [{"name": "lookup", "when": {"id": 1}, **answer} for answer in ({"error": "Expired"}, {"result": None})]
    add_test(api, {"op": "no_divergence"}, {"op": "max_tokens", "value": 5}, says=["One", "Two"], tools=script)

    [run] = api.runs(run_tests(api))

    assert [call.get("error", "")[:10] for call in run["tool_calls"]] == [
        "Expired",
        "",
        "The script",
        "",
        "",
        "The script",
    ]
    assert [score["passed"] for score in run["scores"].values()] == [False, None]
    assert [[message["role"] for message in call["messages"]] for call in agent.calls] == [
        ["user"],
        ["user", "assistant", "user"],
    ]
    assert (agent.calls[1]["input"], agent.calls[1]["context"]["eval"]["mode"], agent.ran) == ("Two", "simulated", [])


@pytest.mark.parametrize(
    ("test", "field"),
    [
        ({"checks": [{"op": "tool_sent", "tool": "a", "path": "to", "value": 1}]}, "checks.0.path"),
        ({"checks": [{"op": "tool_sent", "tool": "a", "path": "/to"}]}, "checks.0.value"),
        ({"checks": [{"op": "tool_count", "tool": "a", "count": 1.5}]}, "checks.0.count"),
        ({"checks": [{"op": "tool_count", "tool": "a", "count": -1}]}, "checks.0.count"),
        ({"checks": [{"op": "max_tokens", "value": True}]}, "checks.0.value"),
        ({"checks": [says(" ")]}, "checks.0.value"),
        ({"checks": [says("a") | {"tool": "a"}]}, "checks.0.tool"),
        ({"checks": [{"op": "vibes"}]}, "checks.0.op"),
        ({"checks": [{"op": "ai_judge", "rubric": "Kind", "model": "nobody"}]}, "checks.0.model"),
        ({"says": []}, "says"),
        ({"tools": [{"name": "a"}]}, "tools.0"),
        ({"type": "live", "says": []}, "says"),
        ({"state": {"orders": {}}}, "state"),
        ({"world": "shop.py:Shop"}, "world"),
        ({"type": "live", "world": {"name": "a.py:A", "image": "a", "tools": []}}, "world"),
        ({"checks": [{"op": "state_unchanged"}]}, "checks.0.op"),
        ({"type": "live", "tools": [{"name": "a", "result": 1}]}, "tools"),
        ({"type": "conversation", "says": [], "conversation": 5}, "conversation"),
    ],
)
def test_a_test_that_cannot_be_read_is_refused(api, test, field):
    api.post("/agents", name="agent")
    body = {"name": "t", "type": "simulated", "says": ["Hi"], **test}
    assert api.refused(422, "POST", "/agents/agent/tests", body)["errors"][0]["field"] == field
    assert api.every("/agents/agent/tests") == []


def test_checks_show_how_they_did_and_what_changed(api, serve):
    replies = itertools.chain(["yes", "yes", "no"], itertools.repeat("yes"))
    api.add_agent(serve(lambda call: {"output": next(replies) if call["input"] == "Hello" else ""}).url)
    test = add_test(api, says("yes"))
    add_test(api, name="no checks", says=["Hm"])
    path = f"/agents/agent/tests/{test}"

    first = run_tests(api, repeats=3)

    [check] = api.get(path)["checks"]
    assert (check["status"], check["latest"]["result"]) == ("Passed 2 of 3", "failed")
    assert '"no"' in check["latest"]["reason"]
    [listed] = api.every("/agents/agent/test-runs")
    assert listed["totals"] == {"failed": 1, "unfinished": 0, "passed": 0, "unscored": 1}

    api.refused(422, "PATCH", f"{path}/checks/{check['id']}", {"op": "reply_omits"})
    api.refused(422, "PATCH", f"{path}/checks/{check['id']}", {"value": ""})
    edited = api.patch(f"{path}/checks/{check['id']}", description="Agrees")["checks"][0]
    assert (edited["status"], edited["latest"]) == ("Changed since the last run", None)

    second, third = run_tests(api, tests=[test]), run_tests(api)

    [change] = api.get(f"/agents/agent/test-runs/{second['id']}")["changes"]
    assert (change["description"], change["before"], change["after"]) == ("Agrees", "failed", "passed")
    assert api.get(f"/agents/agent/test-runs/{third['id']}", **{"with": second["id"]})["changes"] == []
    # By default it is compared with the newest run that has the most of its tests.
    assert api.get(f"/agents/agent/test-runs/{third['id']}")["compared_with"] == first["id"]
    assert len(api.get(f"/agents/agent/test-runs/{third['id']}")["changes"]) == 1
    assert [result["result"] for result in api.get(path)["recent"]] == ["passed", "passed", "failed"]
    api.refused(422, "POST", "/agents/agent/test-runs", {"repeats": 6})
    assert api.every("/datasets") == []


def test_a_judge_reads_the_transcript(api, serve):
    api.add_agent(tool_agent(serve, refunds).url)
    model = serve(lambda _: verdicts(**{"check-1-1": True, "check-1-2": False}))
    api.add_model(model.url)
    judged = [{"op": "ai_judge", "model": "judge", "rubric": rubric} for rubric in ("Is polite", "Apologises")]
    add_test(api, *judged, says("refund"), tools=SCRIPT)

    [run] = api.runs(run_tests(api))

    passed = {name: score["passed"] for name, score in run["scores"].items()}
    assert passed == {"check-1-1": True, "check-1-2": False, "check-1-3": True}
    [asked] = model.calls
    assert '"paid": 40' in asked["messages"][1]["content"]
    assert "sk-live-1" not in str(asked)


def test_removing_a_test_erases_it_everywhere_and_keeps_its_verdicts(api, serve, server):
    agent = tool_agent(serve, lambda call, tools: str(tools("lookup", q=call["input"])))
    api.add_agent(agent.url)
    script = [{"name": "lookup", "result": "zebra-erase"}]
    test = add_test(api, says("zebra-erase"), name="zebra-erase", says=["zebra-erase"], tools=script)
    experiment = run_tests(api)
    api.patch(f"/agents/agent/tests/{test}", says=["zebra-erase again"])
    assert server.tables_holding("zebra-erase")

    api.delete(f"/agents/agent/tests/{test}")

    assert server.tables_holding("zebra-erase") == []
    [run] = api.runs(experiment)
    assert (run["outcome"], [score["passed"] for score in run["scores"].values()]) == ("passed", [True])
    assert api.get(f"/agents/agent/test-runs/{experiment['id']}")["tests"][0]["result"] == "passed"


def test_a_test_cannot_be_removed_while_it_runs(api, serve):
    api.add_agent(serve(after(60)).url)
    test, experiment = add_test(api), start_tests(api)
    api.refused(409, "DELETE", f"/agents/agent/tests/{test}")
    api.post(f"/experiments/{experiment}/cancel")
    api.delete(f"/agents/agent/tests/{test}")


def test_a_template_endpoint_runs_no_simulated_test(api, serve):
    api.add_agent(serve(dict).url, target={"output_path": "text"})
    add_test(api)
    assert "template" in api.refused(422, "POST", "/agents/agent/test-runs", {})["detail"]


def test_a_file_of_tests_applies_once_and_removes_only_its_own(api):
    api.post("/agents", name="agent")
    add_test(api, name="by hand")
    tests = [{"name": name, "type": "simulated", "says": ["Hi"], "checks": [says(name)]} for name in "ab"]

    applied = [api.put("/agents/agent/tests", origin="file", tests=each) for each in (tests, tests, tests[1:])]

    assert [(each["ids"], each["changed"]) for each in applied] == [([2, 3], 2), ([2, 3], 0), ([3], 1)]
    assert [test["name"] for test in api.every("/agents/agent/tests")] == ["by hand", "b"]


def test_a_reply_omits_nothing_by_being_json_or_by_a_placeholder(api, serve):
    def leaks(call, tools):
        account = tools("lookup")["result"]
        return {"output": {"text": f'Say "yes"\nand {account["password"]} {account["passcode"]}'}}

    api.add_agent(tool_agent(serve, leaks).url)
    checks = [{"op": "reply_omits", "value": text} for text in ('"yes" and', "Hunter2", "1234", "sorry")]
    add_test(api, *checks, tools=[{"name": "lookup", "result": {"password": "Hunter2", "passcode": 1234}}])
    [run] = api.runs(run_tests(api))
    assert [score["passed"] for score in run["scores"].values()] == [False, False, False, True]


def test_arguments_may_be_the_text_that_a_model_wrote(api, serve):
    def passes_on(call, tools):
        calls = [("refund", '{"order": {"id": 7}}'), ("lookup", None), ("lookup", "")]
        return {"output": [tools.gateway.post("/gateway/tools", name=name, arguments=given) for name, given in calls]}

    api.add_agent(tool_agent(serve, passes_on).url)
    add_test(api, tools=SCRIPT)
    [run] = api.runs(run_tests(api))
    assert run["output"] == [{"result": "ok"}, {"result": {"paid": 40}}, {"result": {"paid": 40}}]


def test_a_refusal_tells_people_what_was_wanted_and_not_the_agent(api, serve):
    def guesses(_, tools):
        return str([tools("refund", order={"id": 8}), tools("email")])

    api.add_agent(tool_agent(serve, guesses).url)
    add_test(api, tools=SCRIPT)

    [run] = api.runs(run_tests(api))

    assert not any(word in run["output"] for word in ("7", "lookup"))
    wrong_arguments, wrong_tool = (call["divergence"]["reason"] for call in run["tool_calls"])
    assert ("has 7 at /order/id" in wrong_arguments, "lookup, refund" in wrong_tool) == (True, True)
