"""An experiment with its runs and its baseline: what every report is written from."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from shipworthy.client.conversation_tests import Report
from shipworthy.client.experiments import Comparison, Experiment, Regression, Run, SavedBaseline

EXIT_CODES = {"passed": 0, "failed": 1, "inconclusive": 3}
Baselines = Mapping[str, SavedBaseline]
"""By the name of the eval."""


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


def percent(share: float | None) -> str:
    """To one decimal, but never 0.0% or 100.0% for a share that is not."""
    return "" if share is None else f"{min(max(share, 0.001), 0.999) if 0 < share < 1 else share:.1%}"


def rate(count: int, total: int) -> str:
    return f"{count}/{total} ({percent(count / total)})" if total else "0/0"


def verdict_of(runs: Sequence[Run]) -> str:
    """Of one item."""
    outcomes = {run["outcome"] for run in runs}
    return "failed" if outcomes & {"failed", "asked"} else "passed" if outcomes == {"passed"} else "inconclusive"


def worst(verdicts: Sequence[str]) -> str:
    return next((verdict for verdict in ("failed", "inconclusive") if verdict in verdicts), "passed")


@dataclass(frozen=True)
class Shortfall:
    """An item that did not pass."""

    label: str
    verdict: str
    reasons: list[str]
    must_pass: bool
    # It passed in the baseline.
    broken: bool


@dataclass(frozen=True)
class Result:
    name: str
    experiment: Experiment
    runs: list[Run]
    regression: Regression | None = None
    # What a later run can be compared with. None if this one cannot be a baseline.
    as_baseline: SavedBaseline | None = None
    # Its page, on a server that stays.
    url: str | None = None
    # The evals after this one did not run, because the money did not last.
    last_affordable: bool = False
    # Of conversation tests.
    report: Report | None = None

    @property
    def comparison(self) -> Comparison | None:
        """None while there is no baseline."""
        return self.regression["comparison"] if self.regression else None

    @cached_property
    def by_item(self) -> dict[int, list[Run]]:
        items = defaultdict(list)
        for run in self.runs:
            items[run["item_id"]].append(run)
        return items

    @cached_property
    def judged(self) -> dict[int, list[Run]]:
        """All items but the tests that ran and have no checks. Those are there to be read."""
        tests = self.report["tests"] if self.report else []
        unchecked = {test["test_id"] for test in tests if not test["checks"] and test["result"] == "unscored"}
        return {item: runs for item, runs in self.by_item.items() if item not in unchecked}

    @cached_property
    def labels(self) -> dict[int, str]:
        if self.report:
            return {test["test_id"]: test["name"] for test in self.report["tests"]}
        return {item: f"item {item}: {brief(runs[0]['input'])}" for item, runs in self.by_item.items()}

    @cached_property
    def checks(self) -> list[Check]:
        """Those of its gate. The limit on spending is the whole command's, so that one is added here."""
        found = gate_checks(self.experiment)
        if self.last_affordable:
            cause = "--max-cost was reached, or a cost is unknown"
            found.append(Check("max_cost", "inconclusive", f"the evals after it did not run: {cause}."))
        return found

    @property
    def verdict(self) -> str:
        return worst([check.verdict for check in self.checks]) if self.checks else "inconclusive"

    @cached_property
    def shortfalls(self) -> dict[int, Shortfall]:
        """By item, the gravest first."""
        must_pass, broken = (set(self.regression[key] if self.regression else ()) for key in ("must_pass", "broken"))
        found = {
            item: Shortfall(self.labels[item], verdict, self._reasons(runs), item in must_pass, item in broken)
            for item, runs in self.judged.items()
            if (verdict := verdict_of(runs)) != "passed"
        }
        return dict(
            sorted(found.items(), key=lambda pair: (not pair[1].must_pass, not pair[1].broken, pair[1].verdict))
        )

    @cached_property
    def _check_words(self) -> dict[str, str]:
        tests = self.report["tests"] if self.report else []
        return {check["id"]: check["description"] for test in tests for check in test["checks"]}

    def _reasons(self, runs: Sequence[Run]) -> list[str]:
        return list(dict.fromkeys(reason for run in runs for reason in reasons(run, self._check_words)))


def gate_checks(experiment: Experiment) -> list[Check]:
    return [Check(**check) for check in experiment["gate"]["checks"]] if experiment["gate"] else []


def overall(results: list[Result]) -> str:
    return worst([result.verdict for result in results])


def brief(value: Any, width: int = 80) -> str:
    text = " ".join((value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)).split())
    return text if len(text) <= width else text[: width - 1] + "…"


def reasons(run: Run, words: dict[str, str] | None = None) -> list[str]:
    """Why a run did not pass. `words` says a score's name more plainly."""
    if run["error"]:
        return [f"{run['error']['fault']} error: {run['error']['message']}"]
    if run["hold"]:
        return [f"asked a person: {run['hold'].get('question')}"]
    open_scores = {name: score for name, score in run["scores"].items() if score["passed"] is not True}
    found = [f"{(words or {}).get(name, name)}: {score['reason']}" for name, score in open_scores.items()]
    return found or ([] if run["outcome"] == "passed" else ["no evaluator gave a score; has it an expected answer?"])
