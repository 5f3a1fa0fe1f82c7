"""The publish requirement."""

import asyncio

import pytest
from aiohttp import web

from tests.support.conversations import add_test, run_tests, says, start_tests
from tests.support.server import eventually
from tests.support.stand_ins import chat_reply

CRASH = object()


@pytest.fixture
def agent(api, serve):
    """Version 2 is a candidate. It answers each message with `agent.replies[message]`, by default "yes"."""

    async def answer(call):
        await asyncio.sleep(agent.delays.get(call["input"], 0))
        reply = agent.replies.get(call["input"], "yes")
        return web.Response(status=500) if reply is CRASH else {"output": reply}

    agent = serve(answer)
    agent.replies, agent.delays = {}, {}
    api.add_agent(agent.url)
    api.add_model(agent.url, name="main")
    api.add_version(agent.url, config={"models": {"main": "main"}, "prompts": {"system": "Two"}})
    api.patch("/agents/agent", require_passing_tests=True)
    return agent


def refusal(api):
    return api.refused(409, "POST", "/agents/agent/versions/2/promote")["detail"]


def is_ready(api):
    return api.get("/agents/agent/readiness", version=2)["ready"]


def test_it_wants_a_result_for_every_test_as_it_now_reads(api, agent):
    assert "At least one" in refusal(api)
    unscored = add_test(api, name="unscored")
    run_tests(api, version=2)
    assert "At least one" in refusal(api)
    first, second = add_test(api, says("yes"), name="first"), add_test(api, says("yes"), name="second")
    run_tests(api, version=1)
    run_tests(api, version=2, override={"prompts": {"system": "Two"}})
    assert all(name in refusal(api) for name in ("'first'", "'second'"))
    run_tests(api, version=2, tests=[first])
    assert "'first'" not in refusal(api)
    run_tests(api, version=2, tests=[second])
    assert is_ready(api)
    api.patch(f"/agents/agent/tests/{first}", name="renamed")
    assert is_ready(api)
    api.patch(f"/agents/agent/tests/{unscored}", says=["Something else"])
    assert "'unscored'" in refusal(api)
    run_tests(api, version=2, tests=[unscored])
    assert api.post("/agents/agent/versions/2/promote")["status"] == "live"
    assert api.post("/agents/agent/rollback")["version"] == 1


def test_a_failure_stands_until_all_tests_pass_as_often(api, agent):
    flaky = add_test(api, says("yes"), name="flaky", says=["flaky"])
    add_test(api, says("yes"))
    agent.replies["flaky"] = "no"
    failed = run_tests(api, version=2, repeats=2)
    agent.replies.clear()

    run_tests(api, version=2, tests=[flaky], repeats=2)
    run_tests(api, version=2)
    for said in ("edited", "flaky"):
        api.patch(f"/agents/agent/tests/{flaky}", says=[said], checks=[says("yes") | {"description": said}])
    for again in ("retry", "rescore"):
        api.refused(409, "POST", f"/experiments/{failed['id']}/{again}")
    assert f"'flaky' (test 1) failed in {failed['id']}" in refusal(api)

    run_tests(api, version=2, repeats=2)
    assert is_ready(api)


def test_a_cancelled_run_can_fail_a_test_but_not_pass_it(api, agent):
    add_test(api, says("yes"), name="quick", says=["quick"])
    add_test(api, says("yes"), says=["slow"])

    def cancel_halfway():
        agent.delays["slow"] = 60
        experiment = start_tests(api, version=2)
        eventually(lambda: api.get(f"/experiments/{experiment}")["summary"]["finished"])
        api.post(f"/experiments/{experiment}/cancel")
        agent.delays.clear()

    cancel_halfway()
    assert "'quick' (test 1) has no result" in refusal(api)
    run_tests(api, version=2)
    agent.replies["quick"] = "no"
    cancel_halfway()
    assert "'quick' (test 1) failed" in refusal(api)


def test_results_do_not_outlive_a_model_being_pointed_elsewhere(api, agent):
    add_test(api, says("yes"))
    run_tests(api, version=2)
    assert is_ready(api)
    api.put("/models/main", model="openai/another", api_base=agent.url)
    assert "no result" in refusal(api)


def test_a_check_without_evidence_does_not_pass(api, agent):
    add_test(api, says("yes"))
    add_test(api, {"op": "max_tokens", "value": 100}, name="budget")
    run_tests(api, version=2)
    assert "'budget'" in refusal(api)


def test_a_first_version_that_is_refused_stays_a_candidate(api, serve):
    api.post("/agents", name="agent")
    api.patch("/agents/agent", require_passing_tests=True)
    assert api.add_version(serve(lambda _: {"output": "yes"}).url)["status"] == "candidate"
    add_test(api, says("yes"))
    run_tests(api)
    assert api.post("/agents/agent/versions/1/promote")["status"] == "live"


@pytest.mark.parametrize("check", [{"op": "tool_not_called", "tool": "undeclared"}, {"op": "max_tokens", "value": 9}])
def test_one_check_without_a_score_keeps_its_test_from_passing(api, agent, check):
    add_test(api, says("yes"), name="whole")
    add_test(api, says("yes"), check, name="partial")
    run = run_tests(api, version=2)
    report = api.get(f"/agents/agent/test-runs/{run['id']}")
    assert [report["result"], *(test["result"] for test in report["tests"])] == ["unfinished", "passed", "unfinished"]
    assert sorted(each["outcome"] for each in api.runs(run)) == ["incomplete", "passed"]
    assert f"publish. 'partial' (test 2) has a check that gave no score in {run['id']}. Mend" in refusal(api)


def test_a_crash_blocks_although_its_test_has_no_checks(api, agent):
    add_test(api, says("yes"))
    smoke = add_test(api, name="smoke", says=["smoke"])
    agent.replies["smoke"] = CRASH
    crashed = run_tests(api, version=2)
    agent.replies.clear()
    run_tests(api, version=2, tests=[smoke])
    assert f"'smoke' (test 2) failed in {crashed['id']}" in refusal(api)
    run_tests(api, version=2)
    assert is_ready(api)


def test_never_called_says_nothing_of_a_tool_that_a_prompt_agent_lacks(api, serve):
    api.add_model(serve(lambda _: chat_reply("yes")).url, name="main")
    api.post("/agents", name="agent")
    api.patch("/agents/agent", require_passing_tests=True)
    api.post("/agents/agent/versions", target={"kind": "prompt", "model": "main"}, tools=[{"name": "refund"}])
    add_test(api, {"op": "tool_not_called", "tool": "refund"})
    add_test(api, {"op": "tool_not_called", "tool": "refnud"}, name="misspelt")
    add_test(api, {"op": "tool_count", "tool": "refnud", "count": 0}, name="counted")
    report = api.get(f"/agents/agent/test-runs/{run_tests(api)['id']}")
    assert "refnud; it declares refund." in report["tests"][1]["checks"][0]["reason"]
    refused = api.refused(409, "POST", "/agents/agent/versions/1/promote")
    assert [(test["name"], test["failed"]) for test in refused["tests"]] == [("misspelt", False), ("counted", False)]
