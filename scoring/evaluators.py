"""The kinds of evaluator."""

from typing import Any

from scoring.assertion import Assertion
from scoring.code import Code
from scoring.config import read_choice
from scoring.judge import Judge
from scoring.reference import Reference
from scoring.templates import meaning

__all__ = ["KINDS", "Assertion", "Code", "Evaluator", "Judge", "Reference", "build_evaluator", "hashed_config"]

Evaluator = Assertion | Reference | Judge | Code

KINDS: dict[str, type[Evaluator]] = {"assertion": Assertion, "reference": Reference, "ai_judge": Judge, "code": Code}
# For the kinds that have templates: the list in the config, and the fields of its entries that are templates.
_TEMPLATES = {"assertion": ("checks", ("path", "value")), "ai_judge": ("criteria", ("rubric",))}


def build_evaluator(kind: str, config: Any) -> Evaluator:
    """Checks and compiles a config, once for all the runs that it will score. Raises Malformed."""
    return KINDS[read_choice(kind, "kind", tuple(KINDS))](config)


def hashed_config(kind: str, config: dict[str, Any]) -> dict[str, Any]:
    """A checked config with each template as it is hashed; see `scoring.templates.meaning`."""
    key, fields = _TEMPLATES.get(kind, ("", ()))
    if key not in config:
        return config
    entries = [entry | {field: meaning(entry[field]) for field in fields if field in entry} for entry in config[key]]
    return config | {key: entries}
