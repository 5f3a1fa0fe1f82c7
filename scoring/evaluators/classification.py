"""The `classification` evaluator. `scoring.metrics` works out the figures of the whole dataset from its labels."""

from typing import Any

from pydantic import Field

from scoring.errors import Config
from scoring.evaluators.base import CasePath, Rule, value_in
from scoring.metrics import NO_CLASS, OF_EACH_CLASS
from scoring.scores import Case, Score
from scoring.text import normalize
from scoring.values import MISSING, canonical, show

MAX_CLASS_LENGTH = 100


class ClassificationConfig(Config):
    output: CasePath | None = Field(
        default=None, title="Predicted class", description="By default the output.", examples=["output.label"]
    )
    expected: CasePath = Field(default="expected", title="Right class", examples=["expected.label"])


class Classification(Rule[ClassificationConfig]):
    """The output is one of a set of classes. It gives accuracy, each class's F1, macro F1 and a confusion matrix."""

    kind, title = "classification", "Classification"
    compares = classifies = True

    def may_give(self, name: str) -> bool:
        return name.removeprefix(f"{self.own_name}.").partition(".")[0] in ("accuracy", "macro_f1", *OF_EACH_CLASS)

    def true_class(self, case: Case) -> str | None:
        found = value_in(case, self.config.expected)
        return None if found is None or found is MISSING or _class_of(found) == NO_CLASS else _class_of(found)

    def score(self, case: Case) -> list[Score]:
        if (truth := self.true_class(case)) is None:
            given = value_in(case, self.config.expected)
            cause = f"The item has no class at {self.config.expected}, but {show(given)}"
            return [Score(self.own_name, None, cause, broke=given is not None and given is not MISSING)]
        found = case.compared if self.config.output is None else value_in(case, self.config.output)
        label = _class_of(found)
        return [Score(self.own_name, label == truth, f"expected {show(truth)}, got {show(found)}", label=label)]


def _class_of(value: Any) -> str:
    """Case and spacing do not count, and 1 is the class "1". What cannot name a class is one of its own."""
    if isinstance(value, bool | int | float):
        return canonical(value)
    text = normalize(value) if isinstance(value, str) else ""
    return text if 0 < len(text) <= MAX_CLASS_LENGTH else NO_CLASS
