"""Experiments, their items and runs, and what is worked out once about those that have ended."""

from datetime import datetime
from typing import Any

from sqlalchemy import BigInteger, Column, Identity, Index, UniqueConstraint, text
from sqlmodel import Field, Relationship, SQLModel, select
from sqlmodel.sql.expression import SelectOfScalar

from models.enums import (
    Derivation,
    ExperimentKind,
    ExperimentStatus,
    Fault,
    Outcome,
    RunState,
    StopReason,
    Verdict,
    WorkerRole,
)
from models.tables.base import Record, check, counter, json_field, now, one_of, reference
from scoring.evaluators.base import PinnedEvaluator
from scoring.themes import Theme


class ExperimentProgress(SQLModel, table=True):
    """How far an experiment is, and what it came to.

    Every write to the experiment's runs locks this row first, and is refused unless it is still running.
    """

    __tablename__ = "experiment_progress"

    experiment_id: str = Field(default=None, primary_key=True, foreign_key="experiments.id", ondelete="CASCADE")
    status: ExperimentStatus = one_of(ExperimentStatus, default="running", index=True)
    stop_reason: StopReason | None = one_of(StopReason, default=None)
    partial: bool = False
    dataset_version: int | None = None
    finished: int = counter()
    # Runs 0 to `frontier` - 1 have all finished. Kept only where spending is watched.
    frontier: int = counter()
    bets: dict[str, Any] | None = json_field()
    # In a race: how many runs may have started.
    allowed: int | None = Field(default=None, sa_type=BigInteger)
    # What the user's own functions made of all its runs; see `scoring.scores.OwnMetric`.
    own_metrics: dict[str, Any] | None = json_field()
    # Its own calls and spending, without what it took over from a source.
    calls: int = counter()
    call_seconds: float = 0
    spent: float = 0
    unpriced: int = counter()
    finished_at: datetime | None = None
    summary: dict[str, Any] | None = json_field()

    # What it came to; see `services.experiments.gates`.
    # Chosen when it ends or, with `stop_early`, when it starts.
    baseline_id: str | None = None
    verdict: Verdict | None = one_of(Verdict, default=None)
    gate: dict[str, Any] | None = json_field()
    # It is, or may be, worse than its baseline, so it is no baseline itself. Null if that was never decided.
    barred: bool | None = None
    accepted_by: str | None = None


