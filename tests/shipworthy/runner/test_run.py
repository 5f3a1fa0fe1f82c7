"""`shipworthy run` against a real server."""

import json
import shutil
import signal
from xml.etree import ElementTree

import pytest

from shipworthy import Client
from shipworthy.evalfile.loader import load
from shipworthy.evalfile.request import apply
from tests.support.data import ROOT
from tests.support.projects import Project
from tests.support.server import eventually

EXAMPLES = ROOT / "examples"


def test_a_second_run_changes_nothing(project):
    project.write("def agent(x):\n    print('noise')\n    return x")
    (project.folder / "report.json").write_text(project.call("run", "--json", "--junit", "junit.xml"))
    (project.folder / "report.txt").write_text(project.call("run"))
    last = project.run()
    assert (last["version"], last["dataset_version"], last["evaluators"][0]["version"]) == (1, 1, 1)


def test_exit_codes_and_reasons(project):
    agent = "def agent(x): return 6 // x"
    good, bad, crash = ({"input": x, "expected": 3} for x in (2, 3, 0))
    project.write(agent, [good, bad, crash])
    shown = project.call("run", "--junit", "out/junit.xml", code=1)
    assert all(text in shown for text in ("expected 3, got 2", "ZeroDivisionError", "1/3 (33.3%)"))
    counts = ElementTree.parse(project.folder / "out/junit.xml").getroot().attrib
    assert (counts["tests"], counts["failures"], counts["errors"]) == ("3", "1", "1")
    assert project.write(agent, [good, crash]).run(code=3)["verdict"] == "inconclusive"
    assert project.write(agent, [good, bad], eval_more="require: {items_passed: 0.5}").run()["verdict"] == "passed"


def test_only_the_files_items_run_and_unchanged_ones_keep_their_ids(project, api):
    project.write(cases=[1, 2, 2, 3]).run()
    api.post("/datasets/cases/items", items=[{"input": "by hand", "expected": "no"}])
    runs = project.write(cases=[4, 3, 2]).run()["runs"]
    assert {run["input"]: run["item_id"] for run in runs} == {2: 2, 3: 4, 4: 6}
    assert [item["input"] for item in api.every("/datasets/cases/items")] == [2, 3, "by hand", 4]


def test_two_projects_keep_their_own_rows(project, api, tmp_path):
    other = Project(tmp_path / "other", project.env).write(
        cases=[{"input": {"a": 1}, "expected": {"a": 1}}], fields="[a]"
    )
    assert project.write().run()["eval"] == "answers"
    assert other.run()["eval"].startswith("answers@")
    assert api.get("/evaluators/right")["config"] == {"fields": "all"}
    assert api.get("/datasets/cases")["items"] == 2


def test_a_refused_file_stores_nothing(project, api):
    assert "line 5: evals.0.evaluators.0.config" in project.write(fields="7").call("run", code=2)
    project.write()
    (project.folder / "cases.jsonl").write_text('{"input": 1}\n{oops\n')
    assert "cases.jsonl: line 2" in project.call("run", code=2)
    assert api.every("/agents") == api.every("/datasets") == []


def test_prompt_and_env_files_reach_the_agent(project):
    agent = "import os\ndef agent(x, context): return context.config.prompts['system'] + os.environ['WORD']"
    more = "env_file: .env, config: {prompts: {system: {file: system.txt}}}"
    project.write(agent, ["ab"], agent_more=more)
    (project.folder / "system.txt").write_text("a")
    (project.folder / ".env").write_text("WORD=b")
    first = project.run()
    (project.folder / "system.txt").write_text("c")
    assert project.run(code=1)["image"] != first["image"]


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGHUP])
def test_ctrl_c_cancels(project, how):
    inherited = signal.signal(signal.SIGHUP, signal.SIG_DFL)  # The tests themselves may run under nohup.
    process = project.write("import time\ndef agent(x): open('began', 'w'); time.sleep(600)").start("run", "--json")
    signal.signal(signal.SIGHUP, inherited)
    eventually((project.folder / "began").exists)
    process.send_signal(how)
    report = json.loads(process.communicate()[0])
    assert (process.returncode, report["evals"][0]["status"]) == (3, "cancelled")


def test_killing_the_command_is_not_held_against_its_agent(project, api):
    process = project.write("import time\ndef agent(x): open('began', 'w'); time.sleep(600)", [1]).start("run")
    eventually((project.folder / "began").exists)
    process.kill()
    process.communicate()
    [run] = api.runs(api.wait(api.every("/experiments")[0]["id"]))
    assert (run["error"]["code"], run["error"]["fault"]) == ("host_stopped", "platform")


def test_an_exception_is_the_runs_reason_and_what_was_read_before_it_counts(project):
    agent = "def agent(x, context): raise ValueError(context.config.prompts['system'])"
    project.write(agent, [1], agent_more="config: {prompts: {system: a}}")
    result = project.run("--set", "prompts.system=ç", code=3)
    assert (result["runs"][0]["error"]["message"], result["warnings"]) == ("The agent answered 500: ValueError: ç", [])


def test_an_agent_that_dies_ends_the_run(project):
    assert project.write("import os\ndef agent(x): os._exit(9)", range(30)).run(code=3)["verdict"] == "inconclusive"


@pytest.mark.parametrize("example", ["python", "node"])
def test_examples_pass(project, example):
    if example == "node" and not shutil.which("node"):
        pytest.skip("needs Node")
    assert project.run(EXAMPLES / example / "shipworthy.yaml")["verdict"] == "passed"


def test_the_starter_passes_and_is_never_overwritten(project):
    project.call("init")
    assert project.run()["summary"]["items_passed"] == 3
    assert "would be overwritten" in project.call("init", code=2)


def test_two_runs_share_the_server_that_one_of_them_starts(tmp_path, env):
    quick = Project(tmp_path / "quick", env).write()
    slow = Project(tmp_path / "slow", env).write("import time\ndef agent(x): time.sleep(2); return x")
    first = quick.start("run")
    eventually((tmp_path / "home" / "server.json").exists)
    slow.run()
    assert "passed" in first.communicate()[0]
    assert first.returncode == 0
    assert not (tmp_path / "home" / "server.json").exists()


def test_a_prompt_agent_is_stored_with_its_instructions(project, api):
    (project.folder / "system.txt").write_text("Be brief.")
    (project.folder / "prompt.yaml").write_text(
        "agent: {name: p, prompt: {model: m, instructions: {file: system.txt}}}\n"
        "models: [{name: m, model: openai/stand-in, api_base: 'http://127.0.0.1:9'}]"
    )
    version = apply(Client(api.url, api.token), load(project.folder / "prompt.yaml"), {})["version"]
    assert (version["target"]["kind"], version["config"]["prompts"]) == ("prompt", {"system": "Be brief."})
