"""Live tests: real tools, approvals, and never a tool twice."""

import asyncio

from aiohttp import web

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
from tests.support.server import Server, eventually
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


def test_no_tool_runs_twice_when_the_workers_are_killed(tmp_path, serve):
    async def hangs(_):
        await asyncio.sleep(120)
        return web.Response()

    def model(call):
        if call["messages"][-1]["role"] == "tool":
            return chat_reply("Paid.")
        return chat_reply(
            None, [tool_call("reserve", "{}", "a"), tool_call(call["messages"][-1]["content"], "{}", "b")]
        )

    reserve, pay, stuck, llm = serve(lambda _: "ok"), serve(lambda _: "ok"), serve(hangs), serve(model)
    tools = [
        {"name": "reserve", "url": reserve.url},
        {"name": "pay", "url": pay.url, "requires_approval": True},
        {"name": "stuck", "url": stuck.url},
    ]
    with Server(tmp_path, model_workers=1) as server:
        api = server.admin
        api.add_model(llm.url, name="main")
        api.post("/agents", name="agent")
        api.post("/agents/agent/versions", target={"kind": "prompt", "model": "main"}, tools=tools)
        for tool in ("pay", "stuck"):
            add_test(api, says("paid"), type="live", says=[tool])
        experiment, hold = start_tests(api), pending_hold(api)
        eventually(lambda: stuck.calls)

        for child in [name for name in server.info()["children"] if "worker" in name or "model" in name]:
            server.kill(child)
        api.post(f"/holds/{hold['id']}/decide", decision="approve")

        paid, lost = api.runs(api.wait(experiment))
    assert (paid["outcome"], lost["error"]["code"]) == ("passed", "may_have_run")
    assert [len(each.calls) for each in (reserve, pay, stuck, llm)] == [2, 1, 1, 3]
    assert paid["usage"] == [{"model": "main", "input_tokens": 100, "output_tokens": 10}] * 2
