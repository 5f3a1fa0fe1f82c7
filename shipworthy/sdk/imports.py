"""Finds the project's modules that some code imports, at its top or inside a function, without running any of it.

Only the project's interpreter knows where its packages are installed, so this runs there: in the host, or as a script
that reads `{files, names, folders}` and prints the paths. It may find too much, such as an import in a docstring.
"""

from __future__ import annotations

import importlib.util
import json
import os
import re
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from importlib.machinery import all_suffixes
from pathlib import Path
from urllib.parse import unquote, urlsplit

_SHIPWORTHY = Path(__file__).resolve().parents[1]
_STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib")).resolve()
_PROJECT_FILES = ("pyproject.toml", "setup.py", "package.json", "go.mod", "Cargo.toml")
# Patterns and not `ast`, which would take as long as compiling the project, and knows only one version of Python.
_FROM = re.compile(r"from[ \t]+(\.*)[ \t]*([\w.]*)[ \t]*\bimport[ \t]*(\([^)]*\)|[^\n;]*)")
_IMPORT = re.compile(r"(?:^|[;:])[ \t]*import[ \t]+([^\n;]+)", re.M)
_BY_NAME = re.compile(r"""(?:import_module|__import__)\(\s*f?["'](\.*)([\w.]*)""")
_FIRST_WORDS = re.compile(r"(?:^|,)[\s(]*([\w.]+|\*)")
_COMMENT = re.compile(r"#.*")
_JOINED = re.compile(r"""["'][ \t]*[/,][ \t]*["']""")
_PATH = re.compile(r"""(?<=["'`])[\w./-]{1,200}(?=["'`])""")


@cache
def is_project_folder(folder: str) -> bool:
    """Whether modules here are the user's own, and not Python's, Shipworthy's or a library's."""
    path = Path(folder).resolve()
    if path.is_relative_to(_SHIPWORTHY) or (path.is_relative_to(_STANDARD_LIBRARY) and not _is_installed(path)):
        return False
    return not _is_installed(path) or any(map(path.is_relative_to, _installed_from_source()))


def _is_installed(path: Path) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(path.parts)


@cache
def _installed_from_source() -> list[Path]:
    """The packages that `pip install .` copied from a folder that is still there."""
    packages = set()
    for entry in map(Path, sys.path):
        for note in entry.glob("*.dist-info/direct_url.json") if _is_installed(entry) else ():
            with suppress(OSError, ValueError, LookupError):
                source = json.loads(note.read_bytes())
                if "dir_info" in source and os.path.isdir(unquote(urlsplit(source["url"]).path)):
                    listed = re.findall(r"^(\w+)/", note.with_name("RECORD").read_text(encoding="utf-8"), re.M)
                    packages |= {entry.resolve() / name for name in listed if name != "__pycache__"}
    return sorted(packages)


@cache
def project_root(folder: Path) -> Path:
    """The top of the repository that holds `folder`; outside one, of the nearest project; else the folder itself."""
    # A home folder that is kept in git is not a project.
    above = [each for each in (folder, *folder.parents) if str(each) != os.path.expanduser("~")]
    for names in ([".git"], _PROJECT_FILES):
        for each in above:
            if any(os.path.exists(each / name) for name in names):
                return each
    return folder


def folders_above(file: Path) -> list[Path]:
    """From the file's own folder up to its project's root."""
    root = project_root(file.parent)
    return [each for each in file.parents if each.is_relative_to(root)]


def source_of(file: Path) -> str:
    try:
        return file.read_text(encoding="utf-8-sig", errors="replace")
    except OSError:
        return ""


def joined(source: str) -> str:
    """The source with `"a" / "b"` and `join("a", "b")` written as `"a/b"`."""
    return _JOINED.sub("/", source)


def paths_in(source: str) -> set[str]:
    """The strings in some code that could be paths."""
    return {*_PATH.findall(source), *_PATH.findall(joined(source))}


def loaded_files(names: Iterable[str]) -> list[Path]:
    """The files of those of these loaded modules that are the project's own."""
    # Not `module.__file__`, which makes a lazy module load.
    files = (getattr(sys.modules.get(name), "__dict__", {}).get("__file__") for name in names)
    return [Path(file) for file in files if isinstance(file, str) and is_project_folder(os.path.dirname(file))]


