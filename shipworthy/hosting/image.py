"""An agent's image: a hash of its folder and of the project's code that it uses elsewhere, without its evaluators.

Where we cannot tell whether the agent uses a file, the file counts. One version too many costs nothing, while changed
code under an old version's name would be compared with itself.
"""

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
from itertools import pairwise
from pathlib import Path

from shipworthy.evalfile.references import data_files, evaluator_files
from shipworthy.home import home, home_folder
from shipworthy.hosting.processes import Place, project_python
from shipworthy.sdk import imports

_SKIPPED_FOLDERS = re.compile(
    r"\.(git|hg|svn|idea|vscode|tox|nox|cache|hypothesis|ipynb_checkpoints|shipworthy|\w+_cache)"
    r"|__pycache__|node_modules|.*\.egg-info"
)
_SKIPPED_FILES = re.compile(
    r"\.env(\..*|rc)?|.*\.(env|pyc|log|swp)|.*~|\.git|\.DS_Store|\.coverage|nohup\.out|shipworthy\.schema\.json"
)
# Any of these in a folder makes it a virtualenv, a conda environment or a cache.
_NOT_CODE_IF_PRESENT = {"pyvenv.cfg", "conda-meta", "CACHEDIR.TAG"}
# Every report that we write has one of these near its top.
_REPORT_HEADING = re.compile(
    rb'\A\{\s*"shipworthy_report"|^<testsuites name="shipworthy"|^<!-- shipworthy report -->|^Shipworthy report: ', re.M
)
_REPORT_SUFFIXES = {"", ".json", ".xml", ".md", ".txt", ".out", ".html"}
_REPORT = "report"
_SETTLED_NS = 2_000_000_000
_CODE = re.compile(
    r"\.(py|[cm]?[jt]sx?|go|rs|java|kts?|scala|clj|rb|php|cs|fs|swift|c|cc|cpp|h|hpp|exs?|erl|dart|lua|pl|[rR]|jl|sh)"
)
_TEST = re.compile(r"test_.*|.*_test|conftest")
_COMPUTED_IMPORT = re.compile(r"import_module\(|__import__\(|iter_modules\(|walk_packages\(|spec_from_file_location\(")


@dataclass
class Files:
    paths: set[Path]
    # Every eval file is left out, so that `smoke.yaml` and `full.yaml` test the same image.
    eval_files: list[Path]

    def leave_out(self, paths: Iterable[Path]) -> None:
        self.paths -= {path.parent.resolve() / path.name for path in paths}


def files_in(folder: Path, without: Iterable[Path] = ()) -> Files:
    """The files in a folder that could be code or its data. `folder` must be a resolved path."""
    names = _walk(str(folder), "", _git_ignored(folder), {os.path.realpath(home())})
    paths = {folder / name for name in names}
    files = Files(paths, [path for path in paths if path.suffix in (".yaml", ".yml") and data_files(path)])
    files.leave_out([*without, *(path for each in files.eval_files for path in data_files(each))])
    return files


def is_code(path: Path) -> bool:
    return _CODE.fullmatch(path.suffix) is not None


def not_ignored(root: Path, paths: set[Path]) -> set[Path]:
    """The paths without those that `files_in(root)` would skip, by their names or because git ignores them."""
    inside = {path: path.relative_to(root) for path in paths if path.is_relative_to(root)}
    skipped = {path for path in paths if _SKIPPED_FILES.fullmatch(path.name)}
    skipped |= {path for path, name in inside.items() if any(map(_SKIPPED_FOLDERS.fullmatch, name.parent.parts))}
    if (asked := inside.keys() - skipped) and (root / ".git").exists() and shutil.which("git"):
        command, listed = ["git", "check-ignore", "-z", "--stdin"], b"\0".join(map(os.fsencode, asked))
        said = subprocess.run(command, cwd=root, input=listed, capture_output=True, check=False).stdout
        skipped |= {Path(os.fsdecode(name)) for name in said.split(b"\0")}
    return paths - skipped


