"""The `code` evaluator: a user's own function, called over HTTP, and how far to believe its reply."""

from typing import Annotated, Any, Literal

from pydantic import Field, WithJsonSchema

from scoring.errors import CallFailed, Config, Malformed, form, subfield
from scoring.evaluators.base import (
    MAX_REASON_LENGTH,
    MAX_VALUE,
    Calls,
    Grader,
    NumbersConfig,
    ScoreName,
    UserCode,
    is_score_name,
    no_score,
)
from scoring.scores import Case, Scale, Score
from scoring.text import shorten
from scoring.traces.evidence import UNSEEN, tool_calls_in, trace_in, transcript_in
from scoring.values import is_number, show

MAX_SCORES = 50
MAX_SECONDS = 3_600
_VERDICT_KEYS = {"passed", "value", "label", "reason"}
_RESULT_KEYS = _VERDICT_KEYS - {"reason"}
_STEPS = {"tool_calls": tool_calls_in, "transcript": transcript_in, "trace": trace_in}
NO_WORLD = "The evaluator reads `state`, and this run had no world."
_NO_REASON = "The evaluator gave no reason."


Seconds = Annotated[float, Field(gt=0, le=MAX_SECONDS)]


Bounds = Annotated[list[float], Field(min_length=2, max_length=2)]


class UserCodeConfig(Config):
    url: Annotated[str, Field(min_length=1, max_length=2_000)] | None = Field(
        default=None, title="URL", description="Runs are posted here. Only an admin may set it."
    )
    # Checked where they are stored, by a check that never quotes them.
    headers: Annotated[Any, WithJsonSchema({"type": "object"}), form(widget="secret")] = Field(
        default=None, description="Never shown again. Left out, they stay as they are unless the URL changes."
    )
    image: Annotated[ScoreName | None, form(widget="hidden")] = Field(
        default=None, description="Of code that is hosted from an eval file."
    )
    params: Any = Field(default={}, description="JSON that is sent with each call.")
    lower_is_better: bool | dict[str, bool] | None = None
    timeout: Seconds = Field(default=60, title="Seconds to answer")
    patience: Seconds = Field(default=30, title="Seconds to wait while it is down")


class CodeConfig(NumbersConfig, UserCodeConfig):
    scores: list[ScoreName] = Field(
        default=[], max_length=MAX_SCORES, title="Scores that it must give", examples=[["polite", "short"]]
    )
    range: Bounds | dict[str, Bounds] | None = Field(
        default=None, description="The least and the most that a value can be. One pair, or one by score."
    )
    reads: Annotated[list[Literal["tool_calls", "transcript", "trace", "state"]] | None, form(widget="hidden")] = Field(
        default=None, description="Which of these it is sent, and cannot do without. By default, all that a run has."
    )


def user_code_of(evaluator: str, config: UserCodeConfig) -> UserCode:
    """Raises Malformed."""
    if not (config.url or config.image):
        raise Malformed("url", "Give the URL to call or, in an eval file, `python: FILE.py:NAME` beside `kind`.")
    return UserCode(evaluator, config.url, config.image, config.timeout, config.patience)


def require_image(reply: Any, image: str | None) -> None:
    if isinstance(reply, dict) and image and reply.get("image", image) != image:
        raise CallFailed(f"The endpoint runs image {show(reply['image'])}, not {show(image)}.")


def _for_score(setting: Any, name: str) -> Any:
    return setting.get(name) if isinstance(setting, dict) else setting


