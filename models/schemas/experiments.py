"""Experiments, their summaries and their runs, and the requests that start one."""

from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import Field, computed_field, model_validator

from models.enums import Outcome, RunStatus, ScoreSource, Verdict
from models.schemas.agents import Config
from models.schemas.base import Id, Json, Label, MetadataFilters, Name, Reply, Request, SearchText
from models.schemas.datasets import NewItem
from models.schemas.evals import Gate, Repeats
from scoring.statistics import figure, percent

Interval = tuple[float, float]
Hosts = Annotated[
    dict[Label, list[Id | str]] | None,
    Field(max_length=5000, description="By image, the only endpoints that may run it: their URLs, or relays' ids."),
]


class RunOptions(Request):
    """What every kind of experiment can be started with."""

    version: Id | None = Field(default=None, description="By default the live one.")
    override: Config | None = Field(default=None, description="New values for keys of the version's config.")
    concurrency: int = Field(default=8, ge=1, le=1000, description="Agent calls at once, across all workers.")
    pack_size: Annotated[int, Field(ge=1, le=1000)] | None = Field(default=None, description="Runs per child workflow.")
    max_cost: Annotated[float, Field(gt=0)] | None = Field(default=None, description="USD, of agent, judge and user.")
    seed: Annotated[int, Field(ge=0, lt=2**53)] | None = Field(default=None, description="Fixes the order of items.")
    endpoint: Id | None = Field(default=None, description="The endpoint to try first.")
    hosts: Hosts = None
    origin: Label | None = Field(default=None, description="Run only the items that this eval file made.")


Against = Annotated[Label | None, Field(description="What pairwise evaluators judge it against, if not its baseline.")]


class NewExperiment(RunOptions):
    repeats: Repeats | None = None
    sample: Id | None = Field(default=None, description="Run this many items: the same each time, for one `seed`.")
    items: list[Id] | None = Field(
        default=None, min_length=1, max_length=250_000, description="Run only these. It is then never a baseline."
    )
    stop_early: bool = Field(default=False, description="End once the comparison with the baseline is settled.")
    label: Label | None = Field(default=None, description="A name for the override. By default, what it changes.")
    against: Against = None


class ChosenRuns(Request):
    """The filters of an experiment's list of runs."""

    group: Label | None = Field(default=None, description="A group of its failures, or `all`.")
    q: SearchText = None
    metadata: MetadataFilters | None = None
    outcome: Outcome | None = None
    item: Id | None = None
    score: str | None = None
    result: Literal["passed", "failed", "scored", "no_score"] | None = None
    change: Literal["fixed", "broken", "same"] | None = None
    baseline: Label | None = Field(default=None, description="What `change` is since, if not the baseline.")
    flaky: bool = False
    label: str | None = None
    expected: str | None = None


class Again(Request):
    only: ChosenRuns = Field(default=ChosenRuns(group="all"), description="By default, the runs that fell short.")
    version: Id | None = Field(default=None, description="By default the one that it ran.")
    override: Config | None = Field(default=None, description="By default its own, unless the version is another.")
    max_cost: Annotated[float, Field(gt=0)] | None = None
    endpoint: Id | None = Field(default=None, description="The endpoint to try first.")


class Rescoring(Request):
    like: Label | None = Field(default=None, description="Score as this experiment did, not as the eval now does.")
    against: Against = None
    max_cost: Annotated[float, Field(gt=0)] | None = None
    hosts: Hosts = None


class Retrying(Request):
    max_cost: Annotated[float, Field(gt=0)] | None = None
    endpoint: Id | None = Field(default=None, description="The endpoint to try first.")


class Estimate(Reply):
    runs: int
    cost: float | None = Field(description="USD, of agent, judge and user. Null when unknown.")
    agent_cost: float | None = None
    judge_cost: float | None = None
    user_cost: float | None = Field(default=None, description="The simulated user's.")
    seconds: float | None = None
    based_on: str | None = Field(default=None, description="The experiment that it is worked out from.")
    message: str


class Bin(Reply):
    """The runs with a value from `low` up to `high`. Where there are few values, each has a bin to itself."""

    low: float
    high: float
    runs: int


class ScoreSummary(Reply):
    passed: int
    failed: int
    scored: int = Field(default=0, description="Runs that got a number or a label, and neither passed nor failed.")
    no_score: int
    rate: float | None
    interval: Interval | None
    mean: float | None = Field(default=None, description="Over items. The agent's errors count as the worst value.")
    mean_interval: Interval | None = None
    range: Interval | None = Field(default=None, description="What its values are taken to lie within.")
    lower_is_better: bool | None = Field(default=None, description="Null unless it has a mean that can be better.")
    is_preference: bool = Field(default=False, description="Its mean is the share of wins, with a tie as half of one.")
    histogram: list[Bin] = []
    labels: dict[str, int] = Field(default={}, description="Runs by label, for the 50 most common.")


