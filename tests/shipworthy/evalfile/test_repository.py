"""Which repository and branch an eval file is in."""

import json

import pytest

from shipworthy.evalfile.repository import branch_of, identities, repository_name
from tests.support.projects import git, repository


def test_git_names_the_branch(tmp_path):
    assert branch_of(tmp_path, {}) is None
    assert branch_of(tmp_path, {}, "fix") == "fix"
    folder = repository(tmp_path / "repo", "master")
    assert branch_of(folder, {}) is None
    git(folder, "checkout", "-q", "--detach")
    assert branch_of(folder, {}) is None
    git(folder, "commit", "--allow-empty", "-m", "Ahead")
    assert branch_of(folder, {}) == "detached HEAD"
    git(folder, "checkout", "-q", "-b", "fix/tone")
    assert [branch_of(folder, {}, named) for named in (None, "main", "master")] == ["fix/tone", None, None]


def test_a_clone_knows_an_unusual_default_branch(tmp_path):
    git(tmp_path, "clone", "-q", repository(tmp_path / "repo", "develop"), "clone")
    assert branch_of(tmp_path / "clone", {}) is None
    git(tmp_path / "clone", "checkout", "-q", "-b", "main")
    assert branch_of(tmp_path / "clone", {}) == "main"


@pytest.mark.parametrize(
    ("job", "branch"),
    [
        ({"GITHUB_REF": "refs/heads/develop"}, None),
        ({"GITHUB_REF": "refs/heads/main"}, "main"),
        ({"GITHUB_REF": "refs/tags/develop"}, "refs/tags/develop"),
        ({"GITHUB_REF": "refs/pull/7/merge", "GITHUB_HEAD_REF": "develop"}, "develop"),
        ({"GITHUB_REF": "refs/heads/develop", "GITHUB_SHA": "another commit"}, "checked-out"),
        ({"GITHUB_REF": "refs/heads/develop", "GITHUB_WORKSPACE": "/elsewhere"}, "checked-out"),
    ],
)
def test_github_names_the_branch(tmp_path, job, branch):
    (tmp_path / "event").write_text(json.dumps({"repository": {"default_branch": "develop"}}))
    folder = repository(tmp_path / "repo", "checked-out")
    assert branch_of(folder, {"GITHUB_EVENT_PATH": str(tmp_path / "event"), "GITHUB_HEAD_REF": ""} | job) == branch


@pytest.mark.parametrize(
    ("job", "branch"),
    [
        ({"CI_COMMIT_BRANCH": "develop"}, None),
        ({"CI_COMMIT_BRANCH": "fix"}, "fix"),
        ({"CI_MERGE_REQUEST_SOURCE_BRANCH_NAME": "develop"}, "develop"),
    ],
)
def test_gitlab_names_the_branch(tmp_path, job, branch):
    assert branch_of(tmp_path, {"CI_DEFAULT_BRANCH": "develop", "CI_PROJECT_DIR": str(tmp_path)} | job) == branch


@pytest.mark.parametrize(
    "url",
    [
        "git@example.com:Acme/Agents.git",
        "https://example.com/acme/agents/",
        "https://ci:secret@example.com/acme/agents.git",
        "ssh://git@example.com:2222/acme/agents.git",
        "work:acme/agents",
    ],
)
def test_a_repository_has_one_name(url):
    assert repository_name(url) == "acme/agents"


def test_a_file_is_the_same_in_every_clone_and_job(tmp_path):
    home = repository(tmp_path / "home")
    git(tmp_path, "clone", "-q", "--depth=1", home.as_uri(), "clone")
    git(home, "worktree", "add", "-q", tmp_path / "tree")
    assert len({identities(tmp_path / name / "a.yaml", {})[0] for name in ("home", "clone", "tree")}) == 1
    assert identities(home / "a.yaml", {})[0] != identities(home / "b.yaml", {})[0]
    git(home, "remote", "add", "origin", "git@example.com:acme/agents.git")
    job = {"GITHUB_WORKSPACE": str(tmp_path), "GITHUB_REPOSITORY": "Acme/agents"}
    assert identities(home / "a.yaml", {})[0] == identities(tmp_path / "a.yaml", job)[0]
