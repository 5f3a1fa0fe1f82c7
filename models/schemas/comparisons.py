"""Comparisons, saved baselines, the matrix, and rates by a metadata key."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import AwareDatetime, Field, computed_field

from models.enums import Fault, Outcome, Verdict
from models.schemas.base import Id, Json, Label, Reply, Request
from models.schemas.evals import Gate, Repeats
from models.schemas.experiments import Interval, RunView, ScoreSummary
from scoring.statistics import interval_text, points, tally

Change = Literal["fixed", "broken", "same"]
Result = Literal["passed", "failed", "no_score"]


class SavedRun(Request):
    outcome: Outcome
    fault: Fault | None
    scores: dict[str, bool | None]
    unreached: bool = False


class SavedItems(Request):
    """The items whose runs all came out alike."""

    runs: list[SavedRun] = Field(max_length=10)
    pair_keys: list[Annotated[str, Field(pattern=r"^[0-9a-f]{16}$")]]


class SavedBaseline(Request):
    id: Label
    branch: Label | None
    version: Id
    image: str | None
    fingerprint: str | None = Field(default=None, description="A hash of the version that it ran.")
    repeats: Repeats
    ran_at: AwareDatetime = Field(strict=False)
    scoring: dict[str, str] = Field(description="For each evaluator, a hash of all that decides its scores.")
    items: list[SavedItems]


class Difference(Reply):
    verdict: Verdict
    difference: float | None = Field(description="The mean, over paired items, of pass rate minus baseline pass rate.")
    interval: Interval | None
    pairs: int
    fixed: int
    broken: int
    items_needed: int | None = Field(description="About how many more items would settle an undecided verdict.")
    rate: float | None
    baseline_rate: float | None


class Side(Reply):
    """An experiment, as far as a comparison names it."""

    id: str
    status: str
    partial: bool
    branch: str | None
    sample: int | None
    version: int
    image: str | None
    override: dict[str, Any] | None
    dataset_version: int | None
    repeats: int
    ran_at: datetime = Field(description="When its outputs were made; for a re-score or a retry, its source's start.")
    age_seconds: float
    saved: bool = Field(default=False, description="It came in a saved report, so its runs are not on this server.")


class Comparison(Difference):
    """`verdict` is worse if any score is, and otherwise `items_verdict`. The other figures are of whole items."""

    items_verdict: Verdict
    worse_scores: list[str]
    message: str = Field(description="The verdict in plain words.")
    notes: list[str]
    experiment: Side
    baseline: Side
    partial: bool
    test: Literal["interval", "sequential"] = Field(description="Sequential after `stop_early`.")
    scores: dict[str, Difference] = Field(description="Their verdicts are corrected for how many there are.")
    left_out: dict[str, int] = Field(description="Items that are in no pair, by cause.")
    changed_evaluators: list[str] = Field(description="While there are any, re-score the baseline `like` this one.")


class Regression(Reply):
    comparison: Comparison | None
    no_baseline: str | None = Field(description="Why there is no comparison.")
    broken: list[int] = Field(description="The items that passed every repeat in the baseline, and do not now.")
    must_pass: list[int] = Field(description="The items marked so, but for those that already failed in the baseline.")


class PairedItem(Reply):
    item_id: int
    change: Change | None = Field(description="Null when the item is left out of the comparison.")
    runs: list[RunView]
    baseline_runs: list[RunView]


class Cell(Reply):
    """`difference` is this rate minus the oldest column's. Whether that is more than chance, a comparison says."""

    passed: int
    out_of: int
    no_score: int = 0
    rate: float | None
    interval: Interval | None
    difference: float | None = None

    @computed_field(examples=["12/20 (60.0%) +5.0"])
    def text(self) -> str:
        return tally(self.passed, self.out_of) + (f" {points(self.difference)}" if self.difference else "")


class Column(Side):
    gate: Gate | None
    same_evaluators: bool = Field(description="As the oldest column's.")
    items_passed: Cell
    scores: dict[str, Cell]
    cost_per_item: float | None
    p95_duration: float | None


class Matrix(Reply):
    eval: str
    dataset: str
    scores: list[str]
    columns: list[Column] = Field(description="The newest six experiments, oldest first.")


class Slice(Reply):
    value: Json = Field(description="Null for the items that lack the key.")
    items: int
    items_passed: int
    items_passed_rate: float | None
    items_passed_interval: Interval | None
    flaky: int
    scores: dict[str, ScoreSummary]

    @computed_field(examples=["12/20 (60.0%)"])
    def text(self) -> str:
        return tally(self.items_passed, self.items)

    @computed_field(examples=["38.7% to 78.1%"])
    def interval_text(self) -> str:
        return interval_text(self.items_passed_interval)


class Slices(Reply):
    key: str
    slices: list[Slice] = Field(description="The 200 largest, largest first.")
    values: int = Field(description="How many values there are in all.")
