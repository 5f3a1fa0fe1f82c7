"""A run's trace: its outline, one span of it in full, and two traces side by side."""

from datetime import datetime
from typing import Any

from pydantic import Field

from models.schemas.base import Json, Reply
from scoring.traces.alignment import Aspect
from scoring.traces.spans import Kind


class _Step(Reply):
    id: str
    parent: str | None
    name: str
    kind: Kind
    duration: float = Field(description="Seconds.")
    error: str | None
    answered_by: str | None = Field(
        description="Of a tool call through the gateway: live, script, world, recording or refused."
    )
    evaluator: str | None = Field(description="Set if a judge made this call, and not the agent.")


class SpanEvent(Reply):
    name: str
    at: datetime
    attributes: dict[str, Json]


class SpanView(_Step):
    started_at: datetime
    input: Json
    chat: bool = Field(description="`input` is a list of messages, each with `role` and `content`.")
    output: Json
    tool_calls: list[dict[str, Any]] = Field(description="Those that a model asked for: `id`, `name`, `arguments`.")
    reasoning: str | None
    parameters: dict[str, Json]
    documents: list[dict[str, Any]] = Field(description="What a search found: `content`, and maybe `id` and `score`.")
    usage: dict[str, Any] | None = Field(description="As the span states it. A trace's steps have each call once.")
    attributes: dict[str, Json] = Field(description="All those that no other field holds.")
    events: list[SpanEvent]


class TraceStep(_Step):
    """A span in short. Tokens and cost are on the one step where they are counted, so they add up."""

    depth: int
    offset: float = Field(description="Seconds from the start of the trace.")
    gist: str = Field(description="The start of what it gave.")
    model: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = Field(default=None, description="USD, as stated or at today's prices.")


class TraceView(Reply):
    """Its totals are the agent's, without its judges'."""

    run: str
    duration: float
    input_tokens: int | None
    output_tokens: int | None
    cost: float | None
    steps: list[TraceStep] = Field(description="Each is followed by those inside it. Judges' steps come last.")


class StepDifference(Reply):
    aspect: Aspect
    row: int = Field(description="Its index in `rows`.")
    message: str
    before: Json
    after: Json


class AlignedStep(Reply):
    baseline: TraceStep | None
    step: TraceStep | None
    differs: list[Aspect]


class TraceComparison(Reply):
    run: str
    baseline_run: str
    message: str
    first_difference: StepDifference | None
    first_effect: StepDifference | None = Field(
        description="If the first difference is in what a step was given: the first one in what the agent did."
    )
    rows: list[AlignedStep] = Field(description="Empty if either run has no trace.")