class Code(Grader[CodeConfig]):
    """Your own function scores each run."""

    kind, title = "code", "Code"
    admin_only = ("url", "headers")

    def prepare(self) -> None:
        self._code, ranges = user_code_of(self.name, self.config), self.config.range
        for name, bounds in ranges.items() if isinstance(ranges, dict) else [("", ranges)]:
            if bounds and bounds[0] >= bounds[1]:
                raise Malformed(subfield("range", name), "Give the least value, and then a greater one.")
        self._promised = list(dict.fromkeys(self.config.scores))
        # A hosted function's `reads` are its parameters, so there none means none.
        self._sent = [*_STEPS, "state"] if self.config.reads is None and self.config.url else self.config.reads or []
        self._needed_steps = [name for name in self.config.reads or () if name in _STEPS]
        self.reads_trace = not _STEPS.keys().isdisjoint(self._sent)

    def needs_trace(self, case: Case) -> bool:
        return any(_STEPS[name](case) is None for name in self._needed_steps)

    def score_names(self, expected: Any) -> list[str]:
        return self._promised

    def summary(self) -> str:
        return ", ".join(self._promised) or self.config.url or "Those that its function returns"

    def may_give(self, name: str) -> bool:
        return True

    def scale(self, name: str) -> Scale:
        bounds, lower = _for_score(self.config.range, name), _for_score(self.config.lower_is_better, name)
        is_declared = lower is not None or self.threshold(name) is not None
        return Scale((bounds[0], bounds[1]) if bounds else None, bool(lower), is_declared)

    def user_code(self) -> UserCode:
        return self._code

    async def grade(self, case: Case, calls: Calls) -> list[Score]:
        request = {"input": case.input, "output": case.output, "expected": case.expected, "metadata": case.metadata}
        request |= {"params": self.config.params, "run_id": case.run_id}
        request |= {name: _STEPS[name](case) for name in self._sent if name in _STEPS}
        if any(request[name] is None for name in self._needed_steps):
            return self.broken(UNSEEN, case)
        if case.state is None and "state" in (self.config.reads or ()):
            return self.broken(NO_WORLD, case)
        if case.state is not None and "state" in self._sent:
            request["state"] = case.state
        return self._read(await calls.call_code(self.user_code(), request))

    def _read(self, reply: Any) -> list[Score]:
        """A promised score that is missing counts as broken."""
        require_image(reply, self.config.image)
        given = self._verdicts(reply)
        if not isinstance(given, dict) or not 1 <= len(given) <= MAX_SCORES or not all(map(is_score_name, given)):
            needs = f'"passed", "value" or "label", or 1 to {MAX_SCORES} "scores" by their names'
            raise CallFailed(f"The evaluator's reply needs {needs}, but is {show(reply)}")
        missing = [no_score(name, "The evaluator left this score out.") for name in self._promised if name not in given]
        return [_score(name, verdict) for name, verdict in given.items()] + missing

    def _verdicts(self, reply: Any) -> Any:
        """By the name of each score. A lone verdict takes the one promised name, or else the evaluator's."""
        name = self._promised[0] if len(self._promised) == 1 else self.own_name
        if is_number(reply):
            return {name: reply}
        if not isinstance(reply, dict) or ("scores" in reply) != _RESULT_KEYS.isdisjoint(reply):
            return None
        if "scores" in reply:
            return reply["scores"]
        return {name: {key: value for key, value in reply.items() if key != "image"}}


def _score(name: str, given: Any) -> Score:
    verdict: Any = {"passed": given} if isinstance(given, bool) else {"value": given} if is_number(given) else given
    if not _is_verdict(verdict):
        needs = 'true, false, a number, or an object with "passed", a number in "value" or a short text in "label"'
        return no_score(name, f"A score is {needs}, but the evaluator gave {show(given)}")
    reason, value = shorten(verdict.get("reason") or _NO_REASON, MAX_REASON_LENGTH), verdict.get("value")
    return Score(
        name, verdict.get("passed"), reason, value=None if value is None else float(value), label=verdict.get("label")
    )


def _is_verdict(verdict: Any) -> bool:
    if not isinstance(verdict, dict) or _RESULT_KEYS.isdisjoint(verdict) or not verdict.keys() <= _VERDICT_KEYS:
        return False
    value, label = verdict.get("value"), verdict.get("label")
    return (
        isinstance(verdict.get("passed"), bool | None)
        and isinstance(verdict.get("reason"), str | None)
        and (value is None or (is_number(value) and abs(value) < MAX_VALUE))
        and (label is None or (isinstance(label, str) and is_score_name(label)))
    )
