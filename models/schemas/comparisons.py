"""Comparisons, saved baselines, the matrix, and rates by a metadata key."""

from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import AwareDatetime, Field, computed_field, model_validator

from models.enums import Fault, Outcome, Verdict
from models.schemas.base import Id, Json, Label, Reply, Request
from models.schemas.evals import Gate, Repeats
from models.schemas.experiments import Goal, Interval, Metric, RunView, ScoreSummary
from scoring.statistics import figure, interval_text, points, tally

Change = Literal["fixed", "broken", "same"]
Result = Literal["passed", "failed", "scored", "no_score"]
Sort = Literal["value", "-value", "change", "-change"]


class SavedRun(Request):
    outcome: Outcome
    fault: Fault | None
    scores: dict[str, bool | None]
    unreached: bool = False
    measured: list[str] = []


PairKey = Annotated[str, Field(pattern=r"^[0-9a-f]{16}$")]


class SavedItems(Request):
    """The items whose runs all came out alike."""

    runs: list[SavedRun] = Field(max_length=10)
    pair_keys: list[PairKey]


Number = Annotated[float, Field(gt=-1e100, lt=1e100)]
Ends = Annotated[list[Number], Field(min_length=2, max_length=2)]


class SavedScale(Request):
    bounds: Ends | None
    lower_is_better: bool | None
    is_declared: bool
    is_preference: bool


class SavedMetric(Request):
    value: Number | None
    draws: list[Number | None]
    lower_is_better: bool
    problem: str | None


class SavedMeasures(Request):
    """Numbers and labels. Each list has an entry for every run, in the order in which the items are listed."""

    endings: str = Field(pattern=r"^(0[0-4])*$")
    values: dict[str, list[Number | None]]
    scales: dict[str, SavedScale]
    ranges: dict[str, Ends]
    labels: dict[str, list[str | None]]
    classes: dict[str, list[str | None]]
    own_metrics: dict[str, SavedMetric]

    def fits(self, runs: int) -> bool:
        sizes = {len(column) for part in (self.values, self.labels, self.classes) for column in part.values()}
        return (
            sizes | {len(self.endings) // 2} == {runs}
            and self.values.keys() == self.scales.keys() == self.ranges.keys()
        )


class ItemKeys(Request):
    """Which items an experiment ran, and which of them must pass."""

    items: list[PairKey]
    must_pass: list[PairKey]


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
    must_pass: list[PairKey] = []
    no_regression: bool = Field(default=False, description="Its eval required that.")
    later: ItemKeys | None = Field(default=None, description="Of a later run of its version, which was barred.")
    measures: SavedMeasures | None = None

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        keys = {key for group in self.items for key in group.pair_keys}
        if self.measures and not self.measures.fits(len(keys) * self.repeats):
            raise ValueError("needs an entry in each list of `measures` for every run")
        return self


class Difference(Reply):
    """One figure on the items that both experiments have. For a number, fixed and broken mean better and worse."""

    verdict: Verdict
    difference: float | None = Field(description="`rate` minus `baseline_rate`.")
    interval: Interval | None
    pairs: int
    fixed: int
    broken: int
    items_needed: int | None = Field(description="About how many more items would settle an undecided verdict.")
    rate: float | None = Field(description="The pass rate, the mean or the metric's value.")
    baseline_rate: float | None


class Preference(Difference):
    """`difference` is the share of wins minus that of losses. The counts are of runs."""

    wins: int
    ties: int
    losses: int
    inconsistent: int = Field(description="Those of the ties in which the two orders got different verdicts.")


class Side(Reply):
    """An experiment, as far as a comparison names it."""

    id: str
    status: str
    partial: bool
    branch: str | None = Field(description="Where its outputs were made; null for the main branch.")
    sample: int | None
    selected_from: int | None = None
    version: int
    image: str | None
    override: dict[str, Any] | None
    variant: str
    dataset_version: int | None
    repeats: int
    ran_at: datetime = Field(description="When its outputs were made; for a re-score or a retry, its source's start.")
    age_seconds: float
    saved: bool = Field(default=False, description="It came in a saved report, so its runs are not on this server.")


class Comparison(Difference):
    """`verdict` is worse if any figure is, and otherwise the goal's. The figures beside it are the goal's."""

    goal: Goal | None = Field(description="Null where that is items passed.")
    goal_verdict: Verdict
    items_verdict: Verdict
    worse_scores: list[str] = Field(description="The scores, means, metrics and preferences that are worse.")
    message: str = Field(description="The verdict in plain words.")
    notes: list[str]
    experiment: Side
    baseline: Side
    partial: bool
    test: Literal["interval", "sequential"] = Field(description="Sequential after `stop_early`.")
    scores: dict[str, Difference] = Field(description="Their verdicts are corrected for how many there are.")
    means: dict[str, Difference]
    metrics: dict[str, Difference]
    preferences: dict[str, Preference] = Field(description="Only against the experiment that it was judged against.")
    usage: dict[str, Difference] = Field(description="`cost` and `duration` of one run. They give no regression.")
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


class NumberCell(Reply):
    """A mean or a metric. `difference` is as in `Cell`, and `is_gain` says whether that is for the better."""

    value: float | None
    interval: Interval | None
    lower_is_better: bool | None
    difference: float | None = None
    is_gain: bool | None = None

    @computed_field(examples=["0.8125 +0.0625"])
    def text(self) -> str:
        change = f" {figure(self.difference, '+')}" if self.difference else ""
        return "" if self.value is None else figure(self.value) + change

    @computed_field(examples=["0.8125 (0.7010 to 0.9020)"])
    def with_interval(self) -> str:
        return "" if self.value is None else f"{figure(self.value)} ({interval_text(self.interval, figure)})"


class Column(Side):
    gate: Gate | None
    same_evaluators: bool = Field(description="As the oldest column's.")
    items_passed: Cell
    scores: dict[str, Cell]
    numbers: dict[str, NumberCell]
    cost_per_item: float | None
    p95_duration: float | None


class Matrix(Reply):
    eval: str
    dataset: str
    scores: list[str] = Field(description="Those that pass or fail.")
    numbers: list[str] = Field(description="Means and metrics.")
    columns: list[Column] = Field(description="The newest six experiments, oldest first.")


class Slice(Reply):
    value: Json = Field(description="Null for the items that lack the key.")
    items: int
    items_passed: int
    items_passed_rate: float | None
    items_passed_interval: Interval | None
    flaky: int
    scores: dict[str, ScoreSummary]
    metrics: dict[str, Metric]
    numbers: dict[str, NumberCell] = Field(description="Its means and metrics, but for those of single classes.")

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
