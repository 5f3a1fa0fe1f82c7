"""Recognising an eval file on sight, so that an image can leave out it, its datasets, evaluators and worlds."""

import glob
import re
from functools import lru_cache
from pathlib import Path
from typing import Any

import yaml

from shipworthy.sdk.imports import folders_above

_MALFORMED = (OSError, yaml.YAMLError, LookupError, TypeError, AttributeError)


def data_files(path: Path) -> list[Path]:
    """The eval file and the datasets that it names; nothing if it is some other file."""
    try:
        return [path, *(path.parent / each["dataset"] for each in _listed(path)["evals"])]
    except _MALFORMED:
        return []


def evaluator_files(path: Path) -> set[Path]:
    """The file of each Python evaluator and each world that an eval file names, and what its `files` match."""
    try:
        evals, tests = _listed(path).values()
        listed = [*(each for part in evals for each in part["evaluators"]), *map(world_in, evals + tests)]
        hosted = [each for each in listed if isinstance(each, dict) and "python" in each]
        found = [file for each in hosted for file in _files_of(each, path)]
    except _MALFORMED:
        return set()
    return {file.resolve() for file in found if file.is_file()}


def world_in(part: dict[str, Any]) -> Any:
    """The `world` of an eval or a test. A class's name alone is short for `{python: NAME}`."""
    world = part.get("world")
    return {"python": world} if isinstance(world, str) else world


def _files_of(evaluator: dict[str, Any], path: Path) -> list[Path]:
    source = evaluator["python"].rpartition(":")[0]
    if source.endswith(".py"):
        files = [path.parent / source]
    else:
        module, folders = source.replace(".", "/"), folders_above(path.resolve())
        names = [f"{layout}{module}{end}" for layout in ("", "src/") for end in ("/__init__.py", ".py")]
        files = [folder / name for folder in folders for name in names if (folder / name).is_file()][:1]
    for pattern in evaluator.get("files", []):
        files += [path.parent / name for name in glob.glob(pattern, root_dir=path.parent, recursive=True)]
    return files


def _listed(path: Path) -> dict[str, list[Any]]:
    """Its evals and its tests. Raises one of `_MALFORMED` unless it is an eval file."""
    return _listed_in(path.read_bytes() if path.suffix in (".yaml", ".yml") else b"")


@lru_cache(maxsize=32)
def _listed_in(text: bytes) -> dict[str, list[Any]]:
    if re.search(rb"\bagent\W?:", text) and re.search(rb"\b(evals|tests)\W?:", text):
        document = yaml.load(text, yaml.BaseLoader)
        if document["agent"].keys() & {"python", "command", "url", "prompt"}:
            return {key: list(document.get(key) or []) for key in ("evals", "tests")}
    raise LookupError
