"""Releasing from the command line."""

from tests.support.api import numbered
from tests.support.conversations import add_test, replace_a_failing_version, run_tests
from tests.support.stand_ins import echo


def test_a_rollback_names_its_version_and_says_which_tests_fail(project, api, serve):
    replace_a_failing_version(api, serve(echo).url, "parting")

    for _ in range(2):
        out, err = project.start("agents", "rollback", "agent", "--to", "v1").communicate()
        assert (out, err) == ("agent v1 is live.\n", "These tests fail on it: 'parting'.\n")


def test_a_promotion_names_the_gates_that_the_newest_whole_runs_failed(project, api, serve):
    def warning():
        return project.start("agents", "promote", "agent", "v1").communicate()[1]

    agent = serve(lambda _: {"output": "wrong"})
    api.add_eval(agent.url, numbered(3), require={"items_passed": 1})
    api.run()
    agent.behave = echo
    api.run(sample=1)
    assert warning() == "It did not pass the gate of these evals: answers.\n"

    api.run()
    assert warning() == ""


def test_secrets_are_given_kept_and_removed(project, api, serve):
    def sent():
        run_tests(api, version=1)
        return agent.headers[-1].get("X-Key")

    agent = serve(echo)
    project.env |= {"ONE": "one", "TWO": "two"}
    api.post("/agents", name="agent")
    add_test(api)
    project.call("agents", "add-version", "agent", agent.url, "--header-env", "X-Key=ONE")
    project.call("agents", "add-version", "agent", agent.url)
    assert sent() == "one"
    project.call("agents", "set-headers", "agent", "v1", "--header-env", "X-Key=TWO")
    assert "not set" in project.call("agents", "set-headers", "agent", "1", "--header-env", "X-Key=UNSET", code=2)
    assert sent() == "two"
    project.call("agents", "remove-headers", "agent", "1")
    assert sent() is None

    api.add_model(agent.url, api_key="sk-one", output_price=2)
    priced = project.json("models", "change", "judge", "--input-price", "0")
    assert [priced[field] for field in ("has_credentials", "input_price", "output_price")] == [True, 0, 2]
    assert project.json("models", "change", "judge", "--remove-key")["has_credentials"] is False
