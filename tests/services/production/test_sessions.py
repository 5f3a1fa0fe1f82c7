"""From a session in production to a test."""

import json

from scoring.transcripts import transcript_of
from services.runs import tool_calls
from tests.support.conversations import TOOLS, add_test, reserves_and_pays, run_tests, tool_agent, tool_call
from tests.support.production import decide, invoke, report, run, use_tool
from tests.support.stand_ins import chat_reply


def test_a_session_is_saved_as_a_test_and_replayed_without_its_tools(api, serve):
    ran = []

    def behave(call):
        arguments = {"order": call["input"], "password": "hunter22"}
        found = use_tool(call, "find", arguments, lambda given: ran.append(given) or {"state": "sent"})
        return {"output": f"It is {found['result']['state']}."}

    api.add_agent(serve(behave).url, tools=[{"name": "find"}])
    for order in ("7", "8"):
        invoke(api, order, session="s")
    [conversation] = api.every("/agents/agent/conversations")
    checks = {"op": "no_divergence"}, {"op": "tool_count", "tool": "find", "count": 2}
    add_test(api, *checks, type="conversation", conversation=conversation["id"])

    replayed = api.runs(run_tests(api))

    assert ([each["outcome"] for each in replayed], len(ran), len(api.every("/runs"))) == (["passed"], 2, 2)
    shown = [replayed, api.every("/runs"), api.get(f"/agents/agent/conversations/{conversation['id']}")]
    assert "hunter22" not in json.dumps(shown)


def test_a_prompt_agent_waits_for_an_approval_and_runs_its_tool_once(api, serve):
    def model(request):
        answered = request["messages"][-1]["role"] == "tool"
        return chat_reply("Refunded.") if answered else chat_reply(None, [tool_call("refund", '{"amount": 500}')])

    tool = serve(lambda arguments: {"ok": True})
    api.add_model(serve(model).url, "main", input_price=1.0, output_price=1.0)
    api.post("/agents", name="agent")
    refund = {"name": "refund", "url": tool.url, "requires_approval": True}
    api.post("/agents/agent/versions", target={"kind": "prompt", "model": "main"}, tools=[refund])

    waiting = invoke(api, "Refund me.", wait=600)
    assert (waiting["status"], tool.calls) == ("waiting", [])
    done = decide(api, waiting, "edit", item={"amount": 50})

    assert (done["output"], tool.calls, done["input_tokens"]) == ("Refunded.", [{"amount": 50}], 200)


def test_a_resumed_session_leaves_out_turns_whose_tool_calls_have_aged_out(api, server):
    [old] = report(api, run(1, session="s", tool_calls=[{"name": "find", "result": 1}]))
    aged = "UPDATE production_runs SET created_at = created_at - %s WHERE id = %s"
    server.sql(aged, tool_calls.KEPT_FOR, old)
    report(api, run(2, session="s"))
    [conversation] = api.every("/agents/agent/conversations")
    assert (conversation["opening"], conversation["tool_calls"]) == ("q2", "none")


def test_a_conversation_shows_an_edited_call_as_it_was_sent_and_its_replay_expects_what_was_asked(api, serve):
    api.add_agent(tool_agent(serve, reserves_and_pays).url, tools=TOOLS)
    decide(api, invoke(api, "Book it.", session="s"), "edit", item={"amount": 5})
    [listed] = api.every("/agents/agent/conversations")

    messages = api.get(f"/agents/agent/conversations/{listed['id']}")["messages"]

    paid = [call for message in messages for call in message.get("tool_calls") or ()][-1]
    assert (json.loads(paid["function"]["arguments"]), paid["asked"]["amount"]) == ({"amount": 5}, 50)
    assert transcript_of(messages)[-2]["asked"] == paid["asked"]
    add_test(api, {"op": "no_divergence"}, type="conversation", conversation=listed["id"])
    assert [each["outcome"] for each in api.runs(run_tests(api))] == ["passed"]
