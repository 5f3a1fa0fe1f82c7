"""`shipworthy mcp`, driven by the official client."""

import asyncio
import json
import sys

from hypothesis import given, settings
from hypothesis import strategies as st
from mcp import Client, StdioServerParameters

from shipworthy.mcp.summaries import MOST_CHARACTERS, bounded
from tests.support.api import numbered


class CodingAgent:
    def __init__(self, client):
        self.client, self.seen = client, ""

    async def call(self, tool, /, *, fails=False, **arguments):
        result = await self.client.call_tool(tool, arguments)
        [content] = result.content
        assert bool(result.is_error) == fails, content.text
        assert len(content.text) <= MOST_CHARACTERS
        self.seen += content.text
        return content.text if fails else json.loads(content.text)

    async def finished(self, tool, /, **arguments):
        started = await self.call(tool, **arguments)
        while (experiment := await self.call("wait", experiment=started["id"]))["status"] == "running":
            pass
        return experiment


def drive(work, **env):
    async def connected():
        command = StdioServerParameters(command=sys.executable, args=["-m", "shipworthy", "mcp"], env=env)
        async with Client(command) as client:
            await work(CodingAgent(client))

    asyncio.run(connected())


def as_builder(api, work):
    drive(work, SHIPWORTHY_URL=api.url, SHIPWORTHY_TOKEN=api.as_role("builder").token)


def test_a_builder_reads_failures_tries_an_override_and_gets_a_verdict(api, serve):
    def behave(call):
        right = call["context"]["config"]["params"]["careful"] or call["input"] < 5
        return {"output": call["input"] if right else "wrong \ud800" * 20_000}

    prompt = "".join(f'{number} "\n' for number in range(4000))
    api.add_eval(
        serve(behave).url, numbered(20), version={"config": {"params": {"careful": False}, "prompts": {"s": prompt}}}
    )

    async def work(agent):
        [listed] = (await agent.call("list_agents"))["agents"]
        baseline = await agent.finished("run_eval", name=listed["evals"][0]["name"])
        assert (baseline["items_passed"], baseline["outcomes"]) == (5, {"passed": 5, "failed": 15})

        first = await agent.call("read_failures", experiment=baseline["id"])
        rest = await agent.call("read_failures", experiment=baseline["id"], cursor=first["next"])
        assert [run["input"] for run in first["runs"] + rest["runs"]] == list(range(5, 20))
        assert "more characters" in first["runs"][0]["output"] and first["runs"][0]["reasons"]

        assert (await agent.call("read_config", agent="agent"))["config"]["params"] == {"careful": False}
        text, offset = "", 0
        while offset is not None:
            piece = await agent.call("read_config", agent="agent", prompt="s", offset=offset)
            text, offset = text + piece["text"], piece["next_offset"]
        assert text == prompt

        assert "careful" in await agent.call("run_eval", name="answers", override={"params": {"x": 1}}, fails=True)
        tried = await agent.finished("run_eval", name="answers", override={"params": {"careful": True}})
        verdict = await agent.call("get_verdict", experiment=tried["id"])
        assert (verdict["verdict"], verdict["fixed"], verdict["baseline"]) == ("better", 15, baseline["id"])
        assert (await agent.call("read_failures", experiment=tried["id"], change="broken"))["runs"] == []
        newest = (await agent.call("list_experiments", agent="agent"))["experiments"][0]
        assert (newest["id"], newest["overridden"]) == (tried["id"], ["params.careful"])

    as_builder(api, work)
    assert [version["version"] for version in api.every("/agents/agent/versions")] == [1]


def test_held_out_tests_stay_sealed_through_every_tool(api, serve):
    api.add_agent(serve(lambda call: {"output": f"You said {call['input']}"}).url)

    def test(word, **more):
        checks = [{"op": "reply_contains", "value": f"{word} wanted"}]
        return {"name": f"{word} test", "type": "simulated", "says": [f"{word} said"], "checks": checks, **more}

    api.post("/agents/agent/tests", **test("open"))
    sealed = api.post("/agents/agent/tests", **test("zanzibar", held_out=True))["id"]

    async def work(agent):
        run = (await agent.finished("run_tests", agent="agent"))["id"]
        assert len((await agent.call("get_verdict", experiment=run))["not_passed"]) == 2
        failures = await agent.call("read_failures", experiment=run)
        assert (failures["outcomes"], len(failures["runs"])) == ({"failed": 2}, 1)
        assert len((await agent.call("list_tests", agent="agent"))["tests"]) == 2
        [only] = (await agent.call("read_item", experiment=run, item_id=sealed))["runs"]
        assert only == {"item_id": sealed, "repeat": 1, "outcome": "failed", "sealed": True}
        assert "open wanted" in agent.seen and "zanzibar" not in agent.seen

        assert (await agent.call("propose_tests", agent="agent", tests=[test("new")]))["tests"] == ["new test"]
        assert "tests.0.type" in await agent.call("propose_tests", agent="agent", tests=[{"name": "x"}], fails=True)

    as_builder(api, work)
    assert (len(api.every("/agents/agent/tests")), len(api.every("/agents/agent/proposals"))) == (2, 1)


def test_it_never_works_with_a_token_that_reads_held_out_tests(api, server):
    async def refused(agent):
        assert "--role builder" in await agent.call("list_agents", fails=True)

    async def allowed(agent):
        await agent.call("list_agents")

    drive(refused, SHIPWORTHY_URL=api.url, SHIPWORTHY_TOKEN=api.token)
    for _ in range(2):
        drive(allowed, SHIPWORTHY_HOME=str(server.home))
    assert [token["role"] for token in server.admin.every("/tokens") if token["name"] == "coding-agent"] == ["builder"]


@settings(max_examples=60)
@given(st.text(), st.integers(0, 3000), st.integers(0, 40))
def test_any_reply_is_bounded_and_a_small_one_is_whole(text, length, count):
    value = {"rows": [{f"{index}{text * length}": text * length} for index in range(count)]}
    assert len(bounded(value)) <= MOST_CHARACTERS
    if len(json.dumps(value)) <= MOST_CHARACTERS:
        assert json.loads(bounded(value)) == value
