"""An experiment's totals, from its items' results.

A result code is one finished run in short: its outcome, and whether each score passed. An item result is the sorted
result codes of one item, as a JSON list. Most items share their result with many others, so all arithmetic is done once
for each distinct result and weighted by its count of items.
"""

import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from scoring.statistics import Interval, pass_k, wilson

OUTCOMES = ("passed", "failed", "scored", "incomplete", "asked", "error", "no_scores")
FAULTS = ("agent", "judge", "platform")

_compact_json = json.JSONEncoder(sort_keys=True, separators=(",", ":"), check_circular=False).encode


class ResultCode(NamedTuple):
    outcome: str
    fault: str | None
    scores: Mapping[str, bool | None]
    # The agent was away, so the call never ran.
    unreached: bool = False
    # The scores that neither pass nor fail, but have a value or a label. `scores` has None for these.
    measured: Sequence[str] = ()

    @property
    def agent_gave_no_answer(self) -> bool:
        return self.outcome in ("error", "asked") and self.fault in (None, "agent")

    @property
    def verdicts(self) -> set[str]:
        """The names of its scores, but for those that only measure."""
        return self.scores.keys() - set(self.measured)

    @property
    def crashed(self) -> bool:
        """The agent was called, and gave an error."""
        return self.outcome == "error" and self.fault == "agent" and not self.unreached


@dataclass(frozen=True, slots=True)
class ScoreTotals:
    """Counts of runs. The rate is over those that passed or failed; those that were `scored` did neither."""

    passed: int
    failed: int
    scored: int
    no_score: int
    rate: float | None
    interval: Interval | None


@dataclass(frozen=True, slots=True)
class Totals:
    """`items_passed_rate` is over all items, `run_pass_rate` over finished runs, `pass_k` over finished items.

    The last two describe the agent, so they leave out what Shipworthy cut short or spoiled.
    """

    finished: int
    items_finished: int
    items_passed: int
    items_passed_rate: float | None
    items_passed_interval: Interval | None
    run_pass_rate: float | None
    run_pass_interval: Interval | None
    flaky: int
    unreached: int
    outcomes: dict[str, int]
    faults: dict[str, int]
    scores: dict[str, ScoreTotals]
    pass_k: dict[str, float]


def result_code(
    outcome: str,
    fault: str | None,
    scores: Mapping[str, bool | None],
    unreached: bool = False,
    measured: Sequence[str] = (),
) -> str:
    rest = [unreached, sorted(measured)] if measured else [True] if unreached else []
    return _compact_json([outcome, fault, dict(scores), *rest])


def read_item_result(text: str) -> tuple[ResultCode, ...]:
    return tuple(ResultCode(*run) for run in json.loads(text)) if text else ()


def scores_given(runs: Iterable[ResultCode]) -> set[str]:
    """The scores that any of these runs passed or failed."""
    return {name for run in runs for name, passed in run.scores.items() if passed is not None}


def is_flaky(codes: Iterable[ResultCode]) -> bool:
    """Whether the agent both passed and fell short on one item. A run that we or the judge spoiled shows neither."""
    passed = fell_short = False
    for run in codes:
        passed |= run.outcome == "passed"
        fell_short |= run.outcome == "failed" or run.agent_gave_no_answer
    return passed and fell_short


def tally(groups: Iterable[tuple[str, int]], *, items: int, repeats: int, score_names: Iterable[str]) -> Totals:
    """`groups` holds each distinct item result with its count of items; `items` includes those with no finished run."""
    outcomes, faults = dict.fromkeys(OUTCOMES, 0), dict.fromkeys(FAULTS, 0)
    scores = _ScoreCounts(score_names)
    items_by_passes: Counter[int] = Counter()
    items_tried = items_finished = flaky = unreached = 0
    for item_result, count in groups:
        codes = read_item_result(item_result)
        for run in codes:
            outcomes[run.outcome] += count
            if run.fault:
                faults[run.fault] += count
        scores.add(codes, count)
        tried = sum(run.fault != "platform" for run in codes)
        items_tried += count if tried else 0
        items_finished += count if len(codes) >= repeats else 0
        unreached += count * sum(run.unreached for run in codes)
        flaky += count if is_flaky(codes) else 0
        if tried >= repeats:
            items_by_passes[sum(run.outcome == "passed" for run in codes)] += count

    finished, items_passed = sum(outcomes.values()), items_by_passes[repeats]
    return Totals(
        finished,
        items_finished,
        items_passed,
        *_rate(items_passed, items, items),
        *_rate(outcomes["passed"], finished - faults["platform"], items_tried),
        flaky=flaky,
        unreached=unreached,
        outcomes=outcomes,
        faults=faults,
        scores=scores.totals(finished),
        pass_k={str(k): pass_k(items_by_passes, repeats, k) for k in range(1, repeats + 1) if items_by_passes},
    )


def _rate(passed: int, out_of: int, items: int) -> tuple[float | None, Interval | None]:
    return (passed / out_of, wilson(passed / out_of, items)) if out_of else (None, None)


class _ScoreCounts:
    def __init__(self, names: Iterable[str]) -> None:
        self._names = dict.fromkeys(names)
        self._runs: Counter[tuple[str, bool | None]] = Counter()
        self._items_scored: Counter[str] = Counter()
        self._measured: Counter[str] = Counter()

    def add(self, codes: tuple[ResultCode, ...], count: int) -> None:
        results = [result for run in codes for result in run.scores.items()]
        for result in results:
            self._runs[result] += count
        for name in {name for name, passed in results if passed is not None}:
            self._items_scored[name] += count
        for name in (name for run in codes for name in run.measured):
            self._measured[name] += count

    def totals(self, finished: int) -> dict[str, ScoreTotals]:
        unforeseen = sorted({name for name, _ in self._runs} - self._names.keys())
        return {name: self._total(name, finished) for name in [*self._names, *unforeseen]}

    def _total(self, name: str, finished: int) -> ScoreTotals:
        passed, failed = self._runs[name, True], self._runs[name, False]
        rate, interval = _rate(passed, passed + failed, self._items_scored[name])
        scored = self._measured[name]
        return ScoreTotals(passed, failed, scored, finished - passed - failed - scored, rate, interval)


def item_result_of(codes: Iterable[ResultCode]) -> str:
    return f"[{','.join(sorted(result_code(*run) for run in codes))}]"
