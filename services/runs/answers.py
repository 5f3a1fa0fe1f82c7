"""What came of calling an agent: an output, a hold or a failure, with what the call used."""

from dataclasses import dataclass, field
from typing import Any, TypedDict

from models.enums import Fault
from scoring.traces.spans import Span

Usage = list[dict[str, Any]]
OUTPUT_SCHEMA = "output_schema"
OUT_OF_TURNS = "out_of_turns"


@dataclass
class Failure:
    code: str
    fault: Fault
    message: str
    # Of an exception in the agent's code, if its reply has one.
    traceback: str | None = None


@dataclass(slots=True)
class Answer:
    """What came of calling the agent: an output, a hold or a failure."""

    output: Any = None
    hold: dict[str, Any] | None = None
    failure: Failure | None = None
    # None if the agent was never reached.
    duration: float | None = None
    # Seconds until the first text of a streamed answer.
    time_to_first_token: float | None = None
    usage: Usage = field(default_factory=list)
    # The config keys that the agent read, if it says.
    read: list[str] | None = None
    # What a prompt agent's model would not take: config keys, or OUTPUT_SCHEMA.
    refused: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # Model calls, if they were counted.
    rounds: int | None = None
    # A prompt agent's chat messages on the way to its reply.
    steps: list[dict[str, Any]] = field(default_factory=list)
    # Of a conversation test; see `scoring.transcripts`.
    transcript: list[dict[str, Any]] = field(default_factory=list)
    # Of a run in a world: the state at its end, and how that differs from the start; see `scoring.values.changes`.
    state: dict[str, Any] | None = None
    state_changes: list[dict[str, Any]] = field(default_factory=list)
    # With a simulated user: how its side went, as `models.schemas.experiments.Simulation`, and what its model used.
    simulation: dict[str, Any] = field(default_factory=dict)
    user_usage: Usage = field(default_factory=list)
    # Its trace. None if the reply says nothing of one, so that it may yet come by OTLP.
    spans: list[Span] | None = None
    # The reply's `spans`, until `services.runs.reply_spans` has read them.
    sent_spans: Any = None


def refusal_note(setting: str) -> str:
    if setting == OUTPUT_SCHEMA:
        return "The model refuses an output schema, so it was asked for it in words."
    if setting == "params.reasoning_effort":
        return "The model refuses tools while it reasons, so it was called with a reasoning_effort of none."
    return f"The model refuses {setting}, so it was called without it."


def tokens(usage: Usage, kind: str) -> int | None:
    counts = [entry[kind] for entry in usage if entry.get(kind) is not None]
    return sum(counts) if counts else None


def total_tokens(usage: Usage) -> int:
    return sum(tokens(usage, kind) or 0 for kind in ("input_tokens", "output_tokens"))


class RunTokens(TypedDict):
    input_tokens: int | None
    output_tokens: int | None


def tokens_of_run(usage: Usage) -> RunTokens:
    """Both counts are unknown if any call says nothing of what it used."""
    stated = ("input_tokens", "output_tokens", "cost")
    known = usage if all(any(entry.get(each) is not None for each in stated) for entry in usage) else []
    return RunTokens(input_tokens=tokens(known, "input_tokens"), output_tokens=tokens(known, "output_tokens"))


LOST = Failure("lost", "platform", "This run's workflow failed or was ended in Temporal; the worker's log may say why.")
