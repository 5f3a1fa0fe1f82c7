"""An ended experiment with its runs, its baseline and the server's report: what every report is written from."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from heapq import nsmallest
from itertools import count, groupby
from operator import itemgetter
from typing import TYPE_CHECKING, Any, Literal

from shipworthy.reports.runs import Runs, first_refused

if TYPE_CHECKING:
    from shipworthy.client import schemas

GateResult = Literal["passed", "failed", "inconclusive"]
EXIT_CODES = {"passed": 0, "failed": 1, "inconclusive": 3}
SOUND = ("passed", "scored")
"""The outcomes of runs that leave nothing to report."""
MOST_CLASSES = 12


@dataclass(frozen=True)
class SavedReport:
    """What a saved report knows of the live version."""

    # By the name of the eval. None where the only run on record was worse than its own baseline.
    baselines: Mapping[str, schemas.SavedBaseline | None]
    # The names of its conversation tests.
    tests: Sequence[str] = ()

    @property
    def versions(self) -> dict[str, str | None]:
        """By eval, the fingerprint that its baseline ran."""
        return {name: baseline.get("fingerprint") if baseline else None for name, baseline in self.baselines.items()}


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
class Item:
    id: int
    label: str
    runs: list[schemas.RunView]
    # A test that has no checks neither passes nor fails.
    is_judged: bool
    failed: FailedItem | None


@dataclass(frozen=True)
class Result:
    name: str
    experiment: schemas.ExperimentView
    report: schemas.ExperimentReport
    # In the dataset's order. They can be more than memory holds, so go through them and keep few.
    runs: Runs
    regression: schemas.Regression | None = None
    # What a later run can be compared with. None if this one cannot be a baseline.
    as_baseline: schemas.SavedBaseline | None = None
    # The evals and tests that left the file while the agent changed.
    dropped: Sequence[str] = ()
    # Some eval of the file required it before that change.
    had_no_regression: bool = False
    # --accept was given.
    accepted: bool = False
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

    @property
    def is_sound(self) -> bool:
        """Whether no run has anything to report, which is known without fetching them."""
        return not any(runs for outcome, runs in self.experiment["summary"]["outcomes"].items() if outcome not in SOUND)

    def items(self) -> Iterator[Item]:
        must_pass, broken = (set(self.regression[key] if self.regression else ()) for key in ("must_pass", "broken"))
        names = {test["test_id"]: test["name"] for test in self._tests}
        words = {check["id"]: check["description"] for test in self._tests for check in test["checks"]}
        unchecked = {test["test_id"] for test in self._tests if not test["checks"] and test["result"] == "unscored"}
        for item, of_item in groupby(self.runs, itemgetter("item_id")):
            runs, failed = list(of_item), None
            label = names[item] if self.test_run else f"item {item_name(runs[0])}: {brief(runs[0]['input'])}"
            if item not in unchecked and (verdict := _verdict_of_item(runs)) != "passed":
                why = list(dict.fromkeys(reason for run in runs for reason in reasons(run, words)))
                failed = FailedItem(label, verdict, why, item in must_pass, item in broken)
            yield Item(item, label, runs, item not in unchecked, failed)

    @cached_property
    def tests(self) -> dict[int, Item]:
        """The items of a run of conversation tests, by id."""
        return {item.id: item for item in self.items()} if self.test_run else {}

    @cached_property
    def checks(self) -> list[schemas.GateCheck]:
        """The gate's checks, and those on the file as a whole, which only the command knows about."""
        found = list(self.experiment["gate"]["checks"]) if self.experiment["gate"] else []
        if self.dropped and (self.had_no_regression or any(check["name"] == "no_regression" for check in found)):
            found.append(dropped_check("dropped", self.dropped))
        if self.last_affordable:
            cause = "--max-cost was reached, or a cost is unknown"
            found.append(command_check("max_cost", "inconclusive", f"the evals after it did not run: {cause}."))
        return found

    @property
    def verdict(self) -> GateResult:
        return worst([check["verdict"] for check in self.checks])

    def _failed_items(self) -> Iterator[FailedItem]:
        return iter(()) if self.is_sound else (item.failed for item in self.items() if item.failed)

    @cached_property
    def has_failed_items(self) -> bool:
        return any(self._failed_items())

    def failed_conversations(self) -> Iterator[schemas.RunView]:
        """The runs in which the agent fell short with a simulated user."""
        if not self.is_sound and (self.test_run or self.experiment["user"]):
            yield from (run for run in self.runs if run["simulation"] and run["outcome"] == "failed")

    def first_failed(
        self, most: int, wanted: Callable[[FailedItem], bool] = lambda _: True
    ) -> tuple[list[FailedItem], int]:
        """The first few and how many there are. Must-pass items lead, then those that passed in the baseline."""
        counted = count()
        found = (each for each, _ in zip(filter(wanted, self._failed_items()), counted, strict=False))
        return nsmallest(most, found, key=lambda each: (not each.must_pass, not each.broken, each.verdict)), next(
            counted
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
    found = _causes(run, words)
    refusals = [call["divergence"]["reason"] for call in first_refused(run)] if found else []
    return found + [f"a tool call was refused: {each}" for each in refusals if each not in " ".join(found)]


def _causes(run: schemas.RunView, words: dict[str, str] | None) -> list[str]:
    if run["error"]:
        return [f"{run['error']['fault']} error: {run['error']['message']}"]
    if run["hold"]:
        return [f"asked a person: {run['hold'].get('question')}"]
    open_scores = {name: score for name, score in run["scores"].items() if is_open(score)}
    found = [f"{(words or {}).get(name, name)}: {score['reason']}" for name, score in open_scores.items()]
    if found and run["simulation"] and run["simulation"]["ended"] == "out_of_turns":
        found.append("the user ran out of turns")
    return found or ([] if run["outcome"] in SOUND else ["no evaluator gave a score; has it an expected answer?"])
