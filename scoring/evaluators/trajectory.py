"""The `trajectory` evaluator: the tool calls that the agent made, beside those that it should have."""

from typing import Annotated, Any, Literal, NamedTuple

from pydantic import Field

from scoring.errors import Config, Malformed, form
from scoring.evaluators.base import CasePath, Rule, no_score, value_in
from scoring.scores import Case, Score
from scoring.traces.evidence import UNSEEN, tool_calls_in, uses_gateway
from scoring.transcripts import arguments_of
from scoring.values import MISSING, json_equal, show, unwrapped

_ARGUMENT_KEYS = ("arguments", "args", "kwargs", "input")
_LABELS = {"in_order": "These calls, in order", "any_order": "These calls, in any order", "subset": "At least these"}


class TrajectoryConfig(Config):
    match: Annotated[Literal["in_order", "any_order", "subset"], form(labels=_LABELS)] = "in_order"
    expected: CasePath = Field(
        default="expected", title="Expected calls", description="A list of tool names, or of {name, arguments}."
    )
    calls: CasePath | None = Field(
        default=None,
        title="Calls that were made",
        description="By default, those that went through the gateway, and those in the trace.",
        examples=["output.tool_calls"],
    )


class _Call(NamedTuple):
    name: str
    # MISSING in an expected call whose arguments do not count.
    arguments: Any

    def __str__(self) -> str:
        return self.name if self.arguments is MISSING else f"{self.name} with {show(self.arguments)}"

    def allows(self, made: "_Call") -> bool:
        return self.name == made.name and (self.arguments is MISSING or json_equal(self.arguments, made.arguments))


class Trajectory(Rule[TrajectoryConfig]):
    """The agent made the expected tool calls: in order, in any order, or among others."""

    kind, title = "trajectory", "Tool calls"

    def prepare(self) -> None:
        self.reads_trace |= self.config.calls is None

    def needs_trace(self, case: Case) -> bool:
        return (self.config.calls is None and case.trace is not None) or super().needs_trace(case)

    def score(self, case: Case) -> list[Score]:
        written, path = value_in(case, self.config.expected), self.config.calls
        if written is None or written is MISSING:
            return [Score(self.own_name, None, f"The item has no calls at {self.config.expected}.")]
        found = tool_calls_in(case) if path is None else value_in(case, path)
        if path is None and found is None and case.trace:
            return [no_score(self.own_name, UNSEEN)]
        try:
            wanted = _calls(written, self.config.expected)
            made = _calls((found or []) if path is None else found, path or "tool_calls")
        except Malformed as problem:
            return [no_score(self.own_name, problem.message)]
        if path is None and not (wanted or case.trace or uses_gateway(case)):
            return [no_score(self.own_name, "The version declares no tools, so its calls may have gone unseen.")]
        if path is None and (redact := case.redactor):
            wanted = [
                each if each.arguments is MISSING else _Call(each.name, redact(each.arguments)) for each in wanted
            ]
        match = self.config.match
        fault = (
            _first_out_of_order(wanted, made) if match == "in_order" else _unmatched(wanted, made, match == "subset")
        )
        made_all = "It made the expected call." if len(wanted) == 1 else f"It made the {len(wanted)} expected calls."
        return [Score(self.own_name, fault is None, fault or made_all)]


def _calls(written: Any, path: str) -> list[_Call]:
    calls = []
    for entry in listed if isinstance(listed := unwrapped(written), list) else [None]:
        # OpenAI's messages hold the call under `function`.
        entry = entry.get("function", entry) if isinstance(entry, dict) else {"name": entry}
        if not isinstance(entry, dict) or not isinstance(entry.get("name"), str):
            raise Malformed(
                "", f"{path} must be a list of tool names or of {{name, arguments}}, but is {show(written)}"
            )
        arguments = next((arguments_of(entry[key]) for key in _ARGUMENT_KEYS if key in entry), MISSING)
        calls.append(_Call(entry["name"], arguments))
    return calls


def _first_out_of_order(wanted: list[_Call], made: list[_Call]) -> str | None:
    for number, (one, other) in enumerate(zip(wanted, made, strict=False), 1):
        if not one.allows(other):
            return f"Call {number}: expected {one}, got {other}."
    if len(made) > len(wanted):
        return f"Call {len(wanted) + 1}, {made[len(wanted)]}, was not expected."
    return f"Call {len(made) + 1}, {wanted[len(made)]}, was not made." if len(wanted) > len(made) else None


def _unmatched(wanted: list[_Call], made: list[_Call], others_allowed: bool) -> str | None:
    left = list(made)
    # Calls with arguments choose first, so that one without takes no call that another needs.
    for one in sorted(wanted, key=lambda call: call.arguments is MISSING):
        if (at := next((at for at, other in enumerate(left) if one.allows(other)), None)) is None:
            return f"{one} was not called."
        del left[at]
    return f"{left[0]} was not expected." if left and not others_allowed else None