def image_of(folder: Path, paths: Iterable[Path] | None = None) -> str:
    """The hash of these files' names and contents; by default, of all in the folder."""
    folder = folder.resolve()
    stats = {}
    for path in files_in(folder).paths if paths is None else paths:
        with suppress(OSError):  # Removed meanwhile.
            stats[str(path)] = path.stat()
    digests = _digests(folder, _without_our_output(stats))
    listing = sorted((_label(path, folder), digest) for path, digest in digests.items() if digest != _REPORT)
    return "sha256:" + hashlib.sha256(json.dumps(listing).encode()).hexdigest()


def _label(path: str, folder: Path) -> str:
    """A file's name in the hash. It is the same on every machine, also for a file outside the folder."""
    if path.startswith(prefix := os.path.join(folder, "")):
        return path.removeprefix(prefix)
    return "../" + "/".join(Path(path).parts[-2 if Path(path).with_name("__init__.py").exists() else -1 :])


def _walk(folder: str, prefix: str, ignored: set[str], seen: set[str]) -> Iterator[str]:
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError:
        return
    names = {entry.name for entry in entries}
    if prefix and (names & _NOT_CODE_IF_PRESENT or {"token", "server.json"} <= names):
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
    """What git ignores. A .gitignore also counts outside a repository, so an archive has its checkout's image."""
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
    """Each file's hash. Like git's index, a cache spares reading the files that have not been touched."""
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
        if path.suffix in _REPORT_SUFFIXES and _REPORT_HEADING.search(file.read(1024)):
            return _REPORT
        file.seek(0)
        return hashlib.file_digest(file, "sha256").hexdigest()


