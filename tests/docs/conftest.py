import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.stand_ins import echo
from tests.support.terminal import STRICT_CURL, Terminal


@pytest.fixture(scope="package", autouse=True)
def _late_in_the_day(server):
    """Other tests may have used the server. So that no example passes only when it runs first, no id starts at 1."""
    server.sql(
        "SELECT setval(quote_ident(sequencename)::regclass, coalesce(last_value, 0) + 100)"
        " FROM pg_sequences WHERE schemaname = 'public'"
    )


@pytest.fixture
def project(project):
    """With the command on its path, and the keys that the manual takes for granted."""
    project.env["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    project.env |= {"OPENAI_API_KEY": "stand-in", "SHOP_KEY": "stand-in", "no_proxy": "127.0.0.1"}
    return project


@pytest.fixture
def terminal(project):
    """Follows `console` blocks, and checks their output. tests/support/terminal.py says how."""
    return Terminal(project.folder, project.env)


@pytest.fixture
def shell(project):
    """Runs a block in bash, in a user's folder, against this test's environment. Any command that fails, fails it."""

    def run(block, typed=""):
        command = ["bash", "-eu", "-o", "pipefail", "-c", STRICT_CURL + block.runnable()]
        done = subprocess.run(command, cwd=project.folder, env=project.env, input=typed, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


@pytest.fixture
def python(api, monkeypatch, tmp_path):
    """Executes a block, given the names that its page takes for granted, and returns the names that it made."""
    for name, value in {"URL": api.url, "TOKEN": api.token, "HOME": tmp_path / "home"}.items():
        monkeypatch.setenv(f"SHIPWORTHY_{name}", str(value))
    monkeypatch.chdir(tmp_path)

    def run(block, **names):
        exec(block.runnable(), names)
        return names

    return run


@pytest.fixture
def support(api, serve):
    """The agent that the manual calls `support`, as a stand-in that echoes, and an empty dataset `cases`."""
    agent = serve(echo)
    api.add_agent(agent.url, "support", config={"prompts": {"system": "Be brief."}, "params": {"old": 1}})
    api.add_dataset([])
    return agent
