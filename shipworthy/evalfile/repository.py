"""Where an eval file stands: in which repository, and on which branch."""

import json
import os
import re
import subprocess
from collections.abc import Mapping
from pathlib import Path

_USUAL_DEFAULTS = ("main", "master", "trunk")
# What comes before the path in `https://user@host:port/path` and in `user@host:path`.
_HOST = re.compile(r"\w[\w+.-]*://[^/]*|[^/]*:")


def _git(folder: Path, *arguments: str) -> str:
    """What a git command prints. Empty if it fails, or if there is no git."""
    # A job's container often runs as another user than the checkout's owner. These commands run no hook or program.
    command = ["git", "-c", "safe.directory=*", *arguments]
    try:
        done = subprocess.run(command, cwd=folder, capture_output=True, stdin=subprocess.DEVNULL, check=False)
    except OSError:
        return ""
    return "" if done.returncode else done.stdout.decode(errors="replace").strip()


def _job(folder: Path, environment: Mapping[str, str]) -> Mapping[str, str]:
    """The CI's variables, if they are about the checkout that this folder is in."""
    workspace = environment.get("GITHUB_WORKSPACE") or environment.get("CI_PROJECT_DIR")
    return {} if workspace and not folder.resolve().is_relative_to(Path(workspace).resolve()) else environment


def identities(path: Path, environment: Mapping[str, str]) -> list[str]:
    """Names for a file. The first is the same in every clone.

    The others are the names that it had before its repository had a remote, or before there was a repository.
    """
    path = path.resolve()
    folder, job = path.parent, _job(path.parent, environment)
    if top := _git(folder, "rev-parse", "--show-toplevel"):
        # The work trees of one repository share this folder.
        local = (folder / _git(folder, "rev-parse", "--git-common-dir")).resolve()
        remote = _git(folder, "config", "--get", f"remote.{_remote(folder)}.url")
        repositories = [remote, str(local)]
    else:
        top = job.get("GITHUB_WORKSPACE") or job.get("CI_PROJECT_DIR") or ""
        repositories = [job.get("GITHUB_REPOSITORY") or job.get("CI_PROJECT_PATH") or ""] if top else []
    found = [f"{repository_name(each)} {os.path.relpath(path, Path(top).resolve())}" for each in repositories if each]
    return list(dict.fromkeys([*found, str(path)]))


def project_of(path: Path) -> str:
    """A name for a file, such as `acme/shop/billing`: its repository and its folder there, or its folder alone."""
    folder = path.resolve().parent
    own = [] if path.stem == "shipworthy" else [path.stem]
    top = _git(folder, "rev-parse", "--show-toplevel")
    remote = top and _git(folder, "config", "--get", f"remote.{_remote(folder)}.url")
    repository = "/".join(repository_name(remote).split("/")[-2:]) or Path(top or folder).name
    inside = Path(os.path.relpath(folder, Path(top or folder).resolve())).parts
    return "/".join([repository, *inside, *own])


def repository_name(url: str) -> str:
    """A remote's path. Its host has aliases, ports and credentials that differ from one machine to the next."""
    path = url[host.end() :] if (host := _HOST.match(url)) else url
    return path.lower().strip("/").removesuffix(".git").strip("/")


def _remote(folder: Path) -> str:
    remotes = _git(folder, "remote").split()
    return "origin" if "origin" in remotes or not remotes else remotes[0]


def branch_of(folder: Path, environment: Mapping[str, str], named: str | None = None) -> str | None:
    """The branch, as `named`, the CI job or git gives it. None for the default branch, and outside git."""
    job = _job(folder, environment)
    # A fork's pull request may come from a branch that is called main.
    request = job.get("GITHUB_HEAD_REF") or job.get("CI_MERGE_REQUEST_SOURCE_BRANCH_NAME")
    if request and not named:
        return request[:200]
    default = _default_of_job(job) or _default_in_git(folder)
    name = named or _branch_of_job(folder, job) or _branch_in_git(folder, default)
    is_default = name == default if default else name in _USUAL_DEFAULTS
    return None if not name or is_default or named == "main" else name[:200]


def _default_of_job(job: Mapping[str, str]) -> str | None:
    try:
        return str(json.loads(Path(job["GITHUB_EVENT_PATH"]).read_bytes())["repository"]["default_branch"])
    except (OSError, ValueError, LookupError, TypeError):
        return job.get("CI_DEFAULT_BRANCH")


def _default_in_git(folder: Path) -> str | None:
    remote = f"refs/remotes/{_remote(folder)}/"
    if head := _git(folder, "symbolic-ref", "--quiet", f"{remote}HEAD"):
        return head.removeprefix(remote)
    known = _git(folder, "for-each-ref", "--format=%(refname)", "refs/heads/", remote).split()
    return next((name for name in _USUAL_DEFAULTS if {f"refs/heads/{name}", remote + name} & set(known)), None)


def _branch_of_job(folder: Path, job: Mapping[str, str]) -> str | None:
    """The CI job's branch. None if it has checked out another commit than the one that it was started for."""
    commit = job.get("GITHUB_SHA") or job.get("CI_COMMIT_SHA")
    if commit and _git(folder, "rev-parse", "HEAD") not in ("", commit):
        return None
    return job.get("GITHUB_REF", "").removeprefix("refs/heads/") or job.get("GITHUB_REF_NAME") or _on_gitlab(job)


def _on_gitlab(job: Mapping[str, str]) -> str | None:
    if tag := job.get("CI_COMMIT_TAG"):
        return f"refs/tags/{tag}"
    return job.get("CI_COMMIT_BRANCH") or job.get("CI_COMMIT_REF_NAME")


def _branch_in_git(folder: Path, default: str | None) -> str | None:
    if name := _git(folder, "branch", "--show-current"):
        return name
    if not (commit := _git(folder, "rev-parse", "HEAD")):
        return None
    # Many CI systems check out the commit at a branch's tip, and not the branch.
    tips = (f"refs/remotes/{_remote(folder)}/{default}", f"refs/heads/{default}")
    return default if any(_git(folder, "rev-parse", "--verify", tip) == commit for tip in tips) else "detached HEAD"
