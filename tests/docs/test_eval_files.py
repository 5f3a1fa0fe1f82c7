"""The examples that start from a user's folder: eval files, `run`, and what is built on it."""

import asyncio
import json
import re
import textwrap

from mcp import ClientSession, StdioServerParameters, stdio_client

from tests.support.manual import PAGES, Block, examples, prose
from tests.support.projects import run_pytest, wrong_below
from tests.support.stand_ins import chat_reply

ECHO_ON_A_MODEL = """
import shipworthy

@shipworthy.capability(models={"main": "gpt-5.4-mini"})
def agent(text: str, context: shipworthy.Context):
    context.report_usage(context.config.models["main"], 10, 1)
    return text
"""


def write(project, files):
    for name, content in files.items():
        (project.folder / name).parent.mkdir(exist_ok=True)
        (project.folder / name).write_text(content.runnable() if isinstance(content, Block) else content)


def eval_file_with(part, more=""):
    """A whole file around an example that shows some keys of one eval."""
    keys = textwrap.indent(f"{part.runnable()}{more}\n", "  ")
    return f"agent: {{name: support, python: agent.py:agent}}\nevals:\n- name: answers\n{keys}"


@examples(start="README.md#shipworthy:2")
def test_the_first_steps(start, shell, api):
    install, _, steps = start.text.partition("\n")
    assert install.startswith("pip install ")  # tests/runtime/test_wheel.py installs the project.
    shell(Block("sh", steps))
    assert api.every("/experiments")[0]["summary"]["items_passed"] == 3


@examples(file="prompt-agents.md#prompt-agents", run="prompt-agents.md#prompt-agents:2")
def test_the_prompt_agent(file, run, project, terminal, serve, api):
    def model_and_shop(call):
        if "messages" not in call:
            return "In the depot."
        if call["messages"][-1]["role"] == "tool":
            return chat_reply(call["messages"][-1]["content"])
        function = {"name": "find_order", "arguments": '{"order_id": "7"}'}
        return chat_reply(None, [{"id": "1", "type": "function", "function": function}])

    project.write(cases=[{"input": "Where is order 7?", "expected": "In the depot."}])
    write(project, {"prompts/system.txt": "Be brief.", "shipworthy.yaml": file.aimed_at(serve(model_and_shop))})
    terminal.follow(run)


@examples(listed="evaluators.md#code-your-own-function", function="evaluators.md#code-your-own-function:2")
def test_the_code_evaluator(listed, function, project):
    project.write(cases=[{"input": {"total": 5.005, "lines": [1]}, "expected": {"total": 5}}])
    write(project, {"checks.py": function, "shipworthy.yaml": eval_file_with(listed, "dataset: cases.jsonl")})
    assert set(project.run()["summary"]["scores"]) == {"has_lines", "total"}


@examples(columns="importing.md#mapping-columns")
def test_mapped_columns(columns, project, api):
    row = {"question": "Why?", "age": "7", "answer": "So.", "topic": "logic", "number": "a1", "reviewer": "none"}
    file = eval_file_with(columns, "evaluators: [{name: right, kind: reference, config: {}}]")
    write(
        project, {"agent.py": "def agent(x): return 'So.'", "problems.jsonl": json.dumps(row), "shipworthy.yaml": file}
    )
    [run] = project.run()["runs"]
    assert (run["input"], run["metadata"]) == ({"question": "Why?", "age": 7}, {"topic": "logic"})


@examples(require="gate.md#what-to-require", shown="gate.md#what-to-require:2")
def test_the_gate(require, shown, project, terminal):
    project.write(ECHO_ON_A_MODEL, cases=[{"input": "yes", "expected": each} for each in ["yes"] * 17 + ["no"] * 3])
    polite = "{name: rules, kind: assertion, config: {checks: [{name: polite, op: exists}]}}"
    more = f"dataset: cases.jsonl\nevaluators: [{polite}, {{name: right, kind: reference, config: {{}}}}]"
    write(project, {"shipworthy.yaml": eval_file_with(require, more)})
    terminal.follow(shown)


@examples(shown="gate.md#missing-evidence")
def test_an_inconclusive_gate(shown, project, terminal):
    cases = [*range(1, 9), {"input": 9, "expected": 1}, 0]
    project.write("def agent(x): return x * x // x", cases, eval_more="require: {items_passed: 0.9}")
    terminal.follow(shown)


@examples(save="ci.md#without-a-server", compare="ci.md#without-a-server:2")
def test_a_saved_baseline(save, compare, project, terminal):
    project.write(cases=range(20))
    terminal.follow(save)
    project.write(wrong_below(8), range(20))
    terminal.follow(compare)


@examples(compare="comparing.md#comparing-experiments")
def test_comparing(compare, terminal):
    terminal.run("shipworthy init --template rag")
    terminal.follow(compare)


@examples(promote="shipping.md#shipping-by-merging", roll_back="shipping.md#rolling-back")
def test_shipping_and_rolling_back(promote, roll_back, project, terminal, api):
    file = eval_file_with(Block("yaml", "dataset: cases.jsonl\n"), "evaluators: [{name: right, kind: reference}]")
    write(project.write(cases=range(20)), {"shipworthy.yaml": file})
    project.run()
    write(project, {"agent.py": "def agent(x): return +x"})
    terminal.follow(promote, roll_back)
    assert api.get("/agents/support")["live"] == 1


@examples(settings="ci.md#pytest")
def test_the_pytest_setting(settings, project):
    write(project.write(), {"pyproject.toml": settings})
    assert "shipworthy.yaml::answers" in run_pytest(project, "--collect-only", code=0)


@examples(settings="coding-agents.md#coding-agents")
def test_the_mcp_settings_give_the_listed_tools(settings, project, shell, api):
    env = project.env | {"SHIPWORTHY_TOKEN": api.as_role("builder").token}
    server = StdioServerParameters(**settings.json["mcpServers"]["shipworthy"], env=env)

    async def offered():
        async with stdio_client(server) as streams, ClientSession(*streams) as session:
            await session.initialize()
            return {tool.name for tool in (await session.list_tools()).tools}

    first_cells = " ".join(re.findall(r"^\|([^|]*)", prose(PAGES["coding-agents.md"]), re.M))
    assert asyncio.run(offered()) == set(re.findall(r"`(\w+)`", first_cells))
