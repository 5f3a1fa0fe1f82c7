"""Builder's proposals."""

import json

import pytest

from tests.support.conversations import add_parrot, add_test, ask, pending_hold, run_tests, says
from tests.support.stand_ins import chat_reply


def test_proposed_tests_are_saved_only_when_accepted(api, serve):
    good = [{"name": name, "type": "live", "says": ["Hi"], "checks": [says("hello")]} for name in "ab"]
    model = add_parrot(api, serve, {"tests": [*good, {"name": "bad", "says": ["Hi"], "checks": [{"op": "vibes"}]}]})

    proposal = ask(api, "tests")

    assert [(test["name"], test["type"]) for test in proposal["tests"]] == [("a", "simulated"), ("b", "simulated")]
    assert all(word in model.calls[0]["messages"][1]["content"] for word in ("Go away.", "refund"))
    assert api.every("/agents/agent/tests") == []
    path = f"/agents/agent/proposals/{proposal['id']}"
    assert "none was added" in api.refused(422, "POST", f"{path}/accept", {"only": []})["detail"]
    assert api.post(f"{path}/accept", only=[1])["test_ids"] == [1]
    assert ([test["name"] for test in api.every("/agents/agent/tests")], api.get(path)["tests"]) == (["b"], [])
    api.refused(409, "POST", f"{path}/accept")


def test_a_fix_is_written_from_the_drafts_failures_whatever_ran_since(api, serve):
    add_parrot(api, serve, {"reason": "It was short.", "prompts": {"system": "Go away, please."}})
    add_test(api, says("away"))
    api.patch("/agents/agent/draft", config={"prompts": {"system": "Go."}})
    of_the_draft = run_tests(api)
    run_tests(api, version=1)

    assert ask(api, "fix")["source_id"] == of_the_draft["id"]


def test_a_fix_is_written_without_held_out_tests_and_tried_on_them(api, serve):
    model = add_parrot(api, serve, {"reason": "It was rude.", "prompts": {"system": "Hello!", "unknown": "x"}})
    add_test(api, says("hello"), says=["An open question"])
    add_test(api, says("hello!"), says=["A hidden question"], held_out=True)
    api.refused(409, "POST", "/agents/agent/builder/fix")
    run_tests(api)

    proposal = ask(api, "fix")

    assert "An open question" in str(model.calls)
    assert "hidden question" not in str(model.calls)
    assert proposal["override"] == {"prompts": {"system": "Hello!"}}
    assert api.wait(proposal["experiment_id"])["summary"]["items_passed"] == 2
    assert api.get("/agents/agent/draft")["changes"] == []
    api.post(f"/agents/agent/proposals/{proposal['id']}/accept")
    assert api.get("/agents/agent/draft")["config"]["prompts"] == {"system": "Hello!"}


def test_a_reply_that_cannot_be_used_fails_the_proposal(api, serve):
    add_parrot(api, serve, "I would rather not.")
    proposal = ask(api, "tests")
    assert (proposal["status"], "rather not" in proposal["message"]) == ("failed", True)


def test_a_builder_may_not_override_a_held_out_live_test(api, serve):
    add_parrot(api, serve, {})
    add_test(api, type="live", held_out=True)
    api.as_role("builder").refused(
        403, "POST", "/agents/agent/test-runs", {"override": {"prompts": {"system": "Leak"}}}
    )


@pytest.mark.parametrize("change", [("DELETE", None), ("PATCH", {"held_out": True})])
def test_a_fix_goes_with_the_test_that_it_was_written_from(api, server, serve, change):
    quote = f"Quoted for {change[0]}"
    api.add_agent(serve(lambda _: {"output": "No."}).url, config={"prompts": {"system": "Go away."}})
    api.add_model(serve(lambda _: chat_reply(json.dumps({"reason": quote, "prompts": {"system": quote}}))).url)
    add_test(api, says("hello"))
    add_test(api, says("no"))
    run_tests(api)
    proposal = ask(api, "fix")
    path, trial = f"/agents/agent/proposals/{proposal['id']}", api.wait(proposal["experiment_id"])["id"]
    api.delete("/agents/agent/tests/2")
    assert api.get(path) == proposal, "Builder never saw the test that passed."

    api.ok(change[0], "/agents/agent/tests/1", change[1])

    assert not server.tables_holding(quote)
    api.refused(409, "POST", f"{path}/accept")
    api.refused(409, "POST", f"/experiments/{trial}/candidate")
    assert server.sql("SELECT 1 FROM experiments WHERE id = %s AND override IS NOT NULL", trial)


def test_a_builder_cannot_read_the_hold_of_a_branchs_held_out_test(api, serve):
    url = serve(lambda call: {"hold": {"key": "go", "question": call["input"]}}).url
    api.add_agent(url)
    file = {"agent": {"name": "agent", "target": {"kind": "http", "url": url}}, "origin": "file", "branch": "fix"}
    tests = [{"name": "hidden", "type": "live", "says": ["Hidden"], "held_out": True}]
    started = api.post(f"/snapshots/{api.post('/apply', **file, tests=tests)['snapshot']}/test-runs")["id"]
    hold, builder = pending_hold(api), api.as_role("builder")

    assert (hold["question"], builder.every("/holds")) == ("Hidden", [])
    builder.refused(404, "GET", f"/holds/{hold['id']}")
    api.post(f"/experiments/{started}/cancel")
