"""The checks of an experiment's gate, as the reports show them. The server decides them."""

from collections.abc import Sequence
from dataclasses import dataclass

from shipworthy.client.experiments import Run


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
