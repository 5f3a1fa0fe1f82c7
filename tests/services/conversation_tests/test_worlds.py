"""Tests and evals in a world: the user's own class answers the tools, and checks read its end state."""

import json

import pytest

from tests.support.api import EXACT
from tests.support.conversations import add_test, run_tests, says, tool_agent, tool_call
from tests.support.stand_ins import chat_reply
from tests.support.worlds import announce, world_host

SHOP = """
import shipworthy

LEDGER = []

@shipworthy.tool
def really_pay():
    return "paid for real"

class Shop:
    notes = []

    def __init__(self, orders: dict, password: str = "", refunds=[]):
        self.orders, self.password, self.refunds = orders, password, refunds

    def find(self, order: str):
        if order not in self.orders:
            raise shipworthy.ToolError(f"No order {order}.")
        return self.orders[order]

    async def refund(self, order: str):
        self.find(order)["refunded"] = True
        for shared in (LEDGER, Shop.notes, self.refunds):
            shared.append(order)
        return len(LEDGER)

    def sign_in(self, word: str, api_key: str):
        self.access_token = f"issued-for-{api_key[::-1]}"
        return {"right": word == self.password, "access_token": self.access_token}

    def crash(self):
        return self.orders["none"]

    def pay(self):
        return really_pay()
"""
STATE = {"orders": {"7": {"refunded": False}, "8": {"refunded": False}}}
REFUNDED = {"op": "state_equals", "path": "/orders/7/refunded", "value": True}


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    with world_host(tmp_path_factory.mktemp("world"), SHOP) as process:
        yield process


def obeys(call, tools):
    """The person's message is a tool's name, and then its arguments as JSON. The reply is the tool's answer."""
    name, _, arguments = call["input"].partition(" ")
    return json.dumps(tools(name, **json.loads(arguments or "{}")))


@pytest.fixture
def agent(api, serve):
    stand_in = tool_agent(serve, obeys)
    api.add_agent(stand_in.url, tools=[{"name": "weather", "read_only": True}])
    return stand_in


@pytest.fixture
def world(api, agent, host):
    return announce(api, host)


def replies(run):
    return [json.loads(step["content"]) for step in run["transcript"] if step["role"] == "assistant"]


def test_a_refund_shows_in_the_next_lookup_and_in_no_other_run(api, world):
    said = ['find {"order": "7"}', 'refund {"order": "7"}', 'find {"order": "7"}']
    add_test(api, REFUNDED, {"op": "state_unchanged", "path": "/orders/8"}, says=said, world=world, state=STATE)

    runs = api.runs(run_tests(api, repeats=5))

    assert len(runs) == 5
    for run in runs:
        assert replies(run) == [{"result": {"refunded": False}}, {"result": 1}, {"result": {"refunded": True}}]
        assert (run["outcome"], {call["source"] for call in run["tool_calls"]}) == ("passed", {"world"})
        assert (run["state"]["refunds"], run["state"]["notes"]) == (["7"], ["7"])
        assert run["state_changes"] == [
            {"path": "/orders/7/refunded", "before": False, "after": True},
            {"path": "/refunds/0", "after": "7"},
            {"path": "/notes/0", "after": "7"},
        ]


def test_what_the_agent_gets_wrong_is_told_to_the_agent_and_nothing_runs_for_real(api, agent, world):
    said = ['find {"order": "9"}', 'find {"order": 7}', 'find {"id": "7"}', "weather", 'refund {"order": "7"}']
    down = [{"name": "refund", "when": {"order": "7"}, "error": "Timed out."}]
    add_test(api, REFUNDED, says=[*said, 'refund {"order": "8"}'], world=world, state=STATE, tools=down)

    [run] = api.runs(ended := run_tests(api))

    assert "no tool weather" in api.get(f"/agents/agent/test-runs/{ended['id']}")["tests"][0]["refusal"]
    assert [reply.get("error") for reply in replies(run)] == [
        "No order 9.",
        "The arguments do not fit find: order: it must be of the type string, not 7.",
        "The arguments do not fit find: missing a required argument: 'order'; it takes order.",
        "The world has no tool weather.",
        "Timed out.",
        None,
    ]
    assert (run["outcome"], run["state"]["refunds"], agent.ran) == ("failed", ["8"], [])


def test_a_world_that_breaks_is_missing_evidence(api, agent, world):
    add_test(api, says("error"), says=["crash", "never sent"], world=world, state=STATE)
    add_test(api, says("paid"), says=["pay"], world=world, state=STATE)
    add_test(api, says("error"), says=["never sent"], world=world, state={"order": {}})

    crashed, paying, unmade = api.runs(ended := run_tests(api))

    assert {(run["error"]["code"], run["error"]["fault"]) for run in (crashed, paying, unmade)} == {
        ("world_failed", "platform")
    }
    assert "KeyError" in crashed["error"]["message"]
    assert 'self.orders["none"]' in crashed["error"]["traceback"]
    assert "really_pay was called under test" in paying["error"]["message"]
    assert "The starting state does not fit Shop()" in unmade["error"]["message"]
    assert sorted(call["input"] for call in agent.calls) == ["crash", "pay"]
    assert api.get(f"/agents/agent/test-runs/{ended['id']}")["totals"]["unfinished"] == 3


