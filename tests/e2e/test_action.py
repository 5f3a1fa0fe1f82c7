"""The GitHub Action: linted, and its script run as a runner would run it."""

import os
import re
import subprocess
import sys
from pathlib import Path

import yaml

from runtime.programs import fetched
from tests.support.data import ROOT
from tests.support.projects import wrong_below

ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
STEPS = ACTION["runs"]["steps"]


def test_the_action_and_the_manuals_workflows_pass_actionlint(tmp_path):
    workflows = tmp_path / ".github" / "workflows"
    workflows.mkdir(parents=True)
    (tmp_path / ".git").mkdir()
    (tmp_path / "action.yml").write_text((ROOT / "action.yml").read_text())
    shown = re.findall(r"```yaml\n(on:.*?)```", (ROOT / "docs" / "ci.md").read_text(), re.S)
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


def test_its_script_gates_a_job(project, api, tmp_path):
    (tmp_path / "shipworthy-venv").symlink_to(Path(sys.executable).parents[1])
    step = next(step for step in STEPS if step.get("id") == "run")

    def run(**given):
        inputs = {name: each["default"] for name, each in ACTION["inputs"].items()} | given
        env = {name: inputs[re.search(r"inputs\.([\w-]+)", value)[1]] for name, value in step["env"].items()}
        env |= {"RUNNER_TEMP": str(tmp_path), "GITHUB_OUTPUT": str(tmp_path / "output")}
        env["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        command = ["bash", "-eo", "pipefail", "-c", step["run"]]
        code = subprocess.run(command, cwd=project.folder, env=project.env | env).returncode
        return code, (tmp_path / "output").read_text().splitlines()[-1]

    folder, require = "my $(reports)", "require: {no_regression: true}"
    inputs = {"url": project.env.pop("SHIPWORTHY_URL"), "token": project.env.pop("SHIPWORTHY_TOKEN")}
    inputs |= {"reports": folder, "baseline": f"{folder}/report.json"}
    project.write(cases=range(30), eval_more=require)
    assert run(**inputs) == (0, "verdict=passed")
    project.write(wrong_below(30), range(30), eval_more=require)
    assert run(**inputs, sample="20") == (1, "verdict=failed")
    assert "20 broken of 20" in (project.folder / folder / "summary.md").read_text()
