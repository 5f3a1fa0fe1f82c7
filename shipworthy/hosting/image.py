"""An agent's image: a hash of its folder as it is on disk, without the files that cannot be its code."""

import hashlib
import json
import os
import re
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from shipworthy.evalfile.references import data_files
from shipworthy.home import home, home_folder

_SKIPPED_FOLDERS = re.compile(
    r"\.(git|hg|svn|idea|vscode|tox|nox|cache|hypothesis|ipynb_checkpoints|shipworthy|\w+_cache)"
    r"|__pycache__|node_modules|.*\.egg-info"
)
_SKIPPED_FILES = re.compile(
    r"\.env(\..*|rc)?|.*\.(env|pyc|log|swp)|.*~|\.git|\.DS_Store|\.coverage|nohup\.out|shipworthy\.schema\.json"
)
# Any of these in a folder makes it a virtualenv, a conda environment or a cache.
_FOLDER_MARKS = {"pyvenv.cfg", "conda-meta", "CACHEDIR.TAG"}
# Every report that we write has one of these near its top.
_REPORT_MARK = re.compile(
    rb'\A\{\s*"shipworthy_report"|^<testsuites name="shipworthy"|^<!-- shipworthy report -->|^Shipworthy report: ', re.M
)
_REPORT_SUFFIXES = {"", ".json", ".xml", ".md", ".txt", ".out", ".html"}
_REPORT = "report"
_SETTLED_NS = 2_000_000_000


def image_of(folder: Path, *, without: Iterable[Path] = (), always: Iterable[Path] = ()) -> str:
    """`always` is hashed even when git ignores it or it lies elsewhere."""
    folder = folder.resolve()
    files = dict(_walk(str(folder), "", _git_ignored(folder), {os.path.realpath(home())}))
    left_out = [*without, *(path for name in files for path in _eval_file_and_data(folder, name))]
    for path in left_out:
        files.pop(os.path.relpath(path.parent.resolve() / path.name, folder), None)
    files.update({os.path.relpath(path.resolve(), folder): path.stat() for path in always})
    digests = _digests(folder, _without_our_output(files))
    listing = sorted((name, digest) for name, digest in digests.items() if digest != _REPORT)
    return "sha256:" + hashlib.sha256(json.dumps(listing).encode()).hexdigest()


def _walk(folder: str, prefix: str, ignored: set[str], seen: set[str]) -> Iterator[tuple[str, os.stat_result]]:
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError:
        return
    names = {entry.name for entry in entries}
    if prefix and (names & _FOLDER_MARKS or {"token", "server.json"} <= names):
        return
    seen.add(os.path.realpath(folder))
    for entry in entries:
        name = prefix + entry.name
        if name in ignored:
            continue
        with suppress(OSError):  # Removed meanwhile, or a link that leads nowhere.
            if entry.is_file() and not _SKIPPED_FILES.fullmatch(entry.name):
                yield name, entry.stat()
            elif entry.is_dir() and not _SKIPPED_FOLDERS.fullmatch(entry.name) and _is_new(entry.path, seen):
                yield from _walk(entry.path, name + "/", ignored, seen)


def _is_new(folder: str, seen: set[str]) -> bool:
    return os.path.realpath(folder) not in seen


def _git_ignored(folder: Path) -> set[str]:
    """Outside a repository a .gitignore still counts, so an unpacked archive has its checkout's image."""
    if not shutil.which("git"):
        return set()
    if any((parent / ".git").exists() for parent in (folder, *folder.parents)):
        ignored = _ask_git(folder)
        # A project that an outer repository ignores as a whole is not part of that repository.
        if ignored is not None and "." not in ignored:
            return ignored
    if not (folder / ".gitignore").exists():
        return set()
    with tempfile.TemporaryDirectory() as empty:
        subprocess.run(["git", "init", "--bare", "--template=", empty], capture_output=True, check=False)
        return _ask_git(folder, f"--git-dir={empty}", "--work-tree=.") or set()


def _ask_git(folder: Path, *options: str) -> set[str] | None:
    command = ["git", *options, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"]
    listed = subprocess.run(command, cwd=folder, capture_output=True, check=False)
    return None if listed.returncode else {os.fsdecode(name).rstrip("/") for name in listed.stdout.split(b"\0")}


def _eval_file_and_data(folder: Path, name: str) -> list[Path]:
    """Every eval file counts, not only the one being run: `smoke.yaml` and `full.yaml` test the same image."""
    return data_files(folder / name) if name.endswith((".yaml", ".yml")) else []


def _without_our_output(files: dict[str, os.stat_result]) -> dict[str, os.stat_result]:
    """Leaves out where this command's output is going: by `>`, or by `tee`, whose file is still empty."""
    outputs = set()
    for descriptor in (1, 2):
        with suppress(OSError):
            outputs.add(os.fstat(descriptor)[1:3])
    return {
        name: stat
        for name, stat in files.items()
        if stat[1:3] not in outputs and (stat.st_size or name.endswith(".py"))
    }


def _digests(folder: Path, files: dict[str, os.stat_result]) -> dict[str, str]:
    """Like git's index, a cache spares reading the files that have not been touched."""
    cache = home_folder("images") / hashlib.sha256(os.fsencode(folder)).hexdigest()
    try:
        known = json.loads(cache.read_bytes())
    except (OSError, ValueError):
        known = {}
    settled_before = time.time_ns() - _SETTLED_NS
    digests, keep = {}, {}
    for name, stat in files.items():
        key = f"{name} {stat.st_ino} {stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}"
        with suppress(OSError):  # What we cannot read, the agent cannot either.
            digests[name] = known.get(key) or _digest(folder / name)
            if stat.st_ctime_ns < settled_before:  # A newer file could change again within one tick of the clock.
                keep[key] = digests[name]
    if keep != known:
        cache.write_text(json.dumps(keep))
    return digests


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        if path.suffix in _REPORT_SUFFIXES and _REPORT_MARK.search(file.read(1024)):
            return _REPORT
        file.seek(0)
        return hashlib.file_digest(file, "sha256").hexdigest()