def test_another_host_does_not_go_on_with_a_world_whose_host_was_killed(api, serve, host, tmp_path):
    with world_host(tmp_path, SHOP) as doomed:

        def kills_after_a_refund(call, tools):
            reply = obeys(call, tools)
            doomed.process.kill()
            doomed.process.wait()
            return reply

        api.add_agent(tool_agent(serve, kills_after_a_refund).url)
        assert announce(api, host) == announce(api, doomed)
        add_test(api, REFUNDED, says=['refund {"order": "7"}', 'find {"order": "7"}'], world=host.world, state=STATE)
        [run] = api.runs(run_tests(api))

    assert (run["error"]["code"], run["error"]["fault"], run["state"]) == ("world_failed", "platform", None)
    assert api.runs(run_tests(api))[0]["outcome"] == "passed"


def test_secrets_work_in_the_world_and_are_stored_hidden(api, world):
    issued = {"op": "state_equals", "path": "/access_token", "value": "issued-for-cba-yek"}
    said = ['sign_in {"word": "open sesame", "api_key": "key-abc"}']
    test = add_test(api, issued, says=said, world=world, state=STATE | {"password": "open sesame"})

    [run] = api.runs(run_tests(api))

    assert replies(run)[0]["result"]["right"] is True
    assert run["outcome"] == "passed"
    stored = api.get(f"/agents/agent/tests/{test}")
    shown = str([run["state"], run["state_changes"], run["scores"], stored["state"], stored["checks"]])
    assert ("sesame" in shown, "cba-yek" in shown + str(run["tool_calls"])) == (False, False)


def test_builder_sees_no_state_of_a_held_out_test_and_removing_it_erases_the_state(api, world):
    state = {"orders": {"7": {"for": "a rare name"}}}
    test = add_test(api, REFUNDED, says=['refund {"order": "7"}'], world=world, state=state, held_out=True)
    experiment = run_tests(api)

    def read_by(reader):
        [run] = reader.runs(experiment)
        return str([run, reader.get(f"/runs/{run['id']}"), reader.every("/agents/agent/tests")])

    assert "a rare name" in read_by(api)
    assert "a rare name" not in read_by(api.as_role("builder"))
    api.delete(f"/agents/agent/tests/{test}")
    assert "a rare name" not in read_by(api)


def test_a_prompt_agent_works_in_a_world(api, serve, host):
    def model(call):
        last = call["messages"][-1]
        calls = [tool_call(name, '{"order": "7"}', name) for name in ("refund", "find")]
        return chat_reply(last["content"]) if last["role"] == "tool" else chat_reply(None, calls)

    api.add_model(serve(model).url, "main")
    api.post("/agents", name="agent")
    tools = [{"name": "refund"}, {"name": "find"}]
    api.post("/agents/agent/versions", target={"kind": "prompt"}, config={"models": {"main": "main"}}, tools=tools)
    add_test(api, REFUNDED, says('{"refunded": true}'), world=announce(api, host), state=STATE)

    assert api.runs(run_tests(api))[0]["outcome"] == "passed"


def test_each_item_of_an_eval_starts_from_its_own_state_and_an_evaluator_reads_the_end(api, serve, agent, world):
    grader = serve(lambda call: {"passed": call["state"]["refunds"] == ["7"]})
    api.post("/evaluators", name="refunded", kind="code", config={"url": grader.url, "reads": ["state"]})
    states = [STATE, {"orders": {"8": {}}}]
    api.add_dataset([{"input": 'refund {"order": "7"}', "world_state": state} for state in states])
    api.post("/evals", name="answers", agent="agent", dataset="cases", evaluators=["refunded"], world=world)

    assert [run["outcome"] for run in api.runs(api.run())] == ["passed", "failed"]

    api.refused(422, "PATCH", "/evals/answers", {"live_tools": True})
    api.patch("/evals/answers", world=None)
    runs = api.runs(api.run())
    assert {run["scores"]["refunded"]["reason"] for run in runs} == {
        "The evaluator reads `state`, and this run had no world."
    }
    assert ({run["outcome"] for run in runs}, len(grader.calls), agent.ran) == ({"no_scores"}, 2, [])


def test_a_retry_gives_no_second_chance_where_the_world_raised(api, agent, world):
    api.post("/evaluators", **EXACT)
    api.add_dataset([{"input": "crash", "expected": "", "world_state": STATE}])
    api.post("/evals", name="answers", agent="agent", dataset="cases", evaluators=[EXACT["name"]], world=world)

    problem = api.refused(409, "POST", f"/experiments/{api.run()['id']}/retry", {})

    assert "an exception in its world" in problem["detail"]
