"""The `code` evaluator: a user's own function, called over HTTP, and how far to believe its reply."""

from typing import Annotated, Any

from pydantic import Field, WithJsonSchema

from scoring.errors import Config, Malformed, form
from scoring.evaluators.base import (
    MAX_REASON_LENGTH,
    CallFailed,
    Calls,
    Grader,
    ScoreName,
    UserCode,
    is_score_name,
    no_score,
)
from scoring.scores import Case, Score
from scoring.text import shorten
from scoring.values import is_number, show

MAX_SCORES = 50
MAX_SECONDS = 3_600
MAX_VALUE = 1e300
_VERDICT_KEYS = {"passed", "value", "reason"}
_NO_REASON = "The evaluator gave no reason."


Seconds = Annotated[float, Field(gt=0, le=MAX_SECONDS)]


class CodeConfig(Config):
    url: Annotated[str, Field(min_length=1, max_length=2_000)] | None = Field(
        default=None, title="URL", description="Each run is posted here. Only an admin may set it."
    )
    # Checked where they are stored, by a check that never quotes them.
    headers: Annotated[Any, WithJsonSchema({"type": "object"}), form(widget="secret")] = Field(
        default=None, description="Never shown again. Left out, they stay as they are unless the URL changes."
    )
    image: Annotated[ScoreName | None, form(widget="hidden")] = Field(
        default=None, description="Of code that is hosted from an eval file."
    )
    scores: list[ScoreName] = Field(
        default=[], max_length=MAX_SCORES, title="Scores that it must give", examples=[["polite", "short"]]
    )
    params: Any = Field(default={}, description="JSON that is sent with each run.")
    timeout: Seconds = Field(default=60, title="Seconds to answer")
    patience: Seconds = Field(default=30, title="Seconds to wait while it is down")


class Code(Grader[CodeConfig]):
    """Your own function scores each run."""

    kind, title = "code", "Code"
    admin_only = ("url", "headers")

    def prepare(self) -> None:
        if not (self.config.url or self.config.image):
            raise Malformed("url", "Give the URL to call or, in an eval file, `python: FILE.py:NAME` beside `kind`.")
        self._promised = list(dict.fromkeys(self.config.scores))

    def score_names(self, expected: Any) -> list[str]:
        return self._promised

    def summary(self) -> str:
        return ", ".join(self._promised) or self.config.url or "Those that its function returns"

    def user_code(self) -> UserCode:
        return UserCode(self.name, self.config.url, self.config.image, self.config.timeout, self.config.patience)

    async def grade(self, case: Case, calls: Calls) -> list[Score]:
        request = {"input": case.input, "output": case.output, "expected": case.expected, "metadata": case.metadata}
        request |= {"params": self.config.params, "run_id": case.run_id}
        return self._read(await calls.call_code(self.user_code(), request))

    def _read(self, reply: Any) -> list[Score]:
        """A promised score that is missing counts as broken."""
        image = self.config.image
        if isinstance(reply, dict) and image and reply.get("image", image) != image:
            raise CallFailed(f"The endpoint runs image {show(reply['image'])}, not {show(image)}.")
        given = self._verdicts(reply)
        if not isinstance(given, dict) or not 1 <= len(given) <= MAX_SCORES or not all(map(is_score_name, given)):
            needs = f'"passed", or 1 to {MAX_SCORES} "scores" by their names'
            raise CallFailed(f"The evaluator's reply needs {needs}, but is {show(reply)}")
        missing = [no_score(name, "The evaluator left this score out.") for name in self._promised if name not in given]
        return [_score(name, verdict) for name, verdict in given.items()] + missing

    def _verdicts(self, reply: Any) -> Any:
        """By the name of each score. A lone verdict takes the one promised name, or else the evaluator's."""
        if not isinstance(reply, dict) or ("scores" in reply) == ("passed" in reply):
            return None
        if "scores" in reply:
            return reply["scores"]
        name = self._promised[0] if len(self._promised) == 1 else self.own_name
        return {name: {key: value for key, value in reply.items() if key != "image"}}


def _score(name: str, verdict: Any) -> Score:
    if isinstance(verdict, bool):
        return Score(name, verdict, _NO_REASON)
    if not _is_verdict(verdict):
        needs = 'true, false, or "passed" with an optional number in "value" and text in "reason"'
        return no_score(name, f"A score is {needs}, but the evaluator gave {show(verdict)}")
    reason, value = shorten(verdict.get("reason") or _NO_REASON, MAX_REASON_LENGTH), verdict.get("value")
    return Score(name, verdict["passed"], reason, value=None if value is None else float(value))


def _is_verdict(verdict: Any) -> bool:
    if not isinstance(verdict, dict) or "passed" not in verdict or not verdict.keys() <= _VERDICT_KEYS:
        return False
    value = verdict.get("value")
    return (
        isinstance(verdict["passed"], bool | None)
        and isinstance(verdict.get("reason"), str | None)
        and (value is None or (is_number(value) and abs(value) < MAX_VALUE))
    )
