"""Evaluators, evals and the fit check."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import Field

from models.shapes.base import Headers, Json, Label, Name, Reply, Request, Url
from models.shapes.gates import Require

EvaluatorKind = Literal["assertion", "reference", "ai_judge", "code"]
Repeats = Annotated[int, Field(ge=1, le=10)]
EvaluatorNames = Annotated[list[Name], Field(max_length=20)]


class EvaluatorChange(Request):
    config: dict[str, Json]


class NewEvaluator(EvaluatorChange):
    name: Name
    kind: EvaluatorKind


class CodeAddress(Request):
    """The keys of a `code` evaluator's config that only an admin may set."""

    url: Url
    headers: Headers = {}


class EvaluatorView(Reply):
    name: str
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
    require: Require | None = Field(default=None, description="What an experiment must meet. Null for no gate.")


class NewEval(EvalChange):
    name: Name
    agent: Name
    capability: Name | None = Field(default=None, description="Needed when the agent has several.")
    dataset: Name


class EvalView(Reply):
    name: str
    title: str | None
    agent: str
    capability: str
    dataset: str
    evaluators: list[str]
    mapping: dict[str, Any] | None
    repeats: int
    live_tools: bool
    require: dict[str, Any] | None
    created_at: datetime


class Misfit(Reply):
    item_id: int
    problems: list[str]


class Fit(Reply):
    version: int
    status: str
    items: int
    misfits: int
    needs_fix: list[Misfit] = Field(description="The first 1,000 after `cursor`.")
    next: str | None = None
