"""Each framework example, with its real library, against a model on loopback."""

import json
import os
import re
import shutil

import pytest

from runtime.programs import fetched
from tests.support.hosts import EXAMPLES, with_frameworks
from tests.support.stand_ins import chat_reply

FRAMEWORKS = ["openai-sdk", "pydantic-ai", "langgraph", "node-tools"]


def model(request):
    """Asked where an order is, it looks up the number that it was told, and repeats what the tool said."""
    messages = request["messages"]
    if messages[-1]["role"] == "tool":
        return chat_reply(f"The system says: {messages[-1]['content']}")
    if "Where" not in messages[-1]["content"]:
        return chat_reply("Noted.")
    [number] = re.findall(r"\d+", " ".join(each["content"] for each in messages if each["role"] == "user"))
    function = {"name": request["tools"][0]["function"]["name"], "arguments": json.dumps({"order_id": number})}
    return chat_reply(None, [{"id": "call_1", "type": "function", "function": function}])


def needs_of(example):
    if example == "node-tools":
        return {} if shutil.which("node") else {"PATH": f"{fetched('nodejs', '22', 'PATH')}:{os.environ['PATH']}"}
    return with_frameworks()


@pytest.mark.parametrize("example", FRAMEWORKS)
def test_an_example_gets_overrides_usage_and_simulated_tools(example, project, api, serve):
    stand_in = serve(model)
    project.env |= needs_of(example) | {"OPENAI_BASE_URL": stand_in.url, "OPENAI_API_KEY": "none"}
    overrides = ["--set", "models.main=other-model", "--set", "prompts.system=Be kind."]

    shutil.copytree(EXAMPLES / example, project.folder, dirs_exist_ok=True)
    project.call("run", *overrides)

    assert {(call["model"], call["messages"][0]["content"]) for call in stand_in.calls} == {("other-model", "Be kind.")}
    [experiment] = api.every("/experiments")
    assert (experiment["summary"]["items_passed"], experiment["warnings"]) == (2, [])
    assert (experiment["summary"]["input_tokens"], experiment["summary"]["output_tokens"]) == (500, 50)
    found, failed = (run["output"] for run in api.runs(experiment))
    assert "in Lisbon" in found and "The order system is down." in failed


@pytest.mark.parametrize("example", FRAMEWORKS)
def test_an_example_adds_about_ten_lines(example):
    [source] = (EXAMPLES / example).glob("agent.*")
    assert 5 <= sum(line.endswith(" added") for line in source.read_text().splitlines()) <= 12
