"""Finds the object that `agent.py:agent` or `package.module:agent` names."""

from __future__ import annotations

import importlib
import importlib.util
import sys
from importlib import machinery
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from shipworthy.errors import ShipworthyError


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
    spec = machinery.ModuleSpec(name, _FromSource(name, str(path)), origin=str(path))
    spec.has_location = True
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    _FromSource(name, str(path)).exec_module(module)
    return module


class _FromSource(machinery.SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType:
        return self.source_to_code(self.get_data(self.path), self.path)


def ignore_bytecode_in(folders: list[Path]) -> None:
    """Python trusts a .pyc after an edit of the same size within the same second, and would run the old code."""

    def finder(entry: str) -> machinery.FileFinder:
        path = Path(entry).resolve()
        if not path.is_dir() or "site-packages" in path.parts or not any(map(path.is_relative_to, folders)):
            raise ImportError(entry)
        return machinery.FileFinder(
            entry,
            (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
            (_FromSource, machinery.SOURCE_SUFFIXES),
            (machinery.SourcelessFileLoader, machinery.BYTECODE_SUFFIXES),
        )

    sys.path_hooks.insert(0, finder)
