import json
import os
import subprocess
import sys

import pytest


class Project:
    """A user's folder, in which the real command runs."""

    def __init__(self, folder, env):
        self.folder, self.env = folder, env
        folder.mkdir()

    def write(self, agent="def agent(x): return x", cases=(1, 2), agent_more="", eval_more="", fields="all"):
        rows = (case if isinstance(case, dict) else {"input": case, "expected": case} for case in cases)
        (self.folder / "agent.py").write_text(agent)
        (self.folder / "cases.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        (self.folder / "shipworthy.yaml").write_text(
            f"agent: {{name: a, python: agent.py:agent, {agent_more}}}\n"
            "evals:\n- name: answers\n  dataset: cases.jsonl\n"
            f"  evaluators: [{{name: right, kind: reference, config: {{fields: {fields}}}}}]\n  {eval_more}\n"
        )
        return self

    def start(self, *arguments):
        command = [sys.executable, "-m", "shipworthy", *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(command, cwd=self.folder, env=self.env, text=True, **pipes)

    def call(self, *arguments, code=0):
        process = self.start(*arguments)
        out, err = process.communicate()
        assert process.returncode == code, out + err
        assert "Traceback" not in err
        return err if code == 2 else out

    def json(self, *arguments, code=0):
        return json.loads(self.call(*arguments, "--json", code=code))

    def run(self, *arguments, code=0):
        return self.json("run", *arguments, code=code)["evals"][0]


@pytest.fixture
def env(tmp_path):
    inherited = {
        name: value for name, value in os.environ.items() if not name.startswith(("SHIPWORTHY_", "GITHUB_", "CI_"))
    }
    return inherited | {"SHIPWORTHY_HOME": str(tmp_path / "home")}


@pytest.fixture
def project(tmp_path, env, api):
    return Project(tmp_path / "project", env | {"SHIPWORTHY_URL": api.url, "SHIPWORTHY_TOKEN": api.token})