class Metric(Reply):
    """A figure of the whole dataset."""

    value: float | None
    interval: Interval | None
    lower_is_better: bool = False
    problem: str | None = Field(default=None, description="Why it has no value.")
    of_class: str | None = Field(default=None, description="For a single class's precision, recall or F1.")


class ConfusionCell(Reply):
    expected: str
    predicted: str
    runs: int


class Goal(Reply):
    """The figure that gives an experiment's verdict."""

    kind: Literal["scores", "means", "metrics", "preferences"] = Field(description="Where a comparison has it.")
    name: str
    value: float | None = None
    interval: Interval | None = None
    lower_is_better: bool = False

    def word(self, value: float) -> str:
        return percent(value) if self.kind in ("scores", "preferences") else figure(value)

    @computed_field(examples=["0.8125"])  # type: ignore[prop-decorator]
    @property
    def text(self) -> str:
        return "unknown" if self.value is None else self.word(self.value)


class Summary(Reply):
    runs: int
    finished: int
    items: int
    items_finished: int
    items_passed: int = Field(description="Items on which every repeat passed.")
    items_passed_rate: float | None
    items_passed_interval: Interval | None
    run_pass_rate: float | None
    run_pass_interval: Interval | None
    flaky: int
    unreached: int = Field(default=0, description="Runs for which the agent could not be reached.")
    outcomes: dict[str, int]
    faults: dict[str, int]
    scores: dict[str, ScoreSummary]
    metrics: dict[str, Metric] = {}
    confusion: dict[str, list[ConfusionCell]] = Field(default={}, description="For each classification score.")
    goal: Goal | None = Field(default=None, description="Null where that is items passed.")
    pass_k: dict[str, float]
    cost: float | None = Field(description="The agent's, in USD. Null when that of any call is unknown.")
    cost_per_item: float | None
    known_cost: float
    runs_without_cost: int
    input_tokens: int | None
    output_tokens: int | None
    tokens_per_item: float | None
    p95_duration: float | None = Field(description="Seconds, without waits for a slot or a rate limit.")
    p95_time_to_first_token: float | None = Field(default=None, description="Seconds, of the runs that streamed.")
    judge_tokens: int
    judge_cost: float | None
    user_tokens: int = Field(default=0, description="The simulated user's, with those of its audit.")
    user_cost: float | None = 0
    out_of_turns: int = Field(default=0, description="Runs whose simulated user was not done after its last turn.")
    spoiled: int = Field(default=0, description="Runs that Shipworthy, their world or their simulated user broke off.")
    override_use: dict[str, str] = Field(default={}, description="For each overridden key: used, unused or unknown.")
    refused_settings: list[str] = Field(
        default=[], description="What a prompt agent's model would not take, such as params.temperature."
    )


class Spent(Reply):
    """What this experiment itself spent. Its summary also counts the runs that it took over from a source."""

    agent_calls: int
    cost: float | None = Field(description="USD, of agent, judge and user. Null when that of any call is unknown.")


class PinnedEvaluator(Reply):
    name: str
    kind: str
    version: int


class ExperimentView(Reply):
    id: str
    kind: str
    status: str = Field(description="running, completed, cancelled or failed")
    stop_reason: str | None = Field(description="Why it ended before its last run, as a code.")
    partial: bool
    message: str | None = Field(description="Why it is waiting, or why it ended early, in words.")
    eval: str | None
    branch: str | None = Field(description="Null on the main branch.")
    sample: int | None
    selected_from: int | None = Field(description="If its items were picked, how many there were to pick from.")
    selection: str | None = Field(description="That in words.")
    agent: str
    version: int
    image: str | None
    capability: str
    override: dict[str, Any] | None
    variant: str = Field(description="Its version, and what it overrides.", examples=["v3 + k=5"])
    sweep: str | None
    judged_against: str | None = Field(description="The experiment whose outputs its pairwise scores are against.")
    dataset: str | None
    dataset_version: int | None
    evaluators: list[PinnedEvaluator]
    user: dict[str, Any] | None = Field(description="The settings of the simulated user, if its items are scenarios.")
    repeats: int
    concurrency: int
    seed: int
    max_cost: float | None
    stop_early: bool
    started_by: str
    created_at: datetime
    finished_at: datetime | None
    workflow_url: str | None
    source: str | None = Field(description="The experiment that it was re-scored or retried from.")
    derived_by: str | None = Field(description="rescore or retry")
    spent: Spent
    warnings: list[str]
    summary: Summary
    require: dict[str, Any] | None
    gate: Gate | None = Field(description="Whether it met `require`. Null while it runs, and if nothing is required.")
    verdict: Verdict | None = Field(description="Against its baseline. Null while it runs, and if it has none.")
    barred: bool = Field(description="It is or may be worse than its baseline, so it is none itself until accepted.")
    accepted_by: str | None


