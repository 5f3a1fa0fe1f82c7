"""Which run gives a test its latest result, and which run a report compares with."""

import pytest

from tests.support.conversations import add_test, run_tests, says

TESTS = "/agents/agent/tests"


def reply(text):
    return {"prompts": {"reply": text}}


@pytest.fixture
def agent(api, serve):
    """It says its prompt. The live version passes both tests."""
    agent = serve(lambda call: {"output": call["context"]["config"]["prompts"]["reply"]})
    api.add_agent(agent.url, config=reply("yes please"))
    add_test(api, says("yes"), name="agrees")
    add_test(api, says("please"), name="polite")
    api.post("/schedules", name="nightly", tests_of="agent", cron="0 0 1 1 *")
    return agent


def run_on_schedule(api):
    return api.wait(api.post("/schedules/nightly/run")["id"])


def latest(api):
    return [(test["latest"]["version"], test["latest"]["result"], test["outdated"]) for test in api.every(TESTS)]


def report(api, run):
    return api.get(f"/agents/agent/test-runs/{run['id']}")


def test_a_run_on_the_live_version_does_not_hide_the_drafts_failure(api, agent):
    api.patch("/agents/agent/draft", config=reply("no please"))
    run_tests(api)
    run_on_schedule(api)
    run_tests(api, version=1, tests=[2])
    assert latest(api) == [(2, "failed", False), (2, "passed", False)]

    api.patch("/agents/agent/draft", config=reply("never"))
    assert latest(api) == [(2, "failed", True), (1, "passed", True)]


def test_without_a_draft_the_candidate_that_was_tested_last_is_shown(api, agent):
    run_on_schedule(api)
    assert latest(api) == [(1, "passed", False)] * 2
    run_tests(api, version=api.add_version(agent.url, config=reply("no"))["version"])
    run_on_schedule(api)
    assert latest(api) == [(2, "failed", False)] * 2


def test_what_changed_passes_over_runs_of_one_test_trials_and_schedules(api, agent):
    whole = run_tests(api)
    api.patch("/agents/agent/draft", config=reply("no"))
    single = run_tests(api, tests=[1])
    run_tests(api, override=reply("no!"))
    run_on_schedule(api)
    add_test(api, says("no"), name="new")

    found = report(api, run_tests(api))

    assert (found["compared_with"], found["not_compared"]) == (whole["id"], 1)
    assert [(each["test"], each["after"]) for each in found["changes"]] == [("agrees", "failed"), ("polite", "failed")]
    assert report(api, single)["compared_with"] == whole["id"]


def test_a_run_that_shares_no_test_is_not_compared_with(api, agent):
    run_tests(api, tests=[1])
    assert report(api, run_tests(api, tests=[2]))["compared_with"] is None
