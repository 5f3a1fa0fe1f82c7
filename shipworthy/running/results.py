"""What an experiment came to, judged against what the file requires."""

from collections import defaultdict
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

from shipworthy.client.comparisons import Comparison
from shipworthy.client.conversation_tests import Report
from shipworthy.client.experiments import Experiment, Run
from shipworthy.evalfile.shape import Require

EXIT_CODES = {"passed": 0, "failed": 1, "inconclusive": 3}
# Outcomes that count against the agent's answers. The others that are not a pass leave the question open.
FAILURES = ("failed", "asked")


@dataclass
class Result:
    name: str
    experiment: Experiment
    require: Require
    runs: list[Run]
    # None while there is no baseline.
    comparison: Comparison | None = None
    # The evals after this one did not run, because the money did not last.
    last_affordable: bool = False
    # Of conversation tests.
    report: Report | None = None

    @cached_property
    def by_item(self) -> dict[int, list[Run]]:
        items = defaultdict(list)
        for run in self.runs:
            items[run["item_id"]].append(run)
        return items

    @property
    def _stopped_as_worse(self) -> bool:
        stopped = self.experiment["stop_reason"] == "settled"
        return stopped and self.comparison is not None and self.comparison["verdict"] == "worse"

    @cached_property
    def verdict(self) -> str:
        """Failed only if the requirement would be missed even had every undecided item passed."""
        summary = self.experiment["summary"]
        needed = Fraction(str(self.require.items_passed)) * summary["items"]
        failed = sum(any(run["outcome"] in FAILURES for run in runs) for runs in self.by_item.values())
        if summary["items"] - failed < needed or self._stopped_as_worse:
            return "failed"
        if self.last_affordable:
            return "inconclusive"
        return (
            "passed"
            if self.experiment["status"] == "completed" and summary["items_passed"] >= needed
            else "inconclusive"
        )


def overall(results: list[Result]) -> str:
    verdicts = {result.verdict for result in results}
    return next((verdict for verdict in ("failed", "inconclusive") if verdict in verdicts), "passed")


def reasons(run: Run) -> list[str]:
    """Why a run did not pass."""
    if run["error"]:
        return [f"{run['error']['fault']} error: {run['error']['message']}"]
    if run["hold"]:
        return [f"asked a person: {run['hold'].get('question')}"]
    found = [f"{name}: {score['reason']}" for name, score in run["scores"].items() if score["passed"] is not True]
    return found or ([] if run["outcome"] == "passed" else ["no evaluator gave a score; has it an expected answer?"])
