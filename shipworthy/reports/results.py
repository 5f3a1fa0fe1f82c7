"""An ended experiment with its runs, its baseline and the server's report: what every report is written from."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from shipworthy.client import schemas

GateResult = Literal["passed", "failed", "inconclusive"]
EXIT_CODES = {"passed": 0, "failed": 1, "inconclusive": 3}
SOUND = ("passed", "scored")
"""The outcomes of runs that leave nothing to report."""
MOST_CLASSES = 12
Baselines = Mapping[str, "schemas.SavedBaseline | None"]
"""By the name of the eval. None where the only run on record was worse than its own baseline."""


@dataclass(frozen=True)
class FailedItem:
    """An item that failed, or whose result is missing."""

    label: str
    verdict: GateResult
    reasons: list[str]
    must_pass: bool
    # It passed in the baseline.
    broken: bool


@dataclass(frozen=True)
class Result:
    name: str
    experiment: schemas.ExperimentView
    report: schemas.ExperimentReport
    runs: list[schemas.RunView]
    regression: schemas.Regression | None = None
    # What a later run can be compared with. None if this one cannot be a baseline.
    as_baseline: schemas.SavedBaseline | None = None
    # The evals and tests that left the file while the agent changed.
    dropped: Sequence[str] = ()
    # Its page, unless the server ends with this command.
    url: str | None = None
    # The evals after this one did not run, because --max-cost was reached.
    last_affordable: bool = False
    # Each test's result, if this is a run of conversation tests.
    test_run: schemas.TestReport | None = None
    # None for tests, and where every run passed.
    failures: schemas.Failures | None = None

    @property
    def groups(self) -> list[schemas.FailureGroup]:
        return self.failures["groups"] if self.failures else []

    @property
    def comparison(self) -> schemas.Comparison | None:
        """None while there is no baseline."""
        return self.regression["comparison"] if self.regression else None

    @property
    def _tests(self) -> list[schemas.TestResult]:
        return self.test_run["tests"] if self.test_run else []

    @cached_property
    def by_item(self) -> dict[int, list[schemas.RunView]]:
        items = defaultdict(list)
        for run in self.runs:
            items[run["item_id"]].append(run)
        return items

    @cached_property
    def judged(self) -> dict[int, list[schemas.RunView]]:
        """`by_item` without the tests that have no checks, which neither pass nor fail."""
        unchecked = {test["test_id"] for test in self._tests if not test["checks"] and test["result"] == "unscored"}
        return {item: runs for item, runs in self.by_item.items() if item not in unchecked}

    @cached_property
    def labels(self) -> dict[int, str]:
        if self.test_run:
            return {test["test_id"]: test["name"] for test in self._tests}
        return {item: f"item {item_name(runs[0])}: {brief(runs[0]['input'])}" for item, runs in self.by_item.items()}

    @cached_property
    def checks(self) -> list[schemas.GateCheck]:
        """The gate's checks, and those on the file as a whole, which only the command knows about."""
        found = list(self.experiment["gate"]["checks"]) if self.experiment["gate"] else []
        if self.dropped and any(check["name"] == "no_regression" for check in found):
            found.append(dropped_check("dropped", self.dropped))
        if self.last_affordable:
            cause = "--max-cost was reached, or a cost is unknown"
            found.append(command_check("max_cost", "inconclusive", f"the evals after it did not run: {cause}."))
        return found

    @property
    def verdict(self) -> GateResult:
        return worst([check["verdict"] for check in self.checks])

    @cached_property
    def failed_items(self) -> dict[int, FailedItem]:
        """By id: must-pass items first, then those that passed in the baseline."""
        must_pass, broken = (set(self.regression[key] if self.regression else ()) for key in ("must_pass", "broken"))
        words = {check["id"]: check["description"] for test in self._tests for check in test["checks"]}
        found = {}
        for item, runs in self.judged.items():
            if (verdict := _verdict_of_item(runs)) != "passed":
                why = list(dict.fromkeys(reason for run in runs for reason in reasons(run, words)))
                found[item] = FailedItem(self.labels[item], verdict, why, item in must_pass, item in broken)
        return dict(
            sorted(found.items(), key=lambda pair: (not pair[1].must_pass, not pair[1].broken, pair[1].verdict))
        )


def command_check(name: str, verdict: GateResult, detail: str, names: str = "") -> schemas.GateCheck:
    """A check that the command makes itself, shaped as the gate's. The user's text belongs in `names`."""
    return {"name": name, "verdict": verdict, "detail": detail, "names": names}


def dropped_check(name: str, dropped: Sequence[str]) -> schemas.GateCheck:
    detail = "these left the file while the agent changed, so change one at a time, or pass --accept:"
    return command_check(name, "inconclusive", detail, ", ".join(dropped))


def finding(check: schemas.GateCheck) -> str:
    return " ".join(filter(None, (check["detail"], check["names"])))


def check_text(check: schemas.GateCheck) -> str:
    return f"{check['name']}: {finding(check)}"


def _verdict_of_item(runs: Sequence[schemas.RunView]) -> GateResult:
    outcomes = {run["outcome"] for run in runs}
    return "failed" if outcomes & {"failed", "asked"} else "passed" if outcomes <= set(SOUND) else "inconclusive"


def worst(verdicts: Sequence[GateResult]) -> GateResult:
    """Inconclusive if there are none."""
    return "failed" if "failed" in verdicts else "passed" if set(verdicts) == {"passed"} else "inconclusive"


def overall(results: list[Result]) -> GateResult:
    return worst([result.verdict for result in results])


def item_name(run: schemas.RunView) -> str:
    """What `--item` takes: the case's own id or, if it has none, its number."""
    return run["item_key"] or str(run["item_id"])


def brief(value: Any, width: int = 80) -> str:
    """Any JSON value on one line of at most `width` characters."""
    text = " ".join((value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)).split())
    return text if len(text) <= width else text[: width - 1] + "…"


def plain(phrases: Sequence[schemas.Phrase]) -> str:
    return "".join(phrase["text"] for phrase in phrases)


def is_shown(figures: schemas.FigureTable, row: schemas.FigureRow) -> bool:
    """Of many classes, a report lists only the figures that have changed."""
    is_short = figures["kind"] != "classes" or len(figures["rows"]) <= 3 * MOST_CLASSES
    return is_short or (row["change"] is not None and row["change"]["verdict"] != "undecided")


def is_open(score: schemas.ScoreView) -> bool:
    """Whether it failed, or is no score."""
    return score["passed"] is False or (score["passed"], score["value"], score["label"]) == (None, None, None)


def reasons(run: schemas.RunView, words: dict[str, str] | None = None) -> list[str]:
    """Why a run did not pass. `words` gives a description to show in place of a score's name."""
    if run["error"]:
        return [f"{run['error']['fault']} error: {run['error']['message']}"]
    if run["hold"]:
        return [f"asked a person: {run['hold'].get('question')}"]
    open_scores = {name: score for name, score in run["scores"].items() if is_open(score)}
    found = [f"{(words or {}).get(name, name)}: {score['reason']}" for name, score in open_scores.items()]
    return found or ([] if run["outcome"] in SOUND else ["no evaluator gave a score; has it an expected answer?"])
