"""The examples that open the pages of reference. They share one agent, which knows two answers out of three."""

import json
import textwrap

import pytest

from tests.support.manual import BLOCKS, CLAIMED, examples
from tests.support.projects import write_files
from tests.support.stand_ins import chat_reply

CASES = [
    {"id": "returns-1", "input": "Can I return a lamp?", "expected": "Yes, within 30 days."},
    {"id": "shipping-4", "input": "Do you ship to Norway?", "expected": "Yes, in five days."},
    {"id": "refund-17", "input": "Where is my refund?", "expected": "It takes a week."},
]
ANSWERS = {case["input"]: case["expected"] for case in CASES}
SHRUG = "Sorry, I do not know anything at all about refunds."
FLAWED = ANSWERS | {"Where is my refund?": SHRUG}
RIGHT = {"name": "right", "kind": "reference"}
EXPERIMENT = "exp_3f9a1c07b2e4"
# Each shows some keys of an eval, and then a run.
EVALS = ["evaluators.md#evaluators", "judges.md#judges", "measuring.md#numbers-labels-and-metrics"]
CLAIMED.update(EVALS, (f"{key}:2" for key in EVALS))


def agent_that_gives(answers):
    return f"def agent(question: str):\n    return {answers}[question]\n"


def write_project(project, keys):
    file = "agent: {name: support, python: agent.py:agent}\nevals:\n- name: answers\n  dataset: cases.json\n"
    files = {"agent.py": agent_that_gives(FLAWED), "cases.json": json.dumps(CASES)}
    write_files(project.folder, files | {"shipworthy.yaml": file + textwrap.indent(keys, "  ")})


def judge(call):
    """Fails the shrug, on whichever criterion it is asked about."""
    [criterion] = call["response_format"]["json_schema"]["schema"]["required"]
    passed = SHRUG not in call["messages"][-1]["content"]
    verdict = {"reason": "It gives up, and offers no next step.", "passed": passed}
    return chat_reply(json.dumps({criterion: verdict}))


@examples(file="eval-file.md#the-eval-file", run="eval-file.md#the-eval-file:2")
def test_the_eval_file(file, run, project, terminal, serve):
    rows = "".join(f'{question},"{answer}"\n' for question, answer in ANSWERS.items())
    files = {"agent.py": agent_that_gives(ANSWERS), "cases.csv": f"Question,Answer\n{rows}", "prompts/system.txt": "Hi"}
    write_files(project.folder, files | {".env": "", "shipworthy.yaml": file.aimed_at(serve(judge)).runnable()})
    terminal.follow(run)


@pytest.mark.parametrize("key", EVALS)
def test_an_evals_keys_and_its_run(key, project, terminal, api, serve):
    api.add_model(serve(judge).url, model="openai/gpt-5.4-mini")
    write_project(project, BLOCKS[key].runnable())
    terminal.follow(BLOCKS[f"{key}:2"])


@examples(run="failures.md#working-through-failures", again="failures.md#working-through-failures:2")
def test_running_what_failed(run, again, project, terminal):
    write_project(project, f"evaluators: [{RIGHT}]")
    terminal.follow(run)
    write_files(project.folder, {"agent.py": agent_that_gives(ANSWERS)})
    terminal.follow(again)


@examples(
    start="experiments.md#experiments",
    schedule="experiments.md#schedules",
    themes="failures.md#themes",
    again="failures.md#on-the-server",
)
def test_a_stored_eval(start, schedule, themes, again, terminal, api, serve):
    api.add_agent(serve(lambda call: {"output": FLAWED[call["input"]]}).url, "support")
    api.add_dataset([{"input": question, "expected": answer} for question, answer in ANSWERS.items()])
    api.post("/evaluators", **RIGHT)
    api.post("/evals", name="answers", agent="support", dataset="cases", evaluators=["right"])
    terminal.follow(start, schedule)
    api.delete("/schedules/nightly")

    theme = {"name": "Gives up on refunds", "description": "It says that it does not know.", "failures": [1, 2, 3]}
    api.add_model(serve(lambda _: chat_reply(json.dumps({"themes": [theme]}))).url, model="openai/gpt-5.4-mini")
    api.add_version(serve(lambda call: {"output": ANSWERS[call["input"]]}).url, "support")
    terminal.ids[EXPERIMENT] = api.every("/experiments")[0]["id"]
    terminal.follow(themes, again)


@examples(
    file="importing.md#importing-test-cases",
    create="datasets.md#datasets",
    listing="cli.md#stored-things",
    tidying="tidying.md#renaming-archiving-and-deleting",
)
def test_a_dataset(file, create, listing, tidying, terminal):
    terminal.follow(file, create, listing, tidying)


@examples(
    file="importing.md#importing-test-cases",
    preview="importing.md#importing-test-cases:2",
    post="importing.md#importing-test-cases:3",
)
def test_an_import(file, preview, post, terminal, api):
    api.add_dataset([])
    terminal.follow(file, preview, post)


@examples(status="operating.md#operating")
def test_the_status(status, terminal, server):
    terminal.env = terminal.env | {"SHIPWORTHY_HOME": str(server.home), "SHIPWORTHY_URL": "", "SHIPWORTHY_TOKEN": ""}
    terminal.follow(status)
