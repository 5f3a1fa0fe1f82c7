"""Finds the object that `agent.py:agent` or `package.module:agent` names."""

from __future__ import annotations

import importlib
import importlib.util
import os
import sys
from importlib import machinery
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from shipworthy.errors import ShipworthyError
from shipworthy.sdk.imports import is_project_folder


def load(reference: str) -> Any:
    """Paths and imports start from the working directory."""
    source, _, attribute = reference.rpartition(":")
    sys.path.insert(0, str(Path.cwd()))
    found: Any = _import_file(Path(source).absolute()) if source.endswith(".py") else importlib.import_module(source)
    for name in attribute.split("."):
        if not hasattr(found, name):
            raise ShipworthyError(f"{source} defines no {attribute!r}; name a function or an Agent after the colon.")
        found = getattr(found, name)
    return found


def _import_file(path: Path) -> ModuleType:
    root = path.parent
    while (root / "__init__.py").exists() and root.name.isidentifier():
        root = root.parent
    sys.path.insert(0, str(root))
    if root != path.parent:  # Inside a package, relative imports must work; so must plain ones of its neighbours.
        sys.path.append(str(path.parent))
        return importlib.import_module(".".join(path.relative_to(root).with_suffix("").parts))
    name = f"{path.stem}_agent" if path.stem in sys.modules else path.stem
    loader = machinery.SourceFileLoader(name, str(path))
    spec = machinery.ModuleSpec(name, loader, origin=str(path))
    spec.has_location = True
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    loader.exec_module(module)
    return module


def distrust_bytecode(folders: list[Path]) -> None:
    """Python trusts a .pyc after an edit of the same size within the same second, and would run the old code.

    Modules in `folders` are compiled afresh, and leave no .pyc. The project's others use one that is newer than they.
    """
    cached = machinery.SourceFileLoader.get_code

    def get_code(loader: machinery.SourceFileLoader, name: str) -> CodeType | None:
        if is_project_folder(os.path.dirname(loader.path)):
            source = Path(loader.path).resolve()
            if any(map(source.is_relative_to, folders)) or not _remove_stale_bytecode(loader.path):
                return loader.source_to_code(loader.get_data(loader.path), loader.path)
        return cached(loader, name)

    machinery.SourceFileLoader.get_code = get_code  # type: ignore[method-assign,assignment]


def _remove_stale_bytecode(source: str) -> bool:
    """False if there may still be some."""
    try:
        bytecode = importlib.util.cache_from_source(source)
        if os.stat(bytecode).st_mtime_ns <= os.stat(source).st_ctime_ns:
            os.remove(bytecode)
    except OSError as error:
        return isinstance(error, FileNotFoundError)
    return True
