"""Which files make an agent what it is: its folder, the project's code that it uses elsewhere, and no evaluator.

Where we cannot tell whether the agent uses a file, the file counts. One version too many costs nothing, while changed
code under an old version's name would be compared with itself.
"""

import json
import os
import re
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from shipworthy.evalfile.references import data_files, evaluator_files
from shipworthy.hosting.image import files_in, image_of, not_ignored
from shipworthy.hosting.processes import Place, project_python
from shipworthy.sdk import imports

_CODE = re.compile(
    r"\.(py|[cm]?[jt]sx?|go|rs|java|kts?|scala|clj|rb|php|cs|fs|swift|c|cc|cpp|h|hpp|exs?|erl|dart|lua|pl|[rR]|jl|sh)"
)
_TEST = re.compile(r"test_.*|.*_test|conftest")
_COMPUTED_IMPORT = re.compile(r"import_module\(|__import__\(|iter_modules\(|walk_packages\(|spec_from_file_location\(")


class Sources:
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
        """For an agent whose host has told us its modules."""
        self._add_code(modules)
        return self._image(imports_known=True)

    def program_image(self, command: str | list[str], place: Place) -> str:
        """For a program that we cannot look into. `command` is empty if somebody else started it."""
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
        """Any source file of the project may be the program's, and any in its folder may be where it starts."""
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
        """With the files that these name, such as a prompt, or a script that they start."""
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
