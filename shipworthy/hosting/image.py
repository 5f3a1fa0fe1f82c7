"""An agent's image: a hash of its files as they are on disk, without those that cannot be its code."""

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
from dataclasses import dataclass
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


@dataclass
class Files:
    paths: set[Path]
    # Those that were found and left out. All count: `smoke.yaml` and `full.yaml` test the same image.
    eval_files: list[Path]

    def leave_out(self, paths: Iterable[Path]) -> None:
        self.paths -= {path.parent.resolve() / path.name for path in paths}


def files_in(folder: Path, without: Iterable[Path] = ()) -> Files:
    """What could be code or its data. `folder` has no link in its path."""
    names = _walk(str(folder), "", _git_ignored(folder), {os.path.realpath(home())})
    paths = {folder / name for name in names}
    files = Files(paths, [path for path in paths if path.suffix in (".yaml", ".yml") and data_files(path)])
    files.leave_out([*without, *(path for each in files.eval_files for path in data_files(each))])
    return files


def not_ignored(root: Path, paths: set[Path]) -> set[Path]:
    """Without those that `files_in(root)` would pass over, by their names or on git's word."""
    inside = {path: path.relative_to(root) for path in paths if path.is_relative_to(root)}
    skipped = {path for path in paths if _SKIPPED_FILES.fullmatch(path.name)}
    skipped |= {path for path, name in inside.items() if any(map(_SKIPPED_FOLDERS.fullmatch, name.parent.parts))}
    if (asked := inside.keys() - skipped) and (root / ".git").exists() and shutil.which("git"):
        command, listed = ["git", "check-ignore", "-z", "--stdin"], b"\0".join(map(os.fsencode, asked))
        said = subprocess.run(command, cwd=root, input=listed, capture_output=True, check=False).stdout
        skipped |= {Path(os.fsdecode(name)) for name in said.split(b"\0")}
    return paths - skipped


def image_of(folder: Path, paths: Iterable[Path] | None = None) -> str:
    """Of these files; by default, of all in the folder."""
    folder = folder.resolve()
    stats = {}
    for path in files_in(folder).paths if paths is None else paths:
        with suppress(OSError):  # Removed meanwhile.
            stats[str(path)] = path.stat()
    digests = _digests(folder, _without_our_output(stats))
    listing = sorted((_label(path, folder), digest) for path, digest in digests.items() if digest != _REPORT)
    return "sha256:" + hashlib.sha256(json.dumps(listing).encode()).hexdigest()


def _label(path: str, folder: Path) -> str:
    """The same on every machine, wherever a file outside the folder is checked out or installed."""
    if path.startswith(prefix := os.path.join(folder, "")):
        return path.removeprefix(prefix)
    return "../" + "/".join(Path(path).parts[-2 if Path(path).with_name("__init__.py").exists() else -1 :])


def _walk(folder: str, prefix: str, ignored: set[str], seen: set[str]) -> Iterator[str]:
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
                yield name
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
            digests[name] = known.get(key) or _digest(Path(name))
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
