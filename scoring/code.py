"""The `code` evaluator: a user's own function, called over HTTP, and how far to believe its reply."""

from typing import Any

from scoring.config import MAX_NAME_LENGTH, read_list, read_object, read_text
from scoring.errors import Malformed
from scoring.judge import MAX_REASON_LENGTH
from scoring.scores import Score
from scoring.text import shorten
from scoring.values import is_number, show

MAX_SCORES = 50
MAX_SECONDS = 3_600
MAX_VALUE = 1e300
_VERDICT_KEYS = {"passed", "value", "reason"}
_NO_REASON = "The evaluator gave no reason."


class Code:
    def __init__(self, config: Any) -> None:
        settings = read_object(config, "", ("url", "image", "scores", "params", "timeout", "patience"))
        self.url = read_text(settings["url"], "url", 2_000) if "url" in settings else None
        self.image = _read_name(settings["image"], "image") if "image" in settings else None
        if not (self.url or self.image):
            raise Malformed("url", "Give the URL to call or, in an eval file, `python: FILE.py:NAME` beside `kind`.")
        promised = read_list(settings["scores"], "scores", MAX_SCORES) if "scores" in settings else []
        self._promised = list(dict.fromkeys(_read_name(name, f"scores.{at}") for at, name in enumerate(promised)))
        self.params = settings.get("params", {})
        self.timeout = _read_seconds(settings.get("timeout", 60), "timeout")
        self.patience = _read_seconds(settings.get("patience", 30), "patience")

    def score_names(self, expected: Any) -> list[str]:
        """Those that are known before it has run."""
        return self._promised

    def read(self, reply: Any, own_name: str) -> list[Score]:
        """A lone verdict is a score under `own_name`. A promised score that is missing counts as broken."""
        if isinstance(reply, dict) and self.image and reply.get("image", self.image) != self.image:
            return self.broken(f"The endpoint runs image {show(reply['image'])}, not {show(self.image)}.", own_name)
        given = self._verdicts(reply, own_name)
        if not isinstance(given, dict) or not 1 <= len(given) <= MAX_SCORES or not all(map(_is_name, given)):
            needs = f'"passed", or 1 to {MAX_SCORES} "scores" by their names'
            return self.broken(f"The evaluator's reply needs {needs}, but is {show(reply)}", own_name)
        missing = [
            _no_score(name, "The evaluator left this score out.") for name in self._promised if name not in given
        ]
        return [_score(name, verdict) for name, verdict in given.items()] + missing

    def broken(self, cause: str, own_name: str) -> list[Score]:
        return [_no_score(name, cause) for name in self._promised or [own_name]]

    def _verdicts(self, reply: Any, own_name: str) -> Any:
        if not isinstance(reply, dict) or ("scores" in reply) == ("passed" in reply):
            return None
        if "scores" in reply:
            return reply["scores"]
        name = self._promised[0] if len(self._promised) == 1 else own_name
        return {name: {key: value for key, value in reply.items() if key != "image"}}


def _is_name(name: str) -> bool:
    return bool(name.strip()) and len(name) <= MAX_NAME_LENGTH and name.isprintable()


def _read_name(value: Any, field: str) -> str:
    if not _is_name(name := read_text(value, field, MAX_NAME_LENGTH)):
        raise Malformed(field, "Give one line of printable characters.")
    return name


def _read_seconds(value: Any, field: str) -> float:
    if not is_number(value) or not 0 < value <= MAX_SECONDS:
        raise Malformed(field, f"Give a number of seconds, above 0 and up to {MAX_SECONDS:,}, not {show(value)}.")
    return float(value)


def _score(name: str, verdict: Any) -> Score:
    if isinstance(verdict, bool):
        return Score(name, verdict, _NO_REASON)
    if not _is_verdict(verdict):
        needs = 'true, false, or "passed" with an optional number in "value" and text in "reason"'
        return _no_score(name, f"A score is {needs}, but the evaluator gave {show(verdict)}")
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


def _no_score(name: str, cause: str) -> Score:
    return Score(name, None, shorten(cause, MAX_REASON_LENGTH), broke=True)
