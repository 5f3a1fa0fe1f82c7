import subprocess

import pytest

from tests.cli.conftest import env, project  # noqa: F401

ECHO = "def agent(x): return x"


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


@pytest.fixture
def repo(project):  # noqa: F811
    repository(project.folder)
    return project
