"""The registry of evaluator kinds. A module in this package adds a kind by defining a class with a `kind`."""

import importlib
import pkgutil
from typing import Any

from scoring.errors import Malformed
from scoring.evaluators.base import REGISTRY, Evaluator, PinnedEvaluator
from scoring.values import show

for _module in pkgutil.iter_modules(__path__, f"{__name__}."):
    importlib.import_module(_module.name)

KINDS = {kind: REGISTRY[kind] for kind in sorted(REGISTRY, key=lambda kind: (REGISTRY[kind].makes_calls, kind))}
"""Every kind, those that make no call first."""
PUBLIC_KINDS = {kind: each for kind, each in KINDS.items() if each.title}
"""Those that users can create."""


def build_evaluator(kind: str, config: Any, name: str = "") -> Evaluator[Any]:
    """Checks and compiles a config, once for all the runs that it will score. Raises Malformed."""
    if kind not in KINDS:
        raise Malformed("kind", f"Give one of {', '.join(PUBLIC_KINDS)}, not {show(kind)}.")
    return KINDS[kind](config, name)


def from_pinned(pinned: PinnedEvaluator) -> Evaluator[Any]:
    return build_evaluator(pinned["kind"], pinned["config"], pinned["name"])
