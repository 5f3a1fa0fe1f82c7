"""What the agent and the evaluators make of a run, and how that is stored."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from models import jsontext
from scoring.rollups import mark
from scoring.scores import Score, name_scores, outcome_of

Scores = dict[str, list[Score]]
Usage = list[dict[str, Any]]

OUTPUT_SCHEMA = "output_schema"
STOP_REASONS = {
    "cancelled": "The experiment was cancelled.",
    "max_cost": "The experiment reached its max_cost.",
    "cost_unknown": (
        "A call's cost is unknown, so max_cost cannot be kept: "
        "report usage, also when a call fails, and give its model prices."
    ),
    "settled": "The comparison with the baseline was settled early.",
    "failed": "The experiment's workflow failed; the worker's log says why.",
}


@dataclass
class Failure:
    code: str
    # Whose it is: "agent", "judge" or "platform".
    fault: str
    message: str


@dataclass(slots=True)
class Answer:
    """What came of calling the agent: an output, a hold or a failure."""

    output: Any = None
    hold: dict[str, Any] | None = None
    failure: Failure | None = None
    # None if the agent was never reached.
    duration: float | None = None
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


def refusal_note(setting: str) -> str:
    if setting == OUTPUT_SCHEMA:
        return "The model refuses an output schema, so it was asked for it in words."
    return f"The model refuses {setting}, so it was called without it."


def tokens(usage: Usage, kind: str) -> int | None:
    counts = [entry[kind] for entry in usage if entry.get(kind) is not None]
    return sum(counts) if counts else None


def answer_row(seq: int, attempt: int, answer: Answer, cost: float | None) -> dict[str, Any]:
    """A run that ends here, as an error or by asking, is done at once; any other waits to be judged."""
    failure = answer.failure
    outcome = "error" if failure else "asked" if answer.hold else None
    fault = failure.fault if failure else None
    notes = [*answer.notes, *map(refusal_note, answer.refused)]
    details: dict[str, Any] = {"hold": answer.hold, "usage": answer.usage, "notes": notes}
    if answer.transcript:
        details |= {"transcript": answer.transcript, "rounds": answer.rounds}
    models = sorted({entry["model"] for entry in answer.usage if entry.get("model")})
    used = {"models": models, "read": answer.read} if models or answer.read is not None else None
    if used and answer.refused:
        used["refused"] = answer.refused
    return {
        "seq": seq,
        "attempt": attempt,
        "state": "done" if outcome else "answered",
        "outcome": outcome,
        "mark": outcome and mark(outcome, fault, {}, failure is not None and failure.code == "unreachable"),
        "fault": fault,
        "error_code": failure and failure.code,
        "error": failure and jsontext.dumps(failure.message),
        "output": jsontext.to_store(answer.output),
        "details": jsontext.to_store({name: value for name, value in details.items() if value} or None),
        "used": jsontext.to_store(used),
        "duration": answer.duration,
        "input_tokens": tokens(answer.usage, "input_tokens"),
        "output_tokens": tokens(answer.usage, "output_tokens"),
        "cost": 0 if answer.duration is None else cost,
    }


def verdict_row(
    seq: int, scores: Scores, clashes: Collection[str], usage: Usage | None = None, cost: float | None = 0
) -> dict[str, Any]:
    """`usage` and `cost` are the judge's."""
    named = name_scores(list(scores.items()), clashes)
    every = [score for _, _, score in named]
    outcome = outcome_of(every)
    fault = "judge" if any(score.broke for score in every) else None
    return {
        "seq": seq,
        "outcome": outcome,
        "fault": fault,
        "mark": mark(outcome, fault, {name: score.passed for name, _, score in named}),
        "scores": jsontext.dumps({name: [_stored_score(score) for score in given] for name, given in scores.items()}),
        "judge_tokens": sum(tokens(usage or [], kind) or 0 for kind in ("input_tokens", "output_tokens")),
        "judge_cost": cost,
    }


def _stored_score(score: Score) -> dict[str, Any]:
    stored: dict[str, Any] = {"name": score.name, "passed": score.passed, "reason": score.reason}
    if score.broke:
        stored["broke"] = True
    if score.value is not None:
        stored["value"] = score.value
    return stored


def read_scores(stored: Mapping[str, Sequence[Mapping[str, Any]]] | None) -> Scores:
    return {evaluator: [Score(**score) for score in scores] for evaluator, scores in (stored or {}).items()}
