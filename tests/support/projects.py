"""A user's project folder, in which the real command runs."""

import json
import subprocess
import sys
import tomllib

from tests.support.data import ROOT

ECHO = "def agent(x): return x"
PLUGIN = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["entry-points"]["pytest11"]["shipworthy"]


class Project:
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


def git(folder, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    done = subprocess.run(["git", *identity, *arguments], cwd=folder, check=True, capture_output=True, text=True)
    return done.stdout.strip()


def repository(folder, branch="main"):
    folder.mkdir(exist_ok=True)
    git(folder, "init", "-q", "-b", branch)
    git(folder, "commit", "-q", "--allow-empty", "-m", "Begin")
    return folder


def wrong_below(limit):
    return f"def agent(x): return -1 if x < {limit} else x"


def expects_word(name, word):
    return {"name": name, "type": "simulated", "says": ["hi"], "checks": [{"op": "reply_contains", "value": word}]}


def write_file(project, url, *, cases=(1, 2), model="openai/one", evaluator=None, tests=(), **agent):
    project.write(cases=cases)
    evaluator = evaluator or {"name": "right", "kind": "reference", "config": {"fields": "all"}}
    content = {
        "agent": {"name": "a", **({"url": url} if url else {}), **agent},
        "models": [{"name": "m", "model": model}] if isinstance(model, str) else [{"name": "m", **model}],
        "evals": [{"name": "answers", "dataset": "cases.jsonl", "evaluators": [evaluator]}],
        "tests": list(tests),
    }
    (project.folder / "shipworthy.yaml").write_text(json.dumps(content))
    return project


def greeter(call):
    return {"output": "hello" if call.get("messages") else call["input"]}


def run_pytest(project, *arguments, code):
    command = [sys.executable, "-m", "pytest", "-p", PLUGIN, "-q", "--strict-markers", *arguments]
    env = project.env | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    done = subprocess.run(command, cwd=project.folder, env=env, capture_output=True, text=True)
    assert done.returncode == code, done.stdout + done.stderr
    assert "Traceback" not in done.stdout
    return done.stdout


def write_files(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