class Sources:
    """Collects the files that an agent's image covers."""

    def __init__(self, folder: Path, without: Iterable[Path] = ()) -> None:
        """`without` are files that are no code, such as the eval file and its datasets."""
        self._folder = folder.resolve()
        self._root = imports.project_root(self._folder)
        self._without = list(without)
        self._files = files_in(self._folder, self._without)
        self._eval_files = [*self._without, *self._files.eval_files]
        # The text of each file that the agent is known to run.
        self._code: dict[Path, str] = {}

    def python_image(self, modules: Iterable[Path]) -> str:
        """The image of a Python agent, whose host has listed its modules."""
        self._add_code(modules)
        return self._image(imports_known=True)

    def program_image(self, command: str | list[str], place: Place) -> str:
        """The image of any other program. `command` is empty if somebody else started it."""
        words = re.findall(r"[^\s'\"=;&|<>()]+", command if isinstance(command, str) else " ".join(command))
        self._add_code(self._python_entry(words, place))
        imports_known = bool(self._code)
        self._add_code(self._named(words, [self._folder]))
        if not imports_known:
            self._add_project(place)
        return self._image(imports_known=imports_known)

    def _python_entry(self, words: list[str], place: Place) -> set[Path]:
        """The modules of a command such as `python app.py`, `python -m app` or `uvicorn app:api`."""
        scripts = [self._folder / word for word in words if word.endswith(".py")]
        scripts = [script for script in scripts if os.path.isfile(script)]
        names = [f"{word}.__main__" for flag, word in pairwise(words) if flag == "-m"]
        names += [word.partition(":")[0] for word in words if re.fullmatch(r"[A-Za-z_][\w.]*:[A-Za-z_]\w*", word)]
        named = [self._folder / part for word in words for part in word.split(":") if part]
        folders = [*(script.parent for script in scripts), self._folder, *filter(os.path.isdir, named)]
        return _ask_python(place, scripts, names, folders)

    def _add_project(self, place: Place) -> None:
        """Adds every source file of the project, for a program whose imports are unknown."""
        project = self._files if self._root == self._folder else files_in(self._root, self._without)
        code = {file for file in project.paths if _CODE.fullmatch(file.suffix)}
        self._files.paths |= code
        self._eval_files += project.eval_files
        evaluators = self._evaluator_files()
        names = [file.stem for file in evaluators if file.suffix == ".py"]
        starts = [
            file
            for file in code - evaluators
            if not _TEST.fullmatch(file.stem)
            and (file.is_relative_to(self._folder) or any(name in imports.source_of(file) for name in names))
        ]
        self._add_code([*starts, *_ask_python(place, [f for f in starts if f.suffix == ".py"], [], [self._folder])])

    def _add_code(self, files: Iterable[Path]) -> None:
        """Adds these files and the files that they name, such as a prompt, or a script that they start."""
        new = set(files) - self._code.keys()
        while new:
            self._files.paths |= new
            self._code |= {file: imports.source_of(file) for file in new if _CODE.fullmatch(file.suffix)}
            named = {each for file in new & self._code.keys() for each in self._named_in(file)}
            new = not_ignored(self._root, named - self._files.paths)

    def _named_in(self, file: Path) -> Iterator[Path]:
        names = [name for name in imports.paths_in(self._code[file]) if re.search(r"\w\.\w+$", name)]
        return self._found(names, {self._folder, *imports.folders_above(file)})

    def _named(self, names: list[str], folders: Iterable[Path]) -> set[Path]:
        return not_ignored(self._root, set(self._found(names, folders)))

    def _found(self, names: list[str], folders: Iterable[Path]) -> Iterator[Path]:
        candidates = (os.path.join(folder, name) for folder in folders for name in names)
        for file in (Path(each).resolve() for each in candidates if os.path.isfile(each)):
            is_own = file.is_relative_to(self._root) or _CODE.fullmatch(file.suffix)
            if is_own and imports.is_project_folder(str(file.parent)):
                yield file

    def _image(self, *, imports_known: bool) -> str:
        computed = any(map(_COMPUTED_IMPORT.search, self._code.values()))
        elsewhere = [file for file in self._code if not file.is_relative_to(self._folder)]
        for package in set(filter(None, map(_package_of, elsewhere))):
            inside = files_in(package, self._without)
            self._files.paths |= {file for file in inside.paths if computed or file.suffix != ".py"}
            self._eval_files += inside.eval_files
        evaluators = self._evaluator_files()
        if imports_known and not computed:
            modules = [file for file in evaluators if file.suffix == ".py"]
            evaluators |= imports.imported_by(modules, folders=[self._folder], ask_python=False)
        unused = evaluators - self._code.keys()
        said = imports.joined("\n".join(self._code.values())) + "\n".join(self._code.values()) if unused else ""
        self._files.leave_out(file for file in unused if not self._is_named(file, said))
        self._files.leave_out([*self._without, *(each for file in self._eval_files for each in data_files(file))])
        return image_of(self._folder, self._files.paths)

    def _evaluator_files(self) -> set[Path]:
        return {each for file in set(self._eval_files) for each in evaluator_files(file)}

    def _is_named(self, file: Path, code: str) -> bool:
        """Whether the agent's code quotes the file's name or, for data, a pattern or a folder that holds it."""
        forms = [re.escape(file.name)]
        if file.suffix != ".py":
            folders = [each.name for each in file.parents if not self._folder.is_relative_to(each)]
            forms += [
                rf"[*}}]{re.escape(file.suffix)}",
                *(rf"{re.escape(name)}(/[*{{][^\"'`]*|/)?" for name in folders),
            ]
        return bool(re.search(rf"[\"'`/](\*+|\{{\w*)?({'|'.join(forms)})[\"'`]", code))


def _package_of(file: Path) -> Path | None:
    """The top-level package that a module belongs to."""
    package = None
    for folder in file.parents:
        if not (folder / "__init__.py").exists():
            break
        package = folder
    return package


def _ask_python(place: Place, files: list[Path], names: list[str], folders: list[Path]) -> set[Path]:
    """The project's modules that these import, as its own interpreter finds them."""
    if not (files or names):
        return set()
    command = [str(project_python(place.folder, place.environment)), imports.__file__]
    asked = json.dumps({"files": files, "names": names, "folders": folders}, default=str).encode()
    with suppress(OSError, ValueError, IndexError):
        done = subprocess.run(
            command, input=asked, cwd=place.folder, env=place.environment, capture_output=True, check=False
        )
        return set(map(Path, json.loads(done.stdout.splitlines()[-1])))
    # That interpreter is too old or broken, so we go by the folders alone.
    return imports.imported_by(files, names, folders, ask_python=False)