class ScoreView(Reply):
    passed: bool | None
    reason: str
    source: ScoreSource = "evaluator"
    evaluator: str | None = Field(description="Null unless the source is an evaluator.")
    broke: bool = Field(default=False, description="There is no score because the evaluator failed.")
    value: float | None = None
    label: str | None = None
    other_run: str | None = Field(default=None, description="The run that a pairwise score compares this one with.")


class RunError(Reply):
    code: str
    fault: str = Field(description="Whose it is: agent, judge or platform.")
    message: str
    traceback: str | None = Field(default=None, description="Of an exception in the agent's code.")


class AuditVerdict(Reply):
    passed: bool | None = Field(description="Null if the model gave no verdict.")
    reason: str


class Simulation(Reply):
    """How the simulated user's side of a run went."""

    turns: int = Field(description="The messages that the agent was sent.")
    ended: Literal["done", "out_of_turns"] | None = Field(default=None, description="Null if it was cut short.")
    unsent: str = Field(default="", description="What the user said last. The agent was not sent it.")
    audit: dict[str, AuditVerdict] = {}


class _Run(Reply):
    id: str
    item_id: int
    item_key: str | None = Field(default=None, description="The case's own `id`, if it has one.")
    repeat: int
    input: Json
    expected: Json
    metadata: Json
    output: Json
    error: RunError | None
    scores: dict[str, ScoreView]
    tool_calls: list[dict[str, Any]]
    hold: dict[str, Any] | None = None
    usage: list[dict[str, Any]] = []
    notes: list[str] = []
    transcript: list[dict[str, Any]] = Field(default=[], description="Of a conversation.")
    simulation: Simulation | None = None
    rounds: int | None = None
    state: dict[str, Any] | None = Field(default=None, description="Of its world, when the run ended.")
    state_changes: list[dict[str, Any]] = Field(
        default=[], description="Since the start. Each has a `path`, and `before`, `after` or both."
    )
    sealed: bool = Field(default=False, description="A held-out test, of which a builder gets only the outcome.")
    duration: float | None
    time_to_first_token: float | None = Field(default=None, description="Seconds, if its answer was streamed.")
    cost: float | None
    judge_tokens: int
    user_tokens: int = 0


class RunView(_Run):
    outcome: str


class ExperimentRunView(_Run):
    """A run of an experiment, read by its own id. It may still be going on."""

    outcome: str | None = Field(description="Null until it has finished.")
    experiment: str
    agent: str
    version: int
    capability: str
    status: RunStatus
    holds: list[dict[str, Any]] = Field(description="The decisions so far.")


class NewFill(RunOptions):
    rows: list[NewItem] = Field(default=[], max_length=10_000, description="Unsaved rows; a row's id is its number.")
    dataset: Name | None = Field(default=None, description="In place of `rows`: a dataset's draft.")
    capability: Name | None = None
    mapping: dict[str, Json] | None = None
    model: Label | None = Field(default=None, description="A stronger model, in place of the version's one model.")

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if bool(self.rows) == (self.dataset is not None):
            raise ValueError("needs either `rows` or `dataset`")
        return self


class ProposedAnswer(Reply):
    item_id: int
    input: Json
    expected: Json = Field(description="The compared part of the first repeat's output.")
    problem: str | None = Field(description="Why there is no answer.")


class SaveOutputs(Request):
    dataset: Name | None = Field(default=None, description="By default the one that the items came from.")
    new: bool = Field(default=False, description="Create the dataset.")
    overwrite: bool = Field(default=False, description="Also replace the expected answers that items already have.")
    items: list[Id] | None = Field(default=None, max_length=250_000, description="Save only these items' answers.")


class SavedOutputs(Reply):
    dataset: str
    added: int = 0
    updated: int = 0
    kept: int = Field(default=0, description="Items that keep the expected answer that they had.")
    no_answer: int = Field(default=0, description="Items whose first run gave none.")
    changed_since: int = Field(default=0, description="Items whose input was edited or removed after the run.")


class SetupCheck(Request):
    op: Literal["right", "exists", "contains", "not_contains", "matches", "max_words", "judge"]
    field: Label | None = Field(default=None, description="A part of the output, such as `order.id`; else all of it.")
    value: Json = Field(default=None, description="For `right`, a reference's mode; for `judge`, the rubric.")


class EvalSetup(Request):
    name: Name
    capability: Name | None = None
    items: list[NewItem] = Field(default=[], max_length=10_000)
    dataset: Name | None = Field(default=None, description="Add the items to this one, rather than to a new one.")
    checks: list[SetupCheck] = Field(min_length=1, max_length=50)
    judge_model: Label | None = None
    repeats: Repeats = 1
    experiment: NewExperiment = NewExperiment()
