"""Setting up an eval in one request."""

from typing import Literal

from pydantic import Field

from models.shapes.base import Json, Label, Name, Request
from models.shapes.datasets import NewItem
from models.shapes.evals import Repeats
from models.shapes.experiments import NewExperiment


class SetupCheck(Request):
    op: Literal["right", "exists", "contains", "not_contains", "matches", "max_words", "judge"]
    field: Label | None = Field(default=None, description="A part of the output, such as `order.id`; else all of it.")
    value: Json = Field(default=None, description="For `right`, a reference's mode; for `judge`, the rubric.")


class EvalSetup(Request):
    name: Name
    capability: Name | None = None
    items: list[NewItem] = Field(default=[], max_length=10_000)
    dataset: Name | None = Field(default=None, description="Add the items to this one, rather than to a new one.")
    checks: list[SetupCheck] = Field(min_length=1, max_length=50)
    judge_model: Label | None = None
    repeats: Repeats = 1
    experiment: NewExperiment = NewExperiment()