class Experiment(SQLModel, table=True):
    """What was asked. Once it has started, only the erasure of a test changes it."""

    __tablename__ = "experiments"
    __table_args__ = (
        UniqueConstraint("environment_id", "idempotency_key"),
        Index(None, "eval_id", "number"),
        Index(None, "agent_id", "number"),
        Index(None, "sweep_id", postgresql_where=text("sweep_id IS NOT NULL")),
        # Which columns each kind has.
        check(
            "ck_experiments_eval",
            "kind <> 'eval' OR (num_nonnulls(eval_id, branch) = 1 AND (branch IS NULL) = (eval_name IS NULL))",
        ),
        check(
            "ck_experiments_eval_only",
            "kind = 'eval' OR (num_nonnulls(eval_id, eval_name, main_eval_id, require, sample) = 0 AND NOT stop_early)",
        ),
        check("ck_experiments_fill_only", "kind = 'fill' OR fills_id IS NULL"),
        check(
            "ck_experiments_eval_or_tests",
            "kind IN ('eval', 'tests') OR num_nonnulls(snapshot_id, branch, schedule_id) = 0",
        ),
        check("ck_experiments_eval_or_fill", "kind IN ('eval', 'fill') OR num_nonnulls(mapping, source_id) = 0"),
        check("ck_experiments_source", "num_nonnulls(source_id, derived_by, root_number) IN (0, 3)"),
    )

    id: str = Field(primary_key=True)
    number: int = Field(default=None, sa_column=Column(BigInteger, Identity(), unique=True, nullable=False))
    environment_id: int = reference("environments")
    kind: ExperimentKind = one_of(ExperimentKind, default="eval")
    eval_id: int | None = reference("evals", default=None)
    # A name to show, and whose it is: a token's, an account's or, as for a schedule, neither.
    started_by: str
    token_id: int | None = reference("tokens", default=None)
    account_id: int | None = reference("accounts", default=None)
    created_at: datetime = Field(default_factory=now)
    idempotency_key: str | None = None
    request_digest: str | None = None

    # What it tests.
    agent_id: int = reference("agents")
    version_id: int = reference("agent_versions")
    fingerprint: str
    endpoint_id: int | None = Field(default=None, sa_type=BigInteger)
    # By image, the URLs and relays of the command that started it. No other endpoint runs that code for it.
    hosts: dict[str, list[int | str]] | None = json_field()
    capability: str
    override: dict[str, Any] | None = json_field()
    # The user's name for the override.
    label: str | None = None
    config: dict[str, Any] = json_field(dict)
    dataset_id: int = reference("datasets")
    dataset_revision: int = counter()
    mapping: dict[str, Any] | None = json_field()
    evaluators: list[PinnedEvaluator] = json_field(list)
    score_names: list[str] = json_field(list)
    clashes: list[str] = json_field(list)
    items: int = counter()
    repeats: int = 1
    live_tools: bool = False
    # An eval's. Each conversation test has its own.
    world: dict[str, Any] | None = json_field()
    # The settings of the simulated user, if its items are scenarios. A test brings its own.
    user: dict[str, Any] | None = json_field()
    # The models that play or audit its users, each with a hash of what its name stood for at the start.
    user_models: dict[str, str] | None = json_field()
    # Evaluator name -> a hash of all that decides its scores.
    scoring: dict[str, str] = json_field(dict)
    require: dict[str, Any] | None = json_field()
    goal: str | None = json_field()
    # The experiment whose outputs its pairwise evaluators judge it against.
    opponent_id: str | None = None

    # Set if it ran a seeded subset of this many items. It is then never a baseline.
    sample: int | None = None
    # Set if its items, or its eval alone, were picked: how many there were. It is then never a baseline.
    # Where items were picked, `sample` is their count.
    selected_from: int | None = None

    # Where it comes from.
    # The eval file, as it was applied. Its models stand in for the registry's.
    snapshot_id: int | None = reference("snapshots", default=None)
    # Null on the main branch. A branch's experiment has no `eval_id`, but its eval's name and the main branch's id.
    branch: str | None = None
    eval_name: str | None = None
    main_eval_id: int | None = Field(default=None, sa_type=BigInteger)
    # The version that was live at the start. Its baseline is on that one, whatever goes live later.
    live_version: int | None = None
    schedule_id: int | None = Field(default=None, sa_type=BigInteger)
    sweep_id: str | None = Field(default=None, foreign_key="sweeps.id")
    source_id: str | None = None
    derived_by: Derivation | None = one_of(Derivation, default=None)
    # The `number` of the first in its line of sources.
    root_number: int | None = Field(default=None, sa_type=BigInteger)
    # The evaluators whose scores, where a run brought them from the source, still stand.
    reused: list[str] = json_field(list)
    # The dataset whose empty answers a fill proposes.
    fills_id: int | None = Field(default=None, sa_type=BigInteger)

    # How it runs.
    concurrency: int
    pack_size: int | None = None
    seed: int = counter()
    max_cost: float | None = None
    stop_early: bool = False

    progress: ExperimentProgress = Relationship(sa_relationship_kwargs={"lazy": "joined", "innerjoin": True})

    @property
    def runs(self) -> int:
        return self.items * self.repeats

    @property
    def skips_unpicked(self) -> bool:
        """Whether only some of the eval's items were picked for it."""
        return self.items < (self.selected_from or 0)

    @property
    def line(self) -> int:
        """The `number` of the experiment that first made its outputs, which its re-scores and retries share."""
        return self.root_number or self.number


class Sweep(SQLModel, table=True):
    """Experiments that differ only in their overrides. They hold what was asked."""

    __tablename__ = "sweeps"

    id: str = Field(primary_key=True)
    number: int = Field(default=None, sa_column=Column(BigInteger, Identity(), unique=True, nullable=False))
    environment_id: int = reference("environments")
    created_at: datetime = Field(default_factory=now)
    status: ExperimentStatus = one_of(ExperimentStatus, default="running", index=True)
    # How far its race is; see `services.sweeps.referee`. Null if all variants run to their end.
    race: dict[str, Any] | None = json_field()
    # The experiments that were not shown to be worse, best first.
    best: list[str] | None = json_field()
    finished_at: datetime | None = None


def select_experiments() -> SelectOfScalar[Experiment]:
    """The start of a query that may also have conditions on `ExperimentProgress`."""
    return select(Experiment).join(ExperimentProgress)


class ExperimentItem(SQLModel, table=True):
    """Which row of a dataset's item an experiment runs. Written in bulk, like runs, so without foreign keys."""

    __tablename__ = "experiment_items"
    # The conditions are always true, and a query that wants one of these indexes repeats its condition. The planner
    # knows nothing of a new experiment's size, and would else take them for lookups by position and read every row.
    __table_args__ = (
        Index(None, "experiment_id", "item_id", postgresql_where=text("item_id > 0")),
        Index(None, "experiment_id", "pair_key", postgresql_where=text("pair_key <> 0")),
    )

    experiment_id: str = Field(primary_key=True)
    # Its place in the experiment's seeded order, from 0.
    position: int = Field(primary_key=True)
    item_id: int = Field(sa_type=BigInteger)
    added_in: int = Field(sa_type=BigInteger)
    # A hash of the mapped input, the expected answer and which occurrence of those this is. Experiments pair by it.
    pair_key: int = Field(sa_type=BigInteger)
    # The result codes of its finished runs; see `scoring.aggregate`.
    item_result: str | None = None


