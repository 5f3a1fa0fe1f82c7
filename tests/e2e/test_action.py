"""The GitHub Action: linted, and its script run as a runner would run it."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from runtime.programs import fetched
from shipworthy.evalfile.document import Document, environment_of
from tests.support.data import ROOT
from tests.support.manual import BLOCKS
from tests.support.projects import wrong_below

ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
STEPS = ACTION["runs"]["steps"]


def shown_workflows():
    return [block.text for block in BLOCKS.values() if block.language == "yaml" and block.text.startswith("on:")]


def test_the_action_and_the_manuals_workflows_pass_actionlint(tmp_path):
    workflows = tmp_path / ".github" / "workflows"
    workflows.mkdir(parents=True)
    (tmp_path / ".git").mkdir()
    (tmp_path / "action.yml").write_text((ROOT / "action.yml").read_text())
    shown = shown_workflows()
    assert shown
    for number, workflow in enumerate(shown):
        (workflows / f"{number}.yml").write_text(re.sub(r"OWNER/shipworthy@\w+", "./", workflow))
    # actionlint reads a composite action's inputs and outputs, but checks steps only in a workflow.
    inputs = {name: {"type": "string"} for name in ACTION["inputs"]}
    job = {"runs-on": "ubuntu-latest", "steps": STEPS}
    job["outputs"] = {name: output["value"] for name, output in ACTION["outputs"].items()}
    (workflows / "steps.yml").write_text(yaml.dump({"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"a": job}}))

    actionlint, shellcheck = (
        fetched(name, version, "SHIPWORTHY_CACHE_DIR") / name
        for name, version in (("actionlint", "1"), ("shellcheck", "0"))
    )
    done = subprocess.run([actionlint, "-shellcheck", shellcheck], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_no_input_is_spliced_into_a_script():
    assert not [step for step in STEPS if "${{" in step.get("run", "")]


def run_step(name, tmp_path, folder, env, **context):
    """`context` has the step's variables that do not come from an input."""
    step = next(step for step in STEPS if step.get("name") == name)
    inputs = {name: each["default"] for name, each in ACTION["inputs"].items()} | context.pop("inputs", {})
    found = {name: re.search(r"inputs\.([\w-]+)", value) for name, value in step["env"].items()}
    own = {name: inputs[match[1]] if match else context[name] for name, match in found.items()}
    own |= {"RUNNER_TEMP": str(tmp_path), "GITHUB_OUTPUT": str(tmp_path / "output")}
    own["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    return subprocess.run(["bash", "-eo", "pipefail", "-c", step["run"]], cwd=folder, env=env | own).returncode


def program(path, script):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return str(path)


def test_in_a_container_its_python_finds_its_library_and_the_agent_keeps_the_jobs(tmp_path, env, monkeypatch):
    finds_library = f'[ "$LD_LIBRARY_PATH" = "{tmp_path}/x64/lib:/job/lib" ] || exit 127'
    python = program(tmp_path / "x64/bin/python", finds_library)
    program(tmp_path / "shipworthy-venv/bin/pip", finds_library)
    program(tmp_path / "shipworthy-venv/bin/shipworthy", f'{finds_library}; printf %s "$LD_LIBRARY_PATH_ORIG" > kept')
    env["LD_LIBRARY_PATH"] = "/job/lib"

    assert run_step("Install Shipworthy", tmp_path, tmp_path, env, PYTHON=python) == 0
    assert run_step("Run the evals", tmp_path, tmp_path, env, OUR_PYTHON=python, NO_SECRETS="false") == 0

    monkeypatch.setenv("LD_LIBRARY_PATH", f"{tmp_path}/x64/lib:/job/lib")
    monkeypatch.setenv("LD_LIBRARY_PATH_ORIG", (tmp_path / "kept").read_text())
    assert environment_of(Document(tmp_path / "file", ""))["LD_LIBRARY_PATH"] == "/job/lib"


@pytest.mark.parametrize(("no_secrets", "server"), [("true", ""), ("false", "https://evals.example.com")])
def test_only_a_pull_request_without_secrets_runs_without_the_server(tmp_path, env, no_secrets, server):
    program(tmp_path / "shipworthy-venv/bin/shipworthy", 'printf %s "$SHIPWORTHY_URL" > asked')
    inputs = {"url": "https://evals.example.com"}

    run_step("Run the evals", tmp_path, tmp_path, env, inputs=inputs, OUR_PYTHON=sys.executable, NO_SECRETS=no_secrets)

    assert (tmp_path / "asked").read_text() == server


def test_the_manuals_workflow_keeps_its_cache_and_leaves_forks_uncommented():
    [workflow] = [yaml.safe_load(each) for each in shown_workflows() if "actions/cache" in each]
    [schedule], steps = workflow[True]["schedule"], workflow["jobs"]["evals"]["steps"]
    *_, days, months, weekdays = schedule["cron"].split()

    assert (days, months, len(weekdays.split(",")) > 1) == ("*", "*", True)
    assert [step["uses"] for step in steps if "if" not in step][-1].startswith("actions/cache/restore")
    assert "head.repo.full_name == github.repository" in steps[-1]["if"]


def test_its_script_gates_a_job(project, api, tmp_path):
    (tmp_path / "shipworthy-venv").symlink_to(Path(sys.executable).parents[1])

    def run(**inputs):
        context = {"inputs": inputs, "OUR_PYTHON": sys.executable, "NO_SECRETS": "false"}
        code = run_step("Run the evals", tmp_path, project.folder, project.env, **context)
        return code, (tmp_path / "output").read_text().splitlines()[-1]

    folder, require = "my $(reports)", "require: {no_regression: true}"
    inputs = {"url": project.env.pop("SHIPWORTHY_URL"), "token": project.env.pop("SHIPWORTHY_TOKEN")}
    inputs |= {"reports": folder, "baseline": f"{folder}/report.json"}
    project.write(cases=range(30), eval_more=require)
    assert run(**inputs) == (0, "verdict=passed")
    project.write(wrong_below(30), range(30), eval_more=require)
    assert run(**inputs, sample="20") == (1, "verdict=failed")
    assert "20 broken of 20" in (project.folder / folder / "summary.md").read_text()
