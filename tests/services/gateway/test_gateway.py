"""The gateway in dataset experiments, and conversations as they are stored."""

from tests.support.conversations import exchange, gateway, tool_agent

TOOLS = [{"name": "search", "read_only": True}, {"name": "pay"}]


def test_an_experiment_runs_only_read_only_tools(api, serve):
    agent = tool_agent(serve, lambda _, tools: {"output": [tools("find", id=1), tools("search"), tools("pay")]})
    script = [{"name": "find", "when": {"id": 1}, "result": "found"}]
    api.add_eval(agent.url, [{"input": 1, "tools": script}], version={"tools": TOOLS})

    [run] = api.runs(api.run())

    assert run["output"][:2] == [{"result": "found"}, {"result": "real search"}]
    assert "live_tools" in run["output"][2]["error"]
    assert [call["source"] for call in run["tool_calls"]] == ["script", "live", "refused"]
    assert agent.ran == [("search", {})]
    gateway(agent.calls[0]).refused(409, "POST", "/gateway/tools", {"name": "search"})
    api.refused(401, "POST", "/gateway/tools", {"name": "search"})


def test_live_tools_run_and_their_secrets_are_stored_hidden(api, serve):
    agent = tool_agent(serve, lambda _, tools: {"output": tools("pay", apiKey="sk-123456", max_tokens=5)})
    api.add_eval(agent.url, [{"input": 1}], version={"tools": TOOLS}, live_tools=True)

    [run] = api.runs(api.run())

    assert agent.ran == [("pay", {"apiKey": "sk-123456", "max_tokens": 5})]
    assert run["tool_calls"][0]["arguments"]["max_tokens"] == 5
    assert "sk-123456" not in str(run)


def test_conversations_are_stored_listed_and_deleted(api):
    api.post("/agents", name="agent")
    messages = exchange("Log me in", "login", '{"password": "hunter22"}', '{"access_token": "tok-9876"}')
    path = f"/agents/agent/conversations/{api.post('/agents/agent/conversations', messages=messages)['id']}"

    stored = api.get(path)

    assert "hunter22" not in str(stored)
    assert "tok-9876" not in str(stored)
    assert [each["opening"] for each in api.every("/agents/agent/conversations")] == ["Log me in"]
    problem = api.refused(422, "POST", "/agents/agent/conversations", {"messages": [messages[0], messages[2]]})
    assert problem["errors"][0]["field"] == "messages.1.tool_call_id"
    api.delete(path)
    api.refused(404, "GET", path)
    assert api.as_role("builder").every("/holds") == []
