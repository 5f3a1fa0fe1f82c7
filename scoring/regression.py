"""Whether an experiment is worse than its baseline, when some results on either side are missing.

A missing result could have been a pass or a failure, so each item's difference is known only to lie in a range. The
paired test of `scoring.statistics` is then asked twice: is it worse even at best, and could it be worse at all?
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from scoring.aggregate import ResultCode, read_item_result, scores_given
from scoring.statistics import Range, Z, corrected_z, is_loss, may_be_loss

_FAILED_THROUGHOUT = ResultCode("asked", None, {})
"""A run that asks a person fails every score."""


class Counts(NamedTuple):
    """Runs, of one item or of many. A run that a score does not apply to is in none of these."""

    passed: int
    failed: int
    missing: int

    @property
    def total(self) -> int:
        return sum(self)

    @property
    def rate(self) -> Range:
        """The share that passed, from all the missing ones failing to all of them passing."""
        return self.passed / self.total, (self.passed + self.missing) / self.total


def count_runs(runs: Sequence[ResultCode], repeats: int, score: str | None = None) -> Counts:
    """One item's runs, by their outcome or by one score. An error could have gone either way, so it is missing."""
    results = [_result(run, score) for run in runs]
    return Counts(results.count("passed"), results.count("failed"), results.count("missing") + repeats - len(runs))


def _result(run: ResultCode, score: str | None) -> str | None:
    if run.outcome == "asked":
        return "failed"
    if score is None:
        return run.outcome if run.outcome in ("passed", "failed") else "missing"
    if (passed := run.scores.get(score)) is not None:
        return "passed" if passed else "failed"
    # An evaluator that breaks may not get as far as naming its scores.
    return "missing" if run.fault or run.outcome == "error" else None


@dataclass(frozen=True)
class Pair:
    """`items` items whose runs came out alike, in the experiment and in the baseline. Either side may have none."""

    runs: tuple[ResultCode, ...]
    baseline_runs: tuple[ResultCode, ...]
    items: int

    @classmethod
    def of(cls, item_result: str, baseline_item_result: str, items: int) -> "Pair":
        runs, before = read_item_result(item_result), read_item_result(baseline_item_result)
        if any(run.crashed for run in runs):
            # An item that the agent crashed on before, too, has not got worse by crashing.
            before = tuple(_FAILED_THROUGHOUT if run.crashed else run for run in before)
        return cls(runs, before, items)

    def failed_before(self) -> bool:
        return count_runs(self.baseline_runs, len(self.baseline_runs)).failed > 0

    @property
    def is_unscored(self) -> bool:
        """No evaluator applies to it, as when it has no expected answer."""
        both = (*self.runs, *self.baseline_runs)
        return bool(self.baseline_runs) and all(r.outcome == "no_scores" and not r.fault for r in both)


@dataclass(frozen=True)
class Regressions:
    """Each list holds score names, and None for the share of runs that passed altogether."""

    certain: list[str | None]
    possible: list[str | None]
    # Every item may have broken, yet they are too few for the test to show it.
    too_few: bool


def find_regressions(pairs: Sequence[Pair], repeats: int, baseline_repeats: int) -> Regressions:
    """The overall pass rate and each score are tested, the scores with a correction for how many there are."""
    given_before = scores_given(run for pair in pairs for run in pair.baseline_runs)
    named = {name for pair in pairs for run in (*pair.runs, *pair.baseline_runs) for name in run.scores}
    overall = _ranges((pair for pair in pairs if not pair.is_unscored), repeats, baseline_repeats, None)
    tests: dict[str | None, tuple[Counter[Range], float]] = {None: (overall, Z)}
    for name in sorted(named):
        tests[name] = _ranges(pairs, repeats, baseline_repeats, name), corrected_z(len(given_before))
    return Regressions(
        certain=[name for name, test in tests.items() if is_loss(*test)],
        possible=[name for name, test in tests.items() if may_be_loss(*test)],
        too_few=all(lowest == -1 for lowest, _ in overall),
    )


def _ranges(pairs: Iterable[Pair], repeats: int, baseline_repeats: int, score: str | None) -> Counter[Range]:
    """How many items have each range of differences, new minus baseline.

    Whether a score applies may depend on the answer. As many passes as it has lost in that way, beyond those that it
    has gained, have not been shown to hold.
    """
    ranges: Counter[Range] = Counter()
    lost = 0
    for pair in pairs:
        now, before = count_runs(pair.runs, repeats, score), count_runs(pair.baseline_runs, baseline_repeats, score)
        if now.total and before.total:
            ranges[now.rate[0] - before.rate[1], now.rate[1] - before.rate[0]] += pair.items
        else:
            lost += pair.items * (bool(before.passed) - bool(now.passed))
    return ranges + Counter({(-1.0, 0.0): max(lost, 0)})
