"""What an eval requires, and whether an experiment met it."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, SerializerFunctionWrapHandler, model_serializer, model_validator

from models.shapes.base import Reply, Request

GateResult = Literal["passed", "failed", "inconclusive"]
Share = Annotated[float, Field(ge=0, le=1)]
Limit = Annotated[float, Field(ge=0)]


class Require(Request):
    items_passed: Share | None = Field(
        default=None, description="The share of all items that must pass. Without `scores` or `no_regression`: all."
    )
    scores: dict[str, Share] = Field(default={}, description="For each score, the share of runs that must pass it.")
    cost: Limit | None = Field(default=None, description="The most that the agent may cost over all runs, in USD.")
    cost_per_item: Limit | None = Field(default=None, description="The same for one item, with its repeats.")
    p95: Limit | None = Field(default=None, description="The seconds within which 95% of runs must end.")
    no_regression: bool = Field(default=False, description="Not worse than the baseline, and no must-pass item broke.")

    @model_validator(mode="after")
    def _some_bar_for_answers(self) -> Self:
        """A limit on cost or time alone must not let wrong answers through."""
        if self.items_passed is None and not (self.scores or self.no_regression):
            self.items_passed = 1
        return self

    @model_serializer(mode="wrap")
    def _only_what_is_required(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return {key: value for key, value in dump(self).items() if value not in (None, {}) and value is not False}


class GateCheck(Reply):
    name: str
    verdict: GateResult
    detail: str = Field(description="The finding, in words. It holds none of the user's text.")
    names: str = Field(description="The scores or evaluators that `detail` leads up to, if any.")


class Gate(Reply):
    result: GateResult = Field(description="Inconclusive if the results that are missing could change it.")
    checks: list[GateCheck]