class Run(SQLModel, table=True):
    """One item, one repeat. It goes from `pending` to `answered` (output stored) to `done` (scored)."""

    __tablename__ = "runs"

    experiment_id: str = Field(primary_key=True)
    # position * repeats + repeat - 1
    seq: int = Field(primary_key=True)
    state: RunState = one_of(RunState)
    # The gateway token, tool record and memory belong to one attempt; an older one's writes are refused.
    attempt: int = counter()
    claimed_at: datetime | None = None

    outcome: Outcome | None = one_of(Outcome, default=None)
    # Its outcome and whether each score passed, in short; see `scoring.aggregate`.
    result_code: str | None = None
    # The numbers and labels of its scores, in short; see `scoring.measures`.
    measures: dict[str, Any] | None = json_field()
    fault: Fault | None = one_of(Fault, default=None)
    error_code: str | None = None
    duration: float | None = None
    time_to_first_token: float | None = None
    input_tokens: int | None = Field(default=None, sa_type=BigInteger)
    output_tokens: int | None = Field(default=None, sa_type=BigInteger)
    cost: float | None = None
    judge_tokens: int = counter()
    judge_cost: float | None = Field(default=0, sa_column_kwargs={"server_default": "0"})
    user_tokens: int = counter()
    user_cost: float | None = Field(default=0, sa_column_kwargs={"server_default": "0"})
    out_of_turns: bool = Field(default=False, sa_column_kwargs={"server_default": "false"})
    # Which models the agent called and which config keys it read, as far as it said.
    used: dict[str, Any] | None = json_field()

    # Content, which can be erased while the verdict stays.
    output: Any = json_field()
    error: str | None = json_field()
    details: dict[str, Any] | None = json_field()


class StoredIndex(SQLModel, table=True):
    """All items of an ended experiment, packed in one row; see `services.experiments.experiment_items`."""

    __tablename__ = "experiment_indexes"

    experiment_id: str = Field(primary_key=True, foreign_key="experiments.id")
    item_results: list[str] = json_field(list)
    numbers: bytes


class StoredMeasures(SQLModel, table=True):
    """All numbers and labels of an ended experiment, packed in one row; see `services.experiments.measures`."""

    __tablename__ = "experiment_measures"

    experiment_id: str = Field(primary_key=True, foreign_key="experiments.id", ondelete="CASCADE")
    layout: dict[str, Any] = json_field(dict)
    numbers: bytes


class GivenBaseline(SQLModel, table=True):
    """A baseline from a saved report, as an experiment was started with it."""

    __tablename__ = "given_baselines"

    # The experiment's `line`.
    line: int = Field(primary_key=True, sa_type=BigInteger, foreign_key="experiments.number", ondelete="CASCADE")
    content: dict[str, Any] = json_field(dict)


class StoredComparison(SQLModel, table=True):
    __tablename__ = "comparisons"

    experiment_id: str = Field(primary_key=True, foreign_key="experiments.id")
    baseline_id: str = Field(primary_key=True, foreign_key="experiments.id")
    figures: dict[str, Any] = json_field(dict)


class ThemeAnalysis(Record, table=True):
    """A model's sorting of an experiment's failures into themes; see `services.experiments.themes`."""

    __tablename__ = "theme_analyses"

    experiment_id: str = Field(foreign_key="experiments.id", ondelete="CASCADE", index=True)
    model: str
    max_cost: float | None = None
    started_by: str
    # How many there are, and the `seq` of those that the model is to read, in order.
    failures: int
    runs: list[int] = json_field(list)

    status: ExperimentStatus = one_of(ExperimentStatus, default="running", index=True)
    message: str | None = json_field()
    finished: int = 0
    # Null once that of any call is unknown.
    cost: float | None = 0
    themes: list[Theme] = json_field(list)


class WorkerBeat(SQLModel, table=True):
    __tablename__ = "workers"

    id: str = Field(primary_key=True)
    role: WorkerRole = one_of(WorkerRole)
    expires_at: datetime


class Lease(SQLModel, table=True):
    """One worker's share of an experiment's concurrency."""

    __tablename__ = "leases"

    experiment_id: str = Field(primary_key=True)
    holder: str = Field(primary_key=True)
    slots: int
    wanted: int
    waiting: str | None = None
    expires_at: datetime


class RateLimit(SQLModel, table=True):
    __tablename__ = "rate_limits"

    key: str = Field(primary_key=True)
    next_at: datetime
