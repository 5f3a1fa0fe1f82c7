"""The noun commands, and through them the client."""

import pytest

from shipworthy import ApiError, Client


def test_an_experiment_by_hand_on_a_served_agent(project):
    host = project.write().start("agent", "serve", "agent.py:agent", "--name", "echo")
    try:
        assert "echo v1 is hosted" in host.stdout.readline()
        project.call("datasets", "create", "d")
        assert project.json("datasets", "import", "d", "cases.jsonl")["imported"] == 2
        project.call("evaluators", "create", "right", "reference", "--config", '{"fields": "all"}')
        project.call("evals", "create", "e", "--agent", "echo", "--dataset", "d", "--evaluator", "right")
        experiment = project.json("experiments", "start", "e", "--wait")
    finally:
        host.terminate()
        host.communicate()
    assert (host.returncode, experiment["summary"]["items_passed"]) == (0, 2)
    assert "passed" in project.call("experiments", "runs", experiment["id"])
    assert len(project.call("datasets", "export", "d").splitlines()) == 2
    project.call("models", "create", "m", "openai/stand-in", "--api-base", "http://127.0.0.1:9")
    for noun in ("tokens", "models", "agents", "datasets", "evaluators", "evals", "experiments"):
        assert len(project.call(noun, "list").splitlines()) > 3


def test_the_client_pages_and_names_bad_fields(api):
    client = Client(api.url, api.token)
    client.datasets.create("big one")
    client.datasets.add_items("big one", [{"input": number} for number in range(1500)])
    assert [item["input"] for item in client.datasets.items("big one")] == list(range(1500))
    with pytest.raises(ApiError) as refused:
        client.tokens.create("t", "king")
    assert (refused.value.status, list(refused.value.fields)) == (422, ["role"])
