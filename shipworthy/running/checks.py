"""What an eval's `require` asks for, check by check.

A check has failed only if it would have even had every run that ended in an error passed. It has passed only if it
would have even had every such run failed. Between the two it is inconclusive.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction

from shipworthy.client.experiments import Run, Summary
from shipworthy.client.regressions import Regression
from shipworthy.evalfile.shape import Require

# Outcomes that count against the agent's answers. The others that are not a pass leave the question open.
FAILURES = ("failed", "asked")
Items = Mapping[int, Sequence[Run]]


@dataclass(frozen=True)
class Check:
    name: str
    verdict: str
    # In our own words and figures. What a user named goes in `names`, so that a report can keep it as text.
    detail: str
    names: str = ""

    @property
    def words(self) -> str:
        return " ".join(filter(None, (self.detail, self.names)))

    def __str__(self) -> str:
        return f"{self.name}: {self.words}"


def rate(count: int, total: int) -> str:
    return f"{count}/{total} ({count / total:.1%})" if total else "0/0"


def verdict_of(runs: Sequence[Run]) -> str:
    """Of one item."""
    outcomes = {run["outcome"] for run in runs}
    return "failed" if outcomes & set(FAILURES) else "passed" if outcomes == {"passed"} else "inconclusive"


def worst(verdicts: Sequence[str]) -> str:
    return next((verdict for verdict in ("failed", "inconclusive") if verdict in verdicts), "passed")


def checks_of(require: Require, summary: Summary, items: Items, regression: Regression | None) -> Iterator[Check]:
    runs = [run for each in items.values() for run in each]
    if require.items_passed is not None:
        yield items_passed(require.items_passed, items)
    for name, share in require.scores.items():
        yield _score(name, share, summary, runs)
    if require.cost is not None:
        yield _cost("cost", require.cost, summary["cost"], summary["known_cost"])
    if require.cost_per_item is not None:
        at_least = summary["known_cost"] / summary["items"]
        yield _cost("cost_per_item", require.cost_per_item, summary["cost_per_item"], at_least)
    if require.p95 is not None:
        yield _p95(require.p95, summary["p95_duration"])
    if require.no_regression and regression:
        yield _not_worse(regression, items)
        if regression["must_pass"]:
            yield _must_pass(regression["must_pass"], items)


def _share(passed: int, undecided: int, total: int, share: float) -> str:
    needed = Fraction(str(share)) * total
    if passed + undecided < needed:
        return "failed"
    return "passed" if total and passed >= needed else "inconclusive"


def items_passed(share: float, items: Items, noun: str = "items") -> Check:
    verdicts = [verdict_of(runs) for runs in items.values()]
    passed, undecided = verdicts.count("passed"), verdicts.count("inconclusive")
    detail = f"{rate(passed, len(items))} {noun} passed; {share * 100:g}% must.{_undecided(undecided)}"
    return Check("items_passed", _share(passed, undecided, len(items), share), detail)


def _undecided(count: int) -> str:
    return f" Errors, broken evaluators or missing scores leave {count} undecided." if count else ""


def _score(name: str, share: float, summary: Summary, runs: Sequence[Run]) -> Check:
    """Runs that the score does not apply to are left out. One that might have had it is not."""
    label, spoiled = f"scores.{name}", any(_lost_score(run, name) for run in runs)
    if name not in summary["scores"]:
        hidden = spoiled and not any(run["outcome"] in ("passed", "failed") for run in runs)
        known = ", ".join(summary["scores"]) or "none"
        return Check(label, "inconclusive" if hidden else "failed", "no score has this name. The scores are:", known)
    passed, failed = summary["scores"][name]["passed"], summary["scores"][name]["failed"]
    failed += sum(run["outcome"] == "asked" for run in runs)
    undecided = sum(_lost_score(run, name) for run in runs)
    total = passed + failed + undecided
    detail = f"{rate(passed, total)} runs passed; {share * 100:g}% must.{_undecided(undecided)}"
    return Check(label, _share(passed, undecided, total, share), detail)


def _lost_score(run: Run, name: str) -> bool:
    if run["outcome"] == "error":
        return True
    if name in run["scores"]:
        return run["scores"][name]["broke"]
    # An evaluator that breaks may not get as far as naming its scores.
    return any(score["broke"] for score in run["scores"].values())


def _cost(name: str, limit: float, cost: float | None, at_least: float) -> Check:
    allowed = f"at most ${limit:g} is allowed."
    # Sums of floats can end a hair above a limit that they equal.
    if cost is not None:
        return Check(name, "passed" if round(cost, 10) <= limit else "failed", f"${cost:.4g}; {allowed}")
    if round(at_least, 10) > limit:
        return Check(name, "failed", f"at least ${at_least:.4g}; {allowed}")
    return Check(name, "inconclusive", f"unknown, as a run reported no usage or its model has no price; {allowed}")


def _p95(limit: float, seconds: float | None) -> Check:
    allowed = f"at most {limit:g} s is allowed."
    if seconds is None:
        return Check("p95", "inconclusive", f"unknown, as no call was timed; {allowed}")
    return Check("p95", "passed" if seconds <= limit else "failed", f"{seconds:.3g} s; {allowed}")


def _not_worse(regression: Regression, items: Items) -> Check:
    name, comparison = "no_regression", regression["comparison"]
    if not any(run["outcome"] in ("passed", *FAILURES) for runs in items.values() for run in runs):
        return Check(name, "inconclusive", "no run was scored.")
    if comparison is None:
        return Check(name, "passed", "there is no baseline yet, so nothing was compared.")
    if changed := comparison["changed_evaluators"]:
        return Check(name, "inconclusive", "the baseline was scored by other evaluators:", ", ".join(changed))
    if regression["surely_worse"]:
        return Check(name, "failed", "it is worse than the baseline.")
    if regression["possibly_worse"]:
        return Check(name, "inconclusive", "whether it is worse depends on runs that errors left undecided.")
    if not comparison["pairs"]:
        return Check(name, "inconclusive", "no item can be paired with the baseline.")
    return Check(name, "passed", "it is not shown to be worse than the baseline.")


def _must_pass(marked: Sequence[int], items: Items) -> Check:
    verdicts = [verdict_of(items[item]) for item in marked]
    detail = f"{verdicts.count('failed')} of {len(marked)} must-pass items broke."
    return Check("must_pass", worst(verdicts), detail + _undecided(verdicts.count("inconclusive")))
