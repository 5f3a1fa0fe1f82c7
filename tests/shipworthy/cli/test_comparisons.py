"""Comparing and shipping from the command line, and the live config in production."""

import json
import os
import socket
import subprocess
import sys

import pytest

from shipworthy import LiveConfig
from tests.support.api import numbered
from tests.support.server import eventually
from tests.support.stand_ins import echo

AGENT = """
from shipworthy import capability

@capability(params={"below": 20, "unread": 1})
def answer(number, context):
    context.report_usage("gpt-4o", 4000, 0)
    return number if number < context.config.params["below"] else -1
"""
FILE = """\
agent:
  name: counter  # Stays.
  python: agent.py:answer
  config:
    prompts: {system: {file: system.txt}}
evals:
  - name: answers
    dataset: cases.jsonl
    evaluators: [{name: right, kind: reference, config: {fields: all}}]
    require: {items_passed: 0.2}
"""


@pytest.fixture
def cli(api, tmp_path):
    """Runs a command in a project whose agent passes 20 of its 60 cases, at a cent each."""
    folder = tmp_path / "project"
    folder.mkdir()
    cases = "".join(json.dumps(item) + "\n" for item in numbered(60))
    for name, text in {"agent.py": AGENT, "shipworthy.yaml": FILE, "cases.jsonl": cases, "system.txt": "Old."}.items():
        (folder / name).write_text(text)
    own = {"SHIPWORTHY_URL": api.url, "SHIPWORTHY_TOKEN": api.token, "SHIPWORTHY_HOME": str(tmp_path / "home")}
    environment = os.environ | own | {"PYTHONPATH": os.pathsep.join(sys.path)}

    def call(*arguments, code=0):
        command = [sys.executable, "-m", "shipworthy", *arguments]
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, check=False)
        assert done.returncode == code, done.stdout + done.stderr
        return done.stdout + done.stderr

    call.folder = folder
    return call


def test_an_override_is_judged_promoted_and_pulled(api, cli):
    assert "no baseline yet" in cli("run")

    output = cli(
        "run", "--set", "params.below=40", "--set", "params.unread=2", "--set", "prompts.system=New.", "--promote"
    )

    assert output.splitlines()[1] == "20 of 60 runs fell short:"
    assert "\nBetter than exp_" in output
    for words in ("20 fixed and 0 broken", "params.unread was never read", "about $0.60", "counter v2 is live"):
        assert words in output
    assert "system.txt" in cli("pull")
    assert (cli.folder / "system.txt").read_text() == "New."
    edited = FILE.replace("evals:", "    params:\n      below: 40\n      unread: 2\nevals:")
    assert (cli.folder / "shipworthy.yaml").read_text() == edited
    assert "already hold" in cli("pull")


def test_a_worse_version_is_not_promoted_even_when_the_evaluators_changed(api, cli):
    cli("run", "--set", "params.below=60", "--promote")
    (cli.folder / "shipworthy.yaml").write_text(FILE.replace("fields: all", "fields: all, mode: number"))
    (cli.folder / "agent.py").write_text(AGENT + "# Changed.\n")

    output = cli("run")
    assert all(words in output for words in ("is scored again", "Worse than", "add `no_regression: true`"))
    assert "it is worse than the baseline" in cli("run", "--promote", code=1)
    assert "Not promoted: it did not pass" in cli("run", "--promote", "--set", "params.below=1", code=1)
    assert api.get("/agents/counter")["live"] == 2


def test_limits_cut_a_run_short(api, cli):
    cli("run")

    assert "reached its max_cost" in cli("run", "--max-cost", "0.02", "--concurrency", "1", code=3)
    stopped = cli("run", "--set", "params.below=0", "--stop-early", "--concurrency", "1", code=1)
    assert all(words in stopped for words in ("Worse than", "settled early"))
    assert "its params are: below, unread" in cli("run", "--set", "params.bellow=1", code=2)
    assert "models.KEY=VALUE" in cli("run", "--set", "below=1", code=2)


def test_commands_on_stored_results(api, cli, serve):
    api.add_eval(serve(echo).url, [*numbered(2), {"input": 2, "metadata": {"topic": "x"}}])
    api.run(pack_size=9)
    experiment = api.run(pack_size=9)["id"]

    assert "Undecided against" in cli("experiments", "compare", experiment)
    assert "2/3 (66.7%)" in cli("evals", "matrix", "answers")
    assert "(none)" in cli("experiments", "slices", experiment, "--by", "topic")
    assert len(cli("experiments", "export", experiment).splitlines()) == 4
    fill = cli("datasets", "fill", "cases", "--agent", "agent").split()[-1]
    assert "updated: 1" in cli("experiments", "save-outputs", fill)
    assert "next_run" in cli("schedules", "create", "yearly", "--eval", "answers", "--cron", "@yearly")
    cli("drafts", "edit", "agent", "--set", "params.top=3")
    assert json.loads(cli("drafts", "publish", "agent", "--json"))["config"]["params"] == {"top": 3}
    assert "publish" in cli("agents", "deployments", "agent")


def test_the_demo_tells_the_whole_story(api, cli):
    output = cli("demo")

    story = ["amount_error", "\n20/40 (50.0%) items passed.\n", "expected 128, got 4", "find_amount [step]"]
    story += ["amount=beside_currency", "agent calls", "Better than", "v2: candidate"]
    steps = [output.index(words) for words in story]
    assert len(output.splitlines()) < 70
    assert steps == sorted(steps)
    assert [version["status"] for version in api.every("/agents/demo-expenses/versions")] == ["live", "candidate"]


def test_the_live_config_follows_a_promotion_and_outlasts_the_server(api, serve, server, tmp_path, monkeypatch):
    monkeypatch.setenv("SHIPWORTHY_HOME", str(tmp_path))
    monkeypatch.setattr("shipworthy.sdk.live_config.TIMEOUT", 30)
    url = serve(echo).url
    api.add_agent(url, config={"models": {"main": "old"}})
    reader = api.as_role("viewer")
    live = LiveConfig("agent", {"params": {"top": 1}}, url=api.url, token=reader.token, refresh=0)
    assert (live.get().models["main"], live.get().params["top"]) == ("old", 1)

    api.add_version(url, config={"models": {"main": "new"}})
    api.post("/agents/agent/versions/2/promote")

    eventually(lambda: live.get().models["main"] == "new")
    eventually(lambda: any('"new"' in file.read_text() for file in (tmp_path / "live").glob("?" * 64)))
    api.delete(f"/tokens/{api.every('/tokens')[-1]['id']}")
    restarted = LiveConfig("agent", url=api.url, token=reader.token)
    assert (restarted.get().models["main"], restarted.version) == ("new", 2)


def test_with_no_server_and_no_copy_the_defaults_serve(tmp_path, monkeypatch):
    monkeypatch.setenv("SHIPWORTHY_HOME", str(tmp_path))
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unheard.getsockname()[1]}"
        live = LiveConfig("agent", {"models": {"main": "default"}}, url=url, token="any")

        assert (live.get().models["main"], live.version) == ("default", None)
