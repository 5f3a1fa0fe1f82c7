"""The prompt target: our own loop, with tools by HTTP and by MCP."""

import socket
import threading

import pytest
import uvicorn
from mcp.server.mcpserver import Context, MCPServer

from tests.support.api import EXACT
from tests.support.conversations import add_test, run_tests, says, tool_call
from tests.support.prompt_agents import add_prompt_agent
from tests.support.server import eventually
from tests.support.stand_ins import chat_reply

KEY = {"Authorization": "Bearer tool-key-123"}


def looks_up(call):
    last = call["messages"][-1]
    if last["role"] == "tool":
        return chat_reply(f"Found: {last['content']}")
    return chat_reply("One moment.", [tool_call("lookup", '{"order": 7}')])


@pytest.fixture
def mcp_url():
    tools = MCPServer("orders")

    @tools.tool()
    def lookup(order: int, context: Context) -> str:
        return f"order {order} for {context.request_context.request.headers['authorization'][:11]}"

    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        server = uvicorn.Server(uvicorn.Config(tools.streamable_http_app(), log_level="error"))
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        eventually(lambda: server.started)
        yield url
        server.should_exit = True
        thread.join(10)


def test_it_serves_a_dataset_eval_with_an_override(api, serve):
    model = serve(lambda call: chat_reply(f"{call['messages'][0]['content']} {call['messages'][1]['content']}"))
    params = {"temperature": 0.5, "api_base": serve(dict).url}
    version = add_prompt_agent(api, model, config={"params": params})
    api.add_dataset([{"input": "Hi", "expected": "Be kind. Hi"}])
    api.post("/evaluators", **EXACT)
    api.post("/evals", name="answers", agent="agent", dataset="cases", evaluators=["right"])

    plain, changed = api.run(), api.run(override={"prompts": {"system": "Be kind."}})

    assert version["config"] == {"models": {"main": "main"}, "prompts": {"system": "Be brief."}, "params": params}
    assert [each["summary"]["items_passed"] for each in (plain, changed)] == [0, 1]
    assert (changed["summary"]["cost"], changed["warnings"]) == (pytest.approx(0.0002), [])
    assert [call["temperature"] for call in model.calls] == [0.5, 0.5]


def test_a_tool_is_real_only_in_a_live_test_and_its_key_stays_sealed(api, serve, server):
    model, tool = serve(looks_up), serve(lambda arguments: {"real": arguments})
    add_prompt_agent(api, model, [{"name": "lookup", "url": tool.url, "headers": KEY}, {"name": "other"}])
    add_test(api, says("scripted"), says=["One", "Two"], tools=[{"name": "lookup", "result": "scripted"}])
    add_test(api, says('{"real": {"order": 7}}'), {"op": "tool_not_called", "tool": "other"}, type="live")
    api.as_role("member").patch("/agents/agent/draft", config={"prompts": {"system": "Be kind."}})

    experiment = run_tests(api)

    simulated, live = api.runs(experiment)
    assert (experiment["summary"]["items_passed"], experiment["version"], simulated["rounds"]) == (2, 2, 4)
    assert [step["role"] for step in live["transcript"]] == ["user", "assistant", "tool", "assistant"]
    assert max(len(call["messages"]) for call in model.calls) == 8
    assert [headers["Authorization"] for headers in tool.headers] == [KEY["Authorization"]]
    assert api.get(f"/agents/agent/test-runs/{experiment['id']}")["models"] == ["main"]
    assert server.tables_holding("tool-key-123") == []


def test_a_tool_is_reached_by_mcp(api, serve, mcp_url):
    add_prompt_agent(api, serve(looks_up), [{"name": "lookup", "url": mcp_url, "protocol": "mcp", "headers": KEY}])
    add_test(api, type="live")
    assert api.runs(run_tests(api))[0]["output"] == "Found: order 7 for Bearer tool"


def test_rounds_are_bounded(api, serve):
    model = serve(lambda _: chat_reply(None, [tool_call("lookup", "not json")]))
    add_prompt_agent(api, model, [{"name": "lookup"}], target={"max_rounds": 3})
    add_test(api, says("x"))

    [run] = api.runs(run_tests(api))

    assert (run["error"]["code"], len(model.calls), len(run["tool_calls"])) == ("too_many_rounds", 3, 3)


def test_a_prompt_agent_needs_a_registered_model(api):
    api.post("/agents", name="agent")
    for target in ({"kind": "prompt"}, {"kind": "prompt", "model": "unknown"}):
        problem = api.refused(422, "POST", "/agents/agent/versions", {"target": target})
        assert problem["errors"][0]["field"] == "config.models.main"
