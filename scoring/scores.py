"""What evaluators take and give, how their scores are named, and a run's outcome."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

if TYPE_CHECKING:
    from scoring.json_schema import Schema
    from scoring.redaction import Redactor
    from scoring.traces.spans import Span


@dataclass(slots=True)
class Score:
    """A pass or a failure, a number, a label, or several of these.

    With none of them it is no score. `broke` then says that the evaluator failed, rather than had nothing to say.
    """

    name: str
    passed: bool | None
    reason: str
    broke: bool = False
    value: float | None = None
    label: str | None = None
    # The run that a pairwise score compares this one with.
    other_run_id: str | None = None

    @property
    def is_given(self) -> bool:
        return self.passed is not None or self.value is not None or self.label is not None


@dataclass(frozen=True)
class Scale:
    """What a score's numbers can be, and which way is better."""

    # None where it is not known.
    bounds: tuple[float, float] | None = (0, 1)
    # None for a number that only describes. It is then never better or worse.
    lower_is_better: bool | None = False
    # False if the direction is only the usual one. A value that comes beside its own pass or failure then describes.
    is_declared: bool = True
    # Its value is 1 for a win against the baseline's answer, 0.5 for a tie and 0 for a loss.
    is_preference: bool = False

    def beside(self, has_verdicts: bool) -> "Scale":
        """A number beside a pass or a failure could be a gap as well as a grade."""
        return replace(self, lower_is_better=None) if has_verdicts and not self.is_declared else self


DESCRIBES = Scale(lower_is_better=None)
DISAGREEMENT = ".disagreement"
"""Ends the name of the score that is 1 where a judge's verdicts on one run differed, and otherwise 0."""


@dataclass(frozen=True)
class OwnMetric:
    """A figure that a user's function gave for all runs together, and for each resample of them."""

    value: float | None = None
    draws: Sequence[float | None] = ()
    lower_is_better: bool = False
    # Why it has no value.
    problem: str | None = None


class Opponent(NamedTuple):
    """The baseline's run of the same item."""

    run_id: str
    answered: bool
    # As `Case.judged_output`.
    output: Any


@dataclass(slots=True)
class Case:
    """One run to score, wherever it ran. `expected` is None if there is none.

    `compared` is the part of the output that the expected answer describes.
    """

    input: Any
    expected: Any
    output: Any
    compared: Any
    output_schema: "Schema | None" = None
    # What the placeholders in checks and rubrics read.
    values: dict[str, Any] = field(default_factory=dict)
    metadata: Any = None
    run_id: str = ""
    tool_calls: Sequence[dict[str, Any]] = ()
    # Of a conversation; see `scoring.transcripts`.
    transcript: Sequence[dict[str, Any]] = ()
    rounds: int = 0
    # A model played the user, so the last reply alone says little.
    is_simulated: bool = False
    # One entry for each model call, or an empty one where the agent did not say.
    usage: Sequence[Mapping[str, Any]] = ()
    # Of a run in a world: the state at its end, and how that differs from the start; see `scoring.values.changes`.
    state: dict[str, Any] | None = None
    state_changes: Sequence[Mapping[str, Any]] = ()
    # The tools that the version has. None where that is not known, as for a recorded conversation.
    declared_tools: Collection[str] | None = None
    # What redacted the secrets in its tool calls and transcript.
    redactor: "Redactor | None" = None
    opponent: Opponent | None = None
    # The agent's spans, in order. Empty if this run's are missing or not whole; None if the agent sends none at all.
    trace: "Sequence[Span] | None" = None

    @property
    def judged_output(self) -> Any:
        """What a judge, a model or a person, is shown as the agent's answer."""
        return as_conversation(self.transcript) if self.is_simulated else self.output


def as_conversation(transcript: Sequence[dict[str, Any]]) -> dict[str, Any]:
    return {"conversation": list(transcript) or None}


def clashing(names_by_evaluator: Mapping[str, Iterable[str]]) -> set[str]:
    """The score names that more than one evaluator gives."""
    givers = Counter(name for names in names_by_evaluator.values() for name in set(names))
    return {name for name, count in givers.items() if count > 1}


def name_scores(
    results: Sequence[tuple[str, Sequence[Score]]], clashes: Collection[str]
) -> list[tuple[str, str, Score]]:
    """Each score as (a name that is unique in the run, its evaluator, the score)."""
    named = [(score.name, evaluator, score) for evaluator, scores in results for score in scores]
    if not clashes and len({name for name, _, _ in named}) == len(named):
        return named

    uses = Counter(name for name, _, _ in named)
    plain = {name for name, count in uses.items() if count == 1 and name not in clashes}
    taken = set(plain)
    return [
        (name if name in plain else _claim(f"{evaluator}.{name}", taken), evaluator, score)
        for name, evaluator, score in named
    ]


def _claim(wanted: str, taken: set[str]) -> str:
    name, number = wanted, 1
    while name in taken:
        number += 1
        name = f"{wanted}#{number}"
    taken.add(name)
    return name


def outcome_of(scores: Iterable[Score]) -> Literal["passed", "failed", "scored", "incomplete", "no_scores"]:
    """A run is `scored` if it has only numbers and labels, which neither pass nor fail."""
    passed = given = broke = False
    for score in scores:
        if score.passed is False and not score.broke:
            return "failed"
        broke |= score.broke
        passed |= bool(score.passed) and not score.broke
        given |= score.is_given and not score.broke
    if not given:
        return "no_scores"
    return "incomplete" if broke else "passed" if passed else "scored"