def imported_by(
    files: Iterable[Path], names: Iterable[str] = (), folders: Iterable[Path] = (), *, ask_python: bool = True
) -> set[Path]:
    """These files and modules, and all that they import in turn.

    A module that this interpreter cannot find is looked for in `folders`, and where the code may add to `sys.path`.
    """
    search = _Search(folders, ask_python)
    search.wanted.update(names)
    new = {*(file.resolve() for file in files), *search.resolve()}
    while new:
        search.found |= new
        new = {each for file in new for each in search.read(file)} | search.resolve()
        new -= search.found
    return search.found


class _Search:
    def __init__(self, folders: Iterable[Path], ask_python: bool) -> None:
        self.found: set[Path] = set()
        # The names of absolute imports.
        self.wanted: set[str] = set()
        self._tried: set[tuple[Path, str]] = set()
        self._guesses = set(folders)
        self._ask_python = ask_python

    def read(self, file: Path) -> Iterator[Path]:
        """Yields what the file imports relatively, and notes its other imports."""
        source = source_of(file) if file.suffix == ".py" else ""
        self._guess_from(file, source)
        for level, name in _imports_in(source):
            if not level:
                self.wanted.add(name)
            elif level <= len(file.parents):
                package = file.parents[level - 1]
                yield from _files_of(package, "__init__")
                yield from _files_of(package, name)

    def _guess_from(self, file: Path, source: str) -> None:
        places, added = folders_above(file), {"", "src"}
        if "sys.path" in source or "addsitedir" in source:
            places, added = [*places, *list(file.parents)[:3]], added | paths_in(source)
        self._guesses |= {(place / name).resolve() for place in places for name in added if os.path.isdir(place / name)}

    def resolve(self) -> set[Path]:
        """The files of the absolute imports that have been noted, from each place that has not been tried yet."""
        places = set()
        for name in self.wanted:
            top, _, rest = name.partition(".")
            known = _locations(top) if self._ask_python else None
            if known is None:
                places |= {(folder, name) for folder in self._guesses}
            else:
                places |= {(each.parent, f"{each.name}.{rest}") for each in known}
        files = {file for place in places - self._tried for file in _files_of(*place)}
        self._tried |= places
        return {file for file in files if is_project_folder(str(file.parent))}


def _imports_in(source: str) -> Iterator[tuple[int, str]]:
    """Each import as its number of leading dots and its name. In `from a import b`, `b` may be a module too."""
    source = source.replace("\\\n", " ")
    # A comment in a list of names may hold a bracket. Elsewhere, a `#` may be in a string before an import.
    for dots, module, taken in {*_FROM.findall(source), *_FROM.findall(_COMMENT.sub("", source))}:
        for name in _FIRST_WORDS.findall(taken):
            yield len(dots), f"{module}.{name}".strip(".")
    for names in _IMPORT.findall(source):
        yield from ((0, name) for name in _FIRST_WORDS.findall(names))
    for dots, name in _BY_NAME.findall(source):
        yield len(dots), name.strip(".")


@cache
def _locations(top: str) -> list[Path] | None:
    """Where in the project this interpreter has a top-level name, without a suffix. None if it has it nowhere."""
    try:
        spec = importlib.util.find_spec(top)
    except (ImportError, ValueError, AttributeError):
        return None
    if spec is None:
        return None
    packages = [Path(folder) for folder in spec.submodule_search_locations or ()]
    if packages:
        own = [folder for folder in packages if is_project_folder(str(folder))]
        return own if spec.origin or own else None
    is_own = spec.has_location and is_project_folder(os.path.dirname(spec.origin or ""))
    return [Path(spec.origin or "").with_name(top)] if is_own else []


def _files_of(folder: Path, name: str) -> Iterator[Path]:
    """What importing a dotted name from `folder` runs: each package on the way, and the module."""
    for part in filter(None, name.split(".")):
        if part == "*":
            yield from (file.resolve() for file in folder.glob("*.py"))
        candidates = [os.path.join(folder, part + suffix) for suffix in (f"{os.sep}__init__.py", *all_suffixes())]
        yield from (Path(file).resolve() for file in candidates if os.path.isfile(file))
        folder /= part
        if not os.path.isdir(folder):
            return


if __name__ == "__main__":
    asked = json.load(sys.stdin)
    sys.path[:1] = asked["folders"]
    found = imported_by(map(Path, asked["files"]), asked["names"], map(Path, asked["folders"]))
    print("\n" + json.dumps(sorted(map(str, found))))
