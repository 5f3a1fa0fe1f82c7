"""The `metric` evaluator: a user's own function over all runs of an experiment.

Its interval comes from a Poisson bootstrap (Hanley and MacGibbon 2006): the function is called again on resamples that
hold each item 0 or more times. How often follows from the item's pair key, so two experiments on the same items are
resampled alike without knowing of each other, and their draws can be paired.
"""

import hashlib
from bisect import bisect
from itertools import accumulate
from math import exp, factorial
from typing import Any

from scoring.errors import CallFailed
from scoring.evaluators.base import MAX_VALUE, Calls, Rule, UserCode, is_score_name
from scoring.evaluators.code import MAX_SCORES, UserCodeConfig, require_image, user_code_of
from scoring.scores import Case, OwnMetric, Score
from scoring.values import is_number, show

DRAWS = 200
_POISSON = list(accumulate(256 * exp(-1) / factorial(count) for count in range(9)))
_BYTE_TO_DIGIT = bytes(ord("0") + bisect(_POISSON, byte + 0.5) for byte in range(256))


def weights_of(pair_key: int) -> str:
    """A digit for each resample: how often it holds this item."""
    return hashlib.shake_128(pair_key.to_bytes(8, signed=True)).digest(DRAWS).translate(_BYTE_TO_DIGIT).decode()


class Metric(Rule[UserCodeConfig]):
    """Your own function works out figures from all runs together."""

    kind, title = "metric", "Figure of all runs"
    admin_only = ("url", "headers")
    reads_all_runs = True

    def prepare(self) -> None:
        self._code = user_code_of(self.name, self.config)

    def user_code(self) -> UserCode:
        return self._code

    def score_names(self, expected: Any) -> list[str]:
        return []

    def may_give(self, name: str) -> bool:
        return True

    def summary(self) -> str:
        return self.config.url or "Those that its function returns"

    def score(self, case: Case) -> list[Score]:
        return []

    async def measure(self, runs: list[dict[str, Any]], calls: Calls) -> dict[str, OwnMetric]:
        request = {"runs": runs, "params": self.config.params, "seconds": self.config.timeout / 2}
        reply = await calls.call_code(self._code, request)
        require_image(reply, self.config.image)
        figures = self._by_name(reply.get("metrics") if isinstance(reply, dict) else None)
        if not figures or len(figures) > MAX_SCORES or not all(map(is_score_name, figures)):
            raise CallFailed(f"It must give a number, or up to {MAX_SCORES} by their names, but gave {show(reply)}")
        draws = reply.get("draws")
        drawn = [self._by_name(each) for each in draws[:DRAWS]] if isinstance(draws, list) else []
        return {name: self._metric(name, value, [each.get(name) for each in drawn]) for name, value in figures.items()}

    def _by_name(self, given: Any) -> dict[str, Any]:
        return given if isinstance(given, dict) else {self.own_name: given} if is_number(given) else {}

    def _metric(self, name: str, value: Any, draws: list[Any]) -> OwnMetric:
        lower = self.config.lower_is_better
        lower = bool(lower.get(name) if isinstance(lower, dict) else lower)
        if not _is_figure(value):
            return OwnMetric(problem=f"It must be a number, but is {show(value)}", lower_is_better=lower)
        return OwnMetric(value, [each if _is_figure(each) else None for each in draws], lower)


def _is_figure(value: Any) -> bool:
    return is_number(value) and abs(value) < MAX_VALUE
