"""Tools in the SDK, and the example support agent from its first failure to its release."""

import asyncio
import json
import shutil
import socket
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest
from pydantic import BaseModel

import shipworthy
from shipworthy.sdk import tools
from tests.support.conversations import add_test, exchange, pending_hold, run_tests, says, start_tests
from tests.support.data import ROOT

EXAMPLE = ROOT / "examples" / "support"


class Order(BaseModel):
    amount: int


@pytest.fixture(autouse=True)
def _own_declarations(monkeypatch):
    monkeypatch.setattr(tools, "_declared", {})


def serve_with_sdk(serve, behave):
    def answer(call):
        try:
            with shipworthy.serving(call):
                return {"output": behave()}
        except shipworthy.Hold as hold:
            return {"hold": vars(hold)}

    return serve(lambda call: asyncio.to_thread(answer, call))


def test_wrapped_tools_run_only_outside_a_run_and_in_a_live_test(api, serve):
    ran = []

    def find(order_id: int) -> Order:
        ran.append("find")
        return Order(amount=1)

    async def pay(amount: int, **more) -> str:
        ran.append((amount, more))
        return "paid"

    wrapped = shipworthy.wrap_tools([find, SimpleNamespace(name="pay", coroutine=pay)], requires_approval=["pay"])

    def behave():
        try:
            return asyncio.run(wrapped[1].coroutine(wrapped[0](7).amount, note="x"))
        except shipworthy.ToolError as error:
            return f"failed: {error}"

    assert (behave(), ran) == ("paid", ["find", (1, {"note": "x"})])
    ran.clear()
    api.add_agent(serve_with_sdk(serve, behave).url, tools=tools.declared_tools())
    script = [{"name": "find", "when": {"order_id": 7}, "result": {"amount": 9}}, {"name": "pay", "error": "Declined"}]
    add_test(
        api, says("failed: Declined"), {"op": "tool_sent", "tool": "pay", "path": "/amount", "value": 9}, tools=script
    )
    messages = [
        *exchange("Hi", "find", '{"order_id": 7}', '{"amount": 5}')[:3],
        *exchange("", "pay", '{"amount": 5, "note": "x"}', "123")[1:],
    ]
    conversation = api.post("/agents/agent/conversations", messages=messages)["id"]
    add_test(api, {"op": "no_divergence"}, type="conversation", conversation=conversation)

    experiment = run_tests(api)

    assert (experiment["summary"]["items_passed"], api.runs(experiment)[1]["output"], ran) == (2, "123", [])

    live = start_tests(api, tests=[add_test(api, says("paid"), type="live")])
    api.post(f"/holds/{pending_hold(api)['id']}/decide", decision="edit", item={"amount": 3, "note": "y"})
    assert (api.wait(live)["summary"]["items_passed"], ran) == (1, ["find", (3, {"note": "y"})])


def test_no_tool_runs_when_the_gateway_cannot_be_reached(monkeypatch):
    monkeypatch.setattr(tools, "_RETRY_DELAYS", ())
    ran = []
    pay = shipworthy.tool("pay")(lambda: ran.append("pay"))

    def swallows_the_error():
        with pytest.raises(shipworthy.ShipworthyError):
            pay()

    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        gateway = {"url": f"http://127.0.0.1:{not_listening.getsockname()[1]}", "token": "t"}
        request = {"context": {"eval": {"mode": "simulated"}, "gateway": gateway}}
        with pytest.raises(shipworthy.ShipworthyError, match="gateway"), shipworthy.serving(request):
            swallows_the_error()

        stray = threading.Thread(target=swallows_the_error)
        with pytest.raises(shipworthy.ShipworthyError, match="outside any run"), shipworthy.serving(request):
            stray.start(), stray.join()
    assert ran == []


def test_what_cannot_be_wrapped_is_refused():
    with pytest.raises(shipworthy.ShipworthyError, match="Cannot wrap"):
        shipworthy.wrap_tools([SimpleNamespace(name="pay")])


def test_the_example_is_caught_fixed_published_and_blocked_again(api, project):
    shutil.copytree(EXAMPLE, project.folder, dirs_exist_ok=True)
    project.call("agents", "create", "refunds")
    project.call("tests", "require", "refunds")

    assert "refund was called twice" in project.call("run", "--junit", "report.xml", code=1)
    assert "refunds once when asked twice" in (project.folder / "report.xml").read_text()
    assert "refunds once when asked twice" in project.call("agents", "promote", "refunds", 1, code=2)

    source = project.folder / "agent.py"
    source.write_text(source.read_text().replace("# The fix: ", ""))
    assert "v2 is live" in project.call("run", "--promote")
    project.call("tests", "ready", "refunds")

    api.patch("/agents/refunds/draft", config={"prompts": {"done": "Refunded."}})
    assert "no result" in api.refused(409, "POST", "/agents/refunds/publish")["detail"]
    project.call("tests", "ready", "refunds", code=1)
    assert not any("Really" in log.read_text() for log in Path(project.env["SHIPWORTHY_HOME"]).rglob("*.log"))


def test_the_commands_carry_a_conversation_to_a_result(api, serve, project):
    api.add_agent(serve(lambda _: {"output": "Hello"}).url)
    conversation = project.json("conversations", "add", "agent", json.dumps(exchange("Hi", "find", "{}", "")))["id"]
    assert "no_divergence" in project.call("conversations", "save", "agent", conversation, "greets", "--json")
    project.call("conversations", "delete", "agent", conversation)
    assert "1 passed" in project.call("tests", "run", "agent")
    assert "is gone" in project.call("tests", "add-check", "agent", 1, json.dumps(says("done")))
    assert "Passed 0 of 2" in project.call("tests", "run", "agent", "--repeats", 2, code=1)
    assert "failed" in project.call("tests", "list", "agent")
    proposal = shipworthy.Client(api.url, api.token).builder.offer(
        "agent", [{"name": "n", "type": "live", "says": ["a"]}]
    )
    assert "ready" in project.call("builder", "show", "agent", proposal["id"])
    assert "[2]" in project.call("builder", "accept", "agent", proposal["id"])


def test_a_class_method_sends_only_its_arguments(serve):
    class Shop:
        @classmethod
        @shipworthy.tool
        def cancel(cls, order):
            raise AssertionError

    gateway = serve(lambda _: {"result": "ok"})
    with shipworthy.serving({"context": {"gateway": {"url": gateway.url, "token": "t"}}}):
        assert Shop.cancel(7) == "ok"
    assert gateway.calls == [{"name": "cancel", "arguments": {"order": 7}}]
