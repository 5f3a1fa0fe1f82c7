"""The kinds of evaluator."""

from typing import Any

from scoring.assertion import Assertion
from scoring.code import Code
from scoring.config import read_choice
from scoring.judge import Judge
from scoring.reference import Reference

__all__ = ["KINDS", "Assertion", "Code", "Evaluator", "Judge", "Reference", "build_evaluator"]

Evaluator = Assertion | Reference | Judge | Code

KINDS: dict[str, type[Evaluator]] = {"assertion": Assertion, "reference": Reference, "ai_judge": Judge, "code": Code}


def build_evaluator(kind: str, config: Any) -> Evaluator:
    """Checks and compiles a config, once for all the runs that it will score. Raises Malformed."""
    return KINDS[read_choice(kind, "kind", tuple(KINDS))](config)
