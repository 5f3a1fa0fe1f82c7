"""Finding a package's modules, so that a new table, router or workflow needs no entry in a list."""

import importlib
import pkgutil
from types import ModuleType


def modules_in(package: str, but: str = "") -> list[ModuleType]:
    found = pkgutil.iter_modules(importlib.import_module(package).__path__, f"{package}.")
    return [importlib.import_module(module.name) for module in found if module.name != but]
