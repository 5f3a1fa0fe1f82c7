"""Finding what a package holds, so that a new table or route needs no entry in a list."""

import importlib
import pkgutil
from types import ModuleType
from typing import TypeVar

T = TypeVar("T")


def modules_in(package: str) -> list[ModuleType]:
    found = pkgutil.iter_modules(importlib.import_module(package).__path__, f"{package}.")
    return [importlib.import_module(module.name) for module in found]


def instances_in(package: str, kind: type[T]) -> list[T]:
    """The values of this type that the package's modules hold, each once."""
    found = (value for module in modules_in(package) for value in vars(module).values())
    return list({id(value): value for value in found if isinstance(value, kind)}.values())
