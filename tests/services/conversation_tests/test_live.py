"""Live tests: real tools, approvals, and never a tool twice."""

from tests.support.conversations import (
    TOOLS,
    add_test,
    pending_hold,
    reserves_and_pays,
    run_tests,
    says,
    start_tests,
    tool_agent,
    tool_call,
)
from tests.support.stand_ins import chat_reply


def test_an_edited_approval_runs_each_tool_once(api, serve):
    agent = tool_agent(serve, reserves_and_pays)
    api.add_agent(agent.url, tools=TOOLS)
    add_test(api, {"op": "tool_sent", "tool": "pay", "path": "/amount", "value": 20}, type="live")
    add_test(api, name="another in the same pack")
    experiment = start_tests(api, pack_size=2)

    hold = pending_hold(api)
    assert (hold["test"], hold["item"]["amount"], "sk-live-2" in str(hold)) == (True, 50, False)
    assert "Review queue" in api.get(f"/experiments/{experiment}")["message"]
    api.as_role("member").post(f"/holds/{hold['id']}/decide", decision="edit", item=hold["item"] | {"amount": 20})

    run = api.runs(api.wait(experiment))[0]
    assert agent.ran == [("reserve", {"seat": 1}), ("pay", {"amount": 20, "api_key": "sk-live-2"})]
    assert (run["outcome"], [call["name"] for call in run["tool_calls"]]) == ("passed", ["reserve", "pay"])
    api.refused(409, "POST", f"/holds/{hold['id']}/decide", {"decision": "reject"})


def test_a_pause_in_a_later_message_repeats_no_earlier_one_and_reuses_no_decision(api, serve):
    def behave(call, tools):
        tools("reserve", seat=1)
        paid = tools("pay", amount=50)
        if "hold" in paid:
            return {"hold": paid["hold"]}
        return {"output": f"{len(call['messages'])} messages, {len(call['context']['holds'])} decision"}

    agent = tool_agent(serve, behave)
    api.add_agent(agent.url, tools=TOOLS)
    add_test(api, {"op": "tool_count", "tool": "pay", "count": 2}, type="live", says=["One seat", "Another"])
    experiment = start_tests(api)
    for _ in range(2):
        api.post(f"/holds/{pending_hold(api)['id']}/decide", decision="approve")

    [run] = api.runs(api.wait(experiment))
    assert [call["input"] for call in agent.calls] == ["One seat", "One seat", "Another", "Another"]
    assert [name for name, _ in agent.ran] == ["reserve", "pay", "reserve", "pay"]
    assert [step.get("content") or step["name"] for step in run["transcript"]] == [
        *("One seat", "reserve", "pay", "1 messages, 1 decision"),
        *("Another", "reserve", "pay", "3 messages, 1 decision"),
    ]
    assert run["outcome"] == "passed"


def test_a_rejected_call_never_runs_and_a_cancel_empties_the_queue(api, serve):
    agent = tool_agent(serve, reserves_and_pays)
    api.add_agent(agent.url, tools=TOOLS)
    add_test(api, says("too much"), type="live")
    experiment = start_tests(api)
    api.post(f"/holds/{pending_hold(api)['id']}/decide", decision="reject", note="Too much")
    assert api.wait(experiment)["summary"]["items_passed"] == 1

    experiment, hold = start_tests(api), pending_hold(api)
    api.post(f"/experiments/{experiment}/cancel")

    assert (api.every("/holds"), [name for name, _ in agent.ran]) == ([], ["reserve", "reserve"])
    api.refused(409, "POST", f"/holds/{hold['id']}/decide", {"decision": "approve"})


def test_a_call_that_is_reworded_after_a_pause_does_not_run_again(api, serve):
    def behave(call, tools):
        decided = call["context"]["holds"]
        answer = tools("email", body=f"Try {len(decided)}")
        return str(answer) if decided else {"hold": {"key": "go", "question": "Go on?"}}

    agent = tool_agent(serve, behave)
    api.add_agent(agent.url)
    add_test(api, says("already ran"), type="live")
    experiment = start_tests(api)
    api.post(f"/holds/{pending_hold(api)['id']}/decide", decision="approve")

    assert (api.wait(experiment)["summary"]["items_passed"], len(agent.ran)) == (1, 1)


def test_an_intent_without_a_result_ends_the_run(api, serve):
    api.add_agent(tool_agent(serve, lambda _, tools: str(tools.gateway.post("/gateway/tools", name="pay"))).url)
    add_test(api, says("run"), type="live")

    [run] = api.runs(run_tests(api))

    assert run["outcome"] == "error"
    assert "pay may have run" in run["error"]["message"]


def test_a_cancelled_test_keeps_the_calls_that_it_made_and_what_they_cost(api, serve):
    def behave(call, tools):
        return reserves_and_pays(call, tools) | {"usage": [{"model": "m", "input_tokens": 9, "cost": 0.25}]}

    api.add_agent(tool_agent(serve, behave).url, tools=TOOLS)
    add_test(api, says("paid"), type="live")
    experiment = start_tests(api)
    pending_hold(api)

    api.post(f"/experiments/{experiment}/cancel")

    [run] = api.runs(ended := api.wait(experiment))
    assert (run["error"]["code"], run["cost"], ended["summary"]["cost"]) == ("cancelled", 0.25, 0.25)
    assert [(step["role"], step.get("name")) for step in run["transcript"]] == [("user", None), ("tool", "reserve")]


def test_a_prompt_agent_goes_on_in_the_message_where_it_paused(api, serve):
    def model(call):
        last = call["messages"][-1]
        return chat_reply("Done.") if last["role"] == "tool" else chat_reply(None, [tool_call(last["content"], "{}")])

    shop, asked = serve(lambda _: "ok"), serve(model)
    api.add_model(asked.url, "main")
    api.post("/agents", name="agent")
    tools = [tool | {"url": shop.url} for tool in TOOLS]
    api.post("/agents/agent/versions", target={"kind": "prompt"}, config={"models": {"main": "main"}}, tools=tools)
    add_test(api, says("Done"), type="live", says=["reserve", "pay", "reserve"])
    experiment = start_tests(api)
    api.post(f"/holds/{pending_hold(api)['id']}/decide", decision="approve")

    [run] = api.runs(api.wait(experiment))
    assert [call["name"] for call in run["tool_calls"]] == ["reserve", "pay", "reserve"]
    assert (run["outcome"], len(shop.calls), len(asked.calls), len(run["usage"])) == ("passed", 3, 6, 6)
