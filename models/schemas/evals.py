"""Evaluators, evals, what an eval requires, and the fit check."""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any

from pydantic import AfterValidator, ConfigDict, Field, SerializerFunctionWrapHandler, model_serializer

from models.schemas.base import Headers, Json, Label, Name, Reply, Request, Url, whole_schema
from models.schemas.catalog import FileEntryView
from models.schemas.datasets import SchemaFit
from models.schemas.worlds import World
from scoring.evaluators import PUBLIC_KINDS
from scoring.gate import Check, Result
from scoring.simulated_user import UserSettings

Share = Annotated[float, Field(ge=0, le=1)]
Limit = Annotated[float, Field(ge=0)]
Repeats = Annotated[int, Field(ge=1, le=10)]
EvaluatorNames = Annotated[list[Name], Field(max_length=20)]


class MaxDrop(Request):
    max_drop: Limit = Field(
        description="The goal must be shown to lose at most this much: 0.02 is two points of a rate."
    )


class Require(Request):
    """If it says nothing of the answers, every item must pass, and no number may be worse than in the baseline."""

    items_passed: Share | None = Field(default=None, description="The share of all items that must pass.")
    scores: dict[str, Share] = Field(default={}, description="For each score, the share of runs that must pass it.")
    at_least: dict[str, float] = Field(default={}, description="For each mean or metric, the least that it may be.")
    at_most: dict[str, float] = Field(default={}, description="For each mean or metric, the most that it may be.")
    cost: Limit | None = Field(default=None, description="The most that the agent may cost over all runs, in USD.")
    cost_per_item: Limit | None = Field(default=None, description="The same for one item, with its repeats.")
    p95: Limit | None = Field(default=None, description="The seconds within which 95% of runs must end.")
    no_regression: bool | MaxDrop = Field(
        default=False, description="Not worse than the baseline, and no must-pass item broke."
    )

    @model_serializer(mode="wrap")
    def _only_what_is_required(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return {key: value for key, value in dump(self).items() if value not in (None, {}) and value is not False}


@dataclass(frozen=True)
class GateCheck(Check):
    """`detail` is the finding, with none of the user's text. `names` are the scores or evaluators that follow it."""


class Gate(Reply):
    result: Result = Field(description="Inconclusive if the results that are missing could change it.")
    checks: list[GateCheck]


def _known_kind(kind: str) -> str:
    if kind not in PUBLIC_KINDS:
        raise ValueError(f"must be one of {', '.join(PUBLIC_KINDS)}")
    return kind


def _config_by_kind(schema: dict[str, Any]) -> None:
    schema["oneOf"] = [
        {
            "title": each.title,
            "description": each.__doc__,
            "properties": {"kind": {"const": kind}, "config": whole_schema(each.config_class)},
        }
        for kind, each in PUBLIC_KINDS.items()
    ]


class EvaluatorChange(Request):
    config: dict[str, Json] = Field(description="As its kind takes it when it is created.")


class NewEvaluator(Request):
    model_config = ConfigDict(json_schema_extra=_config_by_kind)

    name: Name
    kind: Annotated[str, AfterValidator(_known_kind)] = Field(json_schema_extra={"enum": list(PUBLIC_KINDS)})
    config: dict[str, Json] = {}


class CodeAddress(Request):
    """The keys of a `code` evaluator's config that only an admin may set."""

    url: Url
    headers: Headers = {}


class EvaluatorVersionView(Reply):
    version: int
    kind: str
    config: dict[str, Any]
    created_by: str | None
    created_at: datetime


class EvaluatorView(FileEntryView):
    kind: str
    version: int
    config: dict[str, Any]
    created_at: datetime


class EvalChange(Request):
    """Only the fields that are given change."""

    title: Label | None = None
    evaluators: EvaluatorNames = []
    mapping: dict[str, Json] | None = Field(default=None, description="Null sends each item's input as it is.")
    repeats: Repeats = 1
    live_tools: bool = Field(default=False, description="Let gateway tools run for real.")
    world: World | None = Field(default=None, description="Answers the tool calls that an item's script does not.")
    user: UserSettings | None = Field(default=None, description="Each item is then a scenario, which a model plays.")
    require: Require | None = Field(default=None, description="What an experiment must meet. Null for no gate.")
    goal: Label | None = Field(default=None, description="The score or metric that gives the verdict.")


class NewEval(EvalChange):
    name: Name
    agent: Name
    capability: Name | None = Field(default=None, description="Needed when the agent has several.")
    dataset: Name


class EvalView(FileEntryView):
    title: str | None
    agent: str
    capability: str
    dataset: str
    evaluators: list[str]
    mapping: dict[str, Any] | None
    repeats: int
    live_tools: bool
    world: dict[str, Any] | None
    user: dict[str, Any] | None
    require: dict[str, Any] | None
    goal: str | None
    created_at: datetime


class Fit(SchemaFit):
    version: int
    status: str
